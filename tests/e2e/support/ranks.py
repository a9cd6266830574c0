"""Starting the ranks of one job, on loopback."""

import socket
import sys


def torchrun(*options):
    return [sys.executable, "-m", "torch.distributed.run", "--no-python", *options]


def on_loopback(ranks):
    return torchrun(f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={free_port()}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_by_hand(*jobs, size=None):
    place = {"WORLD_SIZE": size or len(jobs), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    return [job.start(env=place | {"RANK": rank}) for rank, job in enumerate(jobs)]


def run_by_hand(*jobs, status=0):
    return [job.finish(process, status) for job, process in zip(jobs, start_by_hand(*jobs), strict=True)]
