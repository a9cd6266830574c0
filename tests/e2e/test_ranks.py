"""Several processes share one evaluation, started by torchrun or by hand."""

import contextlib
import functools
import json
import os
import shutil
import signal

import numpy as np
import pytest
from make_seeded_model import SHAPES, write_model
from support.program import SAMPLE, run
from support.ranks import free_port, on_loopback, run_by_hand, start_by_hand, torchrun


@pytest.fixture(scope="module")
def alone(long_job):
    return functools.cache(lambda **flags: long_job(**flags).run())


@pytest.mark.parametrize("flags", [{"numerics": "exact"}, {"threads": 2, "preview_n": 200, "final_n": 201}])
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_the_number_of_ranks_changes_no_digest(long_job, alone, verify, ranks, flags):
    job = long_job(**flags)
    shared = job.run(*on_loopback(ranks))
    assert [count > 0 for count in job.timings["windows_by_rank"]] == [True] * ranks
    assert shared.digests == alone(**flags).digests
    assert shared.process.stdout.count("ratio") == 1
    listed = shared.report["lockstep"].get("ranks", [])
    assert [rank["threads"] for rank in listed] == [flags.get("threads", 1)] * (ranks if ranks > 1 else 0)
    verify(shared.folder)


def test_exact_ranks_may_differ_and_only_the_first_writes(long_job, alone):
    jobs = [
        long_job(numerics="exact", batch_size=size, threads=threads) for size, threads in [(2, 1), (7, 2)]
    ]
    first, second = run_by_hand(*jobs)
    assert first.digests == alone(numerics="exact").digests
    assert [rank["batch_size"] for rank in first.report["lockstep"]["ranks"]] == [2, 7]
    assert (second.process.stdout, second.stderr) == ("", "")
    assert not jobs[1].out.exists() and not jobs[1].report_out.exists()
    assert min(jobs[0].timings["windows_by_rank"]) > 0
    assert run_by_hand(*jobs)[0].files == first.files


def test_a_slow_rank_claims_only_its_own_batch_size(long_job, alone):
    jobs = [long_job(numerics="exact", batch_size=size) for size in [1, 1200]]
    first, _ = run_by_hand(*jobs)
    assert first.digests == alone(numerics="exact").digests
    # With claims as large as the other's, it would score all of a model's windows or none. On a busy machine
    # none is no fault: the other may claim first.
    assert jobs[0].timings["windows_by_rank"][0] not in (1200, 2400)
    assert first.report["lockstep"]["proofs"][-1]["detail"].startswith("2 windows")


def test_a_cpu_rank_beside_a_gpu_rank(long_job, alone, cuda):
    jobs = [long_job(numerics="exact", device=name) for name in [cuda, "cpu"]]
    first, _ = run_by_hand(*jobs)
    assert min(jobs[0].timings["windows_by_rank"]) > 0
    assert first.digests == alone(numerics="exact").digests
    assert [rank["device"] for rank in first.report["lockstep"]["ranks"]] == ["cuda:0", "cpu"]


def test_a_run_that_a_cpu_and_a_gpu_shared_is_evidence_for_neither(job, lockstep):
    shared, _ = run_by_hand(job(numerics="exact"), job(numerics="exact"))
    drift = functools.partial(lockstep, "drift", shared.folder, shared.folder, "--require-devices=cpu")
    assert drift().returncode == 0
    shared.report["lockstep"]["ranks"][1]["device"] = "cuda:0"
    shared.path.write_text(json.dumps(shared.report))
    assert drift().returncode == 1
    assert "shared between cpu and cuda" in drift().stdout


def test_a_message_may_be_larger_than_a_value_of_the_store(long_job, tmp_path):
    model = write_model(
        tmp_path / "model", SHAPES["tiny-gpt2"] | {"n_embd": 3, "n_layer": 1, "vocab_size": 2}
    )
    np.save(tmp_path / "ids.npy", np.random.default_rng(0).integers(2, size=2_400_000))
    flags = dict(baseline=model, subject=model, data=tmp_path / "ids.npy", seq_len=32, batch_size=40_000)
    jobs = [long_job(**flags, preview_n=74_000, final_n=2) for _ in range(2)]
    assert run_by_hand(*jobs)[0].digests == jobs[0].run().digests


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"subject_round": "nearest:8"}, "subject_weights"),
        ({"seed": 5}, "lockstep.digests.windows"),
        ({"threads": 1}, "meta.determinism.threads: 1 there, 2 here"),
        ({"baseline": "./absent"}, "absent"),
    ],
)
def test_a_rank_with_other_work_ends_the_job(job, change, cause):
    for rank in run_by_hand(job(), job(**change), status=2):
        assert cause in rank.stderr


def test_only_the_first_rank_fails_the_gate(job):
    jobs = [job(max_ratio=0.5), job(max_ratio=0.5)]
    for status, one, process in zip([1, 0], jobs, start_by_hand(*jobs), strict=True):
        one.finish(process, status)


def test_ranks_take_a_stored_baseline(job, evaluate, other_model):
    stored = evaluate(subject=other_model)
    first, _ = run_by_hand(*[job(subject=other_model, baseline_report=stored.folder)] * 2)
    assert first.digests == stored.digests


