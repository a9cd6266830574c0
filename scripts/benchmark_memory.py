#!/usr/bin/env python3
"""Compare the forms of one model, whole and under budgets of memory: time to open, speed and both peaks.

Opening is all that comes before the first window: starting, hashing and loading. A model that runs a layer at
a time loads as it scores, so that is in its speed. The exit status is 1 if a budget changed an exact digest,
2 for bad usage, and 3 when a run failed.

example:
  scripts/benchmark_memory.py ./original q4.gguf --device cuda --seq-len 2048 --windows 64 --budgets none,4GB
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

from bench.columns import in_columns
from bench.inputs import write_seeded_text
from bench.lockstep import Lockstep
from bench.processes import progress
from bench.records import BenchmarkError
from benchmark import count

MODES = {"bf16": "--dtype=bfloat16", "fp32": "--dtype=float32", "exact": "--numerics=exact"}
HEAD = ["", "Mode", "Budget", "Batch", "Open s", "Tokens/s", "Device MB", "Host MB", "Digest"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="+", type=Path, metavar="MODEL", help="folders or GGUF files")
    add("--device", default="cpu", help="default: cpu")
    add("--seq-len", type=count, default=512, metavar="N", help="tokens in a window; default: 512")
    add("--windows", type=count, default=16, metavar="N", help="2 or more; default: 16")
    add("--modes", default="bf16,exact", metavar="LIST", help=f"of {','.join(MODES)}; default: %(default)s")
    add("--budgets", default="none", metavar="LIST", help="none, or sizes for --device-memory; default: none")
    program = Path(__file__).resolve().parents[1] / "build/lockstep"
    add("--program", type=Path, default=program, metavar="FILE", help="default: build/lockstep")
    options = parser.parse_args()
    options.modes, options.budgets = options.modes.split(","), options.budgets.split(",")
    if not set(options.modes) <= set(MODES) or options.windows < 2:
        parser.error(f"--modes takes some of {','.join(MODES)}, and --windows 2 or more")
    return options


def measure(lockstep: Lockstep, windows: int, mode: str, budget: str) -> list[str]:
    flags = [MODES[mode]] + ([] if budget == "none" else [f"--device-memory={budget}"])
    run = lockstep.evaluate(windows, *flags)
    seconds, ours = run.timings["seconds"], run.report["lockstep"]
    return [
        *(lockstep.model.name, mode, budget, str(ours["batch_size"])),
        f"{seconds['configure'] + seconds['open_models'] + seconds['load_baseline']:.1f}",
        f"{run.timings['scored_tokens'] / seconds['score_baseline']:,.0f}",
        *(f"{run.timings[peak] / 1e6:,.0f}" for peak in ("peak_device_bytes", "peak_host_bytes")),
        ours["digests"]["baseline_losses"][:16],
    ]


def main() -> int:
    options = parse_arguments()
    rows = []
    try:
        with tempfile.TemporaryDirectory() as scratch:
            data = write_seeded_text(Path(scratch) / "seeded.txt", options.windows * options.seq_len)
            for model, mode, budget in itertools.product(options.models, options.modes, options.budgets):
                lockstep = Lockstep(
                    options.program.absolute(), model, data, options.device, None, options.seq_len, 1
                )
                rows.append((model, mode, measure(lockstep, options.windows, mode, budget)))
                progress(", ".join(rows[-1][2]))
    except (BenchmarkError, OSError) as error:
        progress(f"error: {error}")
        return 3
    print("\n".join(in_columns([HEAD, *(cells for _, _, cells in rows)])))
    digests = {(model, cells[-1]) for model, mode, cells in rows if mode == "exact"}
    return int(len(digests) > len(dict(digests)))


if __name__ == "__main__":
    sys.exit(main())
