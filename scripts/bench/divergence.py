"""Measuring a KL divergence with each tool."""

import re
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import llama_perplexity
from bench.columns import in_columns
from bench.gguf_file import spell, write_gguf
from bench.lockstep import Evaluation
from bench.processes import in_fresh_process, progress
from bench.records import BenchmarkError


@dataclass(frozen=True)
class Pair:
    """Two models, the windows that Lockstep drew, and how to time a peer on them."""

    baseline: Path
    subject: Path
    device: str
    threads: int
    ids: NDArray[np.int32]  # [windows, seq_len]
    kl: NDArray[np.float32]  # The exact one, from each window's second token on.
    batches: list[int]
    seconds: float


@dataclass(frozen=True)
class KlRow:
    name: str
    scored_tokens: int = 0
    seconds: float = 0  # Of the scoring, with both models.
    wall_seconds: float | None = None
    spilled_bytes: int = 0
    peak_bytes: int | None = None
    kl: float | None = None
    exact_kl: float | None = None  # Of the same tokens.
    skipped: str | None = None


def lockstep_kl(name: str, evaluation: Evaluation, pair: Pair) -> KlRow:
    timings, kl = evaluation.timings, evaluation.columns.get("kl")
    return KlRow(
        name,
        scored_tokens=timings["scored_tokens"],
        seconds=timings["seconds"]["score_baseline"] + timings["seconds"]["score_subject"],
        wall_seconds=evaluation.wall_seconds,
        spilled_bytes=timings.get("spilled_bytes", 0),
        peak_bytes=timings["peak_host_bytes" if pair.device == "cpu" else "peak_device_bytes"],
        kl=None if kl is None else float(kl.mean(dtype=np.float64)),
        exact_kl=None if kl is None else float(pair.kl.mean(dtype=np.float64)),
    )


def transformers_kl(pair: Pair) -> KlRow:
    """It loads torch, so it runs in a process of its own."""
    import torch

    from bench.transformers_sweep import divergence, load, measure

    torch.set_num_threads(pair.threads)
    baseline, subject = (load(path, torch.bfloat16, pair.device) for path in (pair.baseline, pair.subject))
    ids = torch.tensor(pair.ids, dtype=torch.int64, device=pair.device)
    score = partial(divergence, baseline, subject)
    best = max((measure(score, ids, batch, pair.seconds) for batch in pair.batches), key=lambda m: m.rate)
    return KlRow(
        f"transformers bf16, batch {best.batch}",
        scored_tokens=best.scored_tokens,
        seconds=best.seconds,
        peak_bytes=best.peak_bytes,
        kl=float(score(ids[: best.batch]).double().mean()),
        exact_kl=float(pair.kl[: best.batch].mean(dtype=np.float64)),
    )


def llama_perplexity_kl(pair: Pair, folder: Path) -> KlRow:
    """The first pass writes the baseline's log-probabilities to a file, and the second reads them."""
    name = "llama-perplexity, both passes"
    if reason := llama_perplexity.reason_to_skip(pair.device, [pair.baseline, pair.subject]):
        return KlRow(name, skipped=reason)
    for role, model in [("baseline", pair.baseline), ("subject", pair.subject)]:
        in_fresh_process(partial(write_gguf, model, folder / f"{role}.gguf"))
    (folder / "windows.txt").write_text(spell(pair.ids.ravel().tolist()), encoding="utf-8")
    seq_len = pair.ids.shape[1]
    flags = ["--file", folder / "windows.txt", "--ctx-size", seq_len, "--threads", pair.threads]
    flags += ["--kl-divergence-base", folder / "logits"]

    start = time.perf_counter()
    first = llama_perplexity.timed([*flags, "--model", folder / "baseline.gguf"])
    second = llama_perplexity.timed(
        [*flags, "--model", folder / "subject.gguf", "--kl-divergence"], "computing over", "Mean PPL(Q) "
    )
    wall_seconds = time.perf_counter() - start
    progress(f"{name}: {first.seconds:.1f} s and {second.seconds:.1f} s")
    mean = re.search(r"Mean +KLD: +(-?[\d.]+)", second.output)
    if not mean:
        raise BenchmarkError("llama-perplexity gave no mean KL")
    same_tokens = pair.kl[:, seq_len // 2 :]
    return KlRow(
        name,
        scored_tokens=same_tokens.size,
        seconds=first.seconds + second.seconds,
        wall_seconds=wall_seconds,
        spilled_bytes=(folder / "logits").stat().st_size,
        peak_bytes=max(first.peak_bytes, second.peak_bytes),
        kl=float(mean[1]),
        exact_kl=float(same_tokens.mean(dtype=np.float64)),
    )


def as_table(rows: list[KlRow]) -> str:
    def cells(row: KlRow) -> list[str]:
        return [
            row.name,
            f"{row.scored_tokens:,}",
            f"{row.scored_tokens / row.seconds:,.0f}",
            f"{row.seconds:.2f}",
            f"{row.wall_seconds:.2f}" if row.wall_seconds else "",
            f"{row.spilled_bytes / 1e6:,.1f}",
            f"{row.peak_bytes / 1e6:,.0f}" if row.peak_bytes else "",
            "" if row.kl is None else f"{row.kl:.6g}",
            f"{row.kl / row.exact_kl - 1:+.1e}" if row.kl is not None and row.exact_kl else "",
        ]

    head = ["", "Tokens", "Tokens/s", "Scoring s", "Wall s", "Disk MB", "Peak MB", "Mean KL", "Off exact by"]
    lines = in_columns([head, *(cells(row) for row in rows if not row.skipped)])
    lines.append(
        f"\nExact --kl takes {rows[-1].seconds / rows[-2].seconds:.2f} times as long to score as no KL."
    )
    lines += [f"{row.name} was skipped. {row.skipped}" for row in rows if row.skipped]
    return "\n".join(lines)