@pytest.mark.parametrize(("dead", "words"), [(1, "Rank 1 has been silent"), (0, "lost rank 0")])
def test_a_dead_rank_ends_the_job_and_a_rerun_resumes(long_job, alone, dead, words):
    job = long_job(rank_timeout=5)
    processes = start_by_hand(job, job, job)
    job.await_journal(processes[0], 10_000)
    processes[dead].kill()
    processes.pop(dead).communicate()
    for process in processes:
        assert words in job.finish(process, status=3).stderr
    again = job.run(*on_loopback(2))
    assert "Resuming the baseline" in again.stderr
    assert again.digests == alone().digests


def test_torchrun_restarts_a_job_on_two_nodes(long_job, alone, tmp_path):
    """Only the node whose rank died counts the restart."""
    job = long_job(rank_timeout=10)
    options = ["--nnodes=2", "--max-restarts=3", "--rdzv-backend=c10d", "--local-addr=127.0.0.1"]
    launcher = torchrun(
        *options, f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--rdzv-conf=keep_alive_interval=1"
    )
    keep_pid = ["sh", "-c", 'echo $$$$ >"$0/$RANK"; exec "$@"', tmp_path]  # torchrun halves the $$$$.
    nodes = [job.start(*launcher, *keep_pid) for _ in range(2)]
    job.await_journal(nodes[0], 10_000)
    os.kill(int((tmp_path / "1").read_text()), signal.SIGKILL)
    runs = [job.finish(node) for node in nodes]
    assert any("Resuming the baseline" in run.stderr for run in runs)
    assert runs[0].digests == alone().digests


def test_a_rank_that_is_stuck_is_named(job, tmp_path):
    os.mkfifo(tmp_path / "pipe.txt")
    jobs = [job(rank_timeout=2), job(rank_timeout=2, data=tmp_path / "pipe.txt")]
    processes = start_by_hand(*jobs)
    notice = processes[0].stderr.readline()
    (tmp_path / "pipe.txt").write_bytes(SAMPLE.read_bytes())
    assert "Still waiting for rank 1" in notice
    for one, process in zip(jobs, processes, strict=True):
        one.finish(process)


def test_a_rank_that_never_comes(job):
    waiting = job(rank_timeout=1)
    (process,) = start_by_hand(waiting, size=2)
    assert "Rank 1 did not join within 4 s" in waiting.finish(process, status=3).stderr
    place = {"WORLD_SIZE": 2, "RANK": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    assert "cannot reach 127.0.0.1" in waiting.run(env=place, status=3).stderr
    assert "RANK must be from 0 to 1" in waiting.run(env=place | {"RANK": 2}, status=2).stderr
    assert "MASTER_ADDR is not" in waiting.run(env=place | {"MASTER_ADDR": None}, status=2).stderr


def test_a_script_under_torchrun_may_evaluate_twice(job, evaluate):
    twice = job().run(*on_loopback(2), "sh", "-c", '"$@" --seed 5 && "$@"', "sh")
    assert twice.digests == evaluate().digests


@pytest.fixture
def hosts():
    """The names of two network namespaces with a wire between them, at 10.77.0.1 and 10.77.0.2."""
    names = [f"lockstep-{os.getpid()}-{side}" for side in "ab"]
    with contextlib.ExitStack() as cleanup:
        for name in names:
            if shutil.which("ip") is None or run("ip", "netns", "add", name).returncode != 0:
                pytest.skip("needs iproute2 and the right to make network namespaces")
            cleanup.callback(run, "ip", "netns", "delete", name)
        commands = [f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}"]
        for number, name in enumerate(names, 1):
            commands += [f"-n {name} address add 10.77.0.{number}/24 dev wire"]
            commands += [f"-n {name} link set {link} up" for link in ("wire", "lo")]
        for command in commands:
            assert run("ip", *command.split()).returncode == 0, command
        yield names


def test_two_hosts(long_job, alone, hosts):
    job = long_job()
    options = ["--nnodes=2", "--master-addr=10.77.0.1", "--master-port=29500", "--local-addr=10.77.0.1"]
    processes = [
        job.start("ip", "netns", "exec", host, *torchrun(*options, f"--node-rank={rank}"))
        for rank, host in enumerate(hosts)
    ]
    first, _ = (job.finish(process) for process in processes)
    assert [count > 0 for count in job.timings["windows_by_rank"]] == [True, True]
    assert first.digests == alone().digests


def test_a_cut_wire_ends_the_job_on_both_hosts(long_job, hosts):
    job = long_job(rank_timeout=5)
    place = {"WORLD_SIZE": 2, "MASTER_ADDR": "10.77.0.1", "MASTER_PORT": 29500}
    processes = [
        job.start("ip", "netns", "exec", host, env=place | {"RANK": rank}) for rank, host in enumerate(hosts)
    ]
    job.await_journal(processes[0], 10_000)
    run("ip", "-n", hosts[0], "link", "set", "wire", "down")
    assert "Rank 1 has been silent" in job.finish(processes[0], status=3).stderr
    assert "lost rank 0" in job.finish(processes[1], status=3).stderr
