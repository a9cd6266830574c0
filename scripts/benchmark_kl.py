#!/usr/bin/env python3
"""Compare what a KL divergence costs in transformers, llama-perplexity and Lockstep, on the same windows.

rows:
  bf16           transformers with both models in memory, in bfloat16 with SDPA attention, and the KL in
                 float32 over slices of the logits. It is warmed up, and its best batch size is shown.
  llama.cpp      llama-perplexity's two passes on F32 GGUF files, for GPT-2 models on the CPU. It must be on
                 the PATH. It scores the second half of a window.
  native, exact  Lockstep with --kl, and the same pair without it. exact always runs: it draws the windows,
                 and the others' KLs are set against its KL of the same tokens.

Scoring leaves out loading the models. The exit status is 2 for bad usage, and 3 when a row failed.

examples:
  scripts/benchmark_kl.py --seeded llama-1b --device cuda --seq-len 2048 --windows 128
  scripts/benchmark_kl.py openai-community/gpt2 distilbert/distilgpt2 --data wiki.valid.raw --threads 2
"""

import argparse
import dataclasses
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.divergence import KlRow, Pair, as_table, llama_perplexity_kl, lockstep_kl, transformers_kl
from bench.inputs import find_model, write_seeded_text
from bench.lockstep import Lockstep
from bench.processes import in_fresh_process, progress
from bench.records import BenchmarkError
from benchmark import BATCH_TOKENS, SECONDS, count
from make_seeded_model import SHAPES, write_model

ROWS = ["bf16", "llama.cpp", "native", "exact"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="the baseline and the subject: folders, or cached hub ids")
    add("--seeded", choices=SHAPES, help="two models of this shape with seeded weights, in their place")
    add("--device", choices=SECONDS, default="cpu", help="default: cpu")
    add("--seq-len", type=count, default=512, metavar="N", help="tokens in a window; default: 512")
    add("--windows", type=count, default=16, metavar="N", help="2 or more; default: 16")
    add("--threads", type=count, metavar="N", help="CPU threads, for every row; default: every core")
    add("--data", type=Path, metavar="FILE", help="a corpus; default: seeded text that is just long enough")
    add("--rows", default=",".join(ROWS), metavar="LIST", help="default: %(default)s")
    add("--json", type=Path, metavar="FILE", help="write the rows here too")
    program = Path(__file__).resolve().parents[1] / "build/lockstep"
    add("--program", type=Path, default=program, metavar="FILE", help="default: build/lockstep")
    options = parser.parse_args()
    options.rows = options.rows.split(",")
    options.folders = [find_model(name) for name in options.models]
    if len(options.models) != (0 if options.seeded else 2) or not all(options.folders):
        parser.error("give --seeded, or two models that are each a folder or a hub id in the cache")
    if not set(options.rows) <= set(ROWS) or options.windows < 2:
        parser.error(f"--rows takes some of {','.join(ROWS)}, and --windows 2 or more")
    return options


def benchmark(options: argparse.Namespace, scratch: Path) -> list[KlRow]:
    device, seq_len, windows = options.device, options.seq_len, options.windows
    baseline, subject = options.folders or [
        in_fresh_process(partial(write_model, scratch / f"seed-{seed}", SHAPES[options.seeded], seed))
        for seed in (0, 1)
    ]
    data = options.data or write_seeded_text(scratch / "seeded.txt", windows * seq_len)
    lockstep = Lockstep(options.program.absolute(), baseline, data, device, options.threads, seq_len, 1)
    # This run is not timed. It brings the weights and libraries into the page cache.
    lockstep.evaluate(2, f"--subject={subject}", "--numerics=exact")

    exact = lockstep.evaluate(windows, f"--subject={subject}", "--numerics=exact", "--kl")
    pair = Pair(
        baseline=baseline,
        subject=subject,
        device=device,
        threads=exact.report["meta"]["determinism"]["threads"],
        ids=exact.ids,
        kl=exact.columns["kl"],
        batches=sorted({min(max(tokens // seq_len, 1), windows) for tokens in BATCH_TOKENS[device]}),
        seconds=3 * SECONDS[device],
    )
    rows = []
    if "bf16" in options.rows:
        rows.append(in_fresh_process(partial(transformers_kl, pair)))
    if "llama.cpp" in options.rows:
        rows.append(llama_perplexity_kl(pair, scratch))
    for numerics in ["native", "exact"] if "native" in options.rows else ["exact"]:
        evaluate = partial(lockstep.evaluate, windows, f"--subject={subject}", f"--numerics={numerics}")
        rows.append(lockstep_kl(f"lockstep {numerics}, no KL", evaluate(), pair))
        with_kl = exact if numerics == "exact" else evaluate("--kl")
        rows.append(lockstep_kl(f"lockstep {numerics} --kl", with_kl, pair))
    return rows


def main() -> int:
    options = parse_arguments()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            rows = benchmark(options, Path(scratch))
        print(as_table(rows))
        if options.json:
            options.json.write_text(json.dumps([dataclasses.asdict(row) for row in rows], indent=2) + "\n")
    except (BenchmarkError, OSError) as error:
        progress(f"error: {error}")
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main())
