"""Measuring llama.cpp's llama-perplexity on the CPU."""

import importlib.util
import json
import math
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.gguf_file import spell, write_gguf
from bench.processes import in_fresh_process, peak_resident_bytes, progress
from bench.records import BenchmarkError, Measurement, Row, Workload

PROGRAM = "llama-perplexity"
# It logs these just before its first window and just after its last, when its own warm-up is over.
START, END = "calculating perplexity over", "Final estimate"


def reason_to_skip(device: str, models: list[Path]) -> str | None:
    if device != "cpu":
        return "It is measured on the CPU only."
    if not shutil.which(PROGRAM):
        return "It is not on the PATH. conda-forge's llama.cpp has it."
    if not importlib.util.find_spec("gguf"):
        return "Its model file needs the gguf package: pip install -r requirements/build.txt"
    if any(json.loads((model / "config.json").read_text()).get("model_type") != "gpt2" for model in models):
        return "The benchmark writes GGUF files for GPT-2 models only."
    return None


@dataclass(frozen=True)
class Timed:
    output: str
    seconds: float
    peak_bytes: int


def timed(flags: list[object], start: str = START, end: str = END) -> Timed:
    """Runs the program on the CPU, and times it between two lines of its output."""
    lines = []
    times: dict[str, float] = {}
    with subprocess.Popen(
        [PROGRAM, "--device", "none", *map(str, flags)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            times |= {mark: time.perf_counter() for mark in (start, end) if mark in line}
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0 or len(times) < 2:
        ending = "".join(lines[-3:]).strip()
        raise BenchmarkError(f"it exited with {process.returncode} and gave no perplexity: {ending}")
    return Timed("".join(lines), times[end] - times[start], peak_resident_bytes(usage))


def run(work: Workload, folder: Path, batch: int, windows: int) -> tuple[Measurement, float]:
    """Scores the first `windows`, and gives their perplexity too."""
    seq_len = work.ids.shape[1]
    result = timed(
        [
            *("--model", folder / "model.gguf", "--file", folder / "windows.txt"),
            *("--ctx-size", seq_len, "--chunks", windows, "--threads", work.threads),
            *("--batch-size", batch * seq_len, "--ubatch-size", batch * seq_len),
        ]
    )
    estimate = re.search(rf"{END}: PPL = ([\d.]+)", result.output)
    if not estimate:
        raise BenchmarkError("its perplexity is not a number")
    scored = windows * (seq_len - seq_len // 2 - 1)
    return Measurement(batch, scored, windows * seq_len, result.seconds, result.peak_bytes), float(
        estimate[1]
    )


def version() -> str:
    output = subprocess.run([PROGRAM, "--version"], capture_output=True, text=True)
    found = re.search(r"version: (.*)", output.stdout + output.stderr)
    return f"llama.cpp {found[1] if found else 'of an unknown version'}"


def sweep(work: Workload, folder: Path) -> Row:
    try:
        in_fresh_process(partial(write_gguf, work.model, folder / "model.gguf"))
    except (KeyError, TypeError) as error:  # An unknown tensor or setting, or a dtype that NumPy lacks.
        raise BenchmarkError(f"the model cannot be written as GGUF: {error!r}") from error
    (folder / "windows.txt").write_text(spell(work.ids.ravel().tolist()), encoding="utf-8")
    row = Row(PROGRAM, version=version())

    # A first run gives the error, and tells how many windows fill the seconds.
    pilot, perplexity = run(work, folder, 1, len(work.reference))
    reference = work.reference[:, work.ids.shape[1] // 2 :].mean(dtype=np.float64)
    row.perplexity_error = abs(perplexity / math.exp(reference) - 1)
    wanted = work.seconds / pilot.seconds * len(work.reference)
    for batch in work.batches:
        windows = batch * min(math.ceil(wanted / batch), len(work.ids) // batch)
        row.measurements.append(run(work, folder, batch, windows)[0])
        progress(f"{PROGRAM}, batch {batch}: {row.measurements[-1].rate:,.0f} tokens/s")
    return row


def llama_perplexity_row(work: Workload, folder: Path) -> Row:
    if reason := reason_to_skip(work.device, [work.model]):
        return Row(PROGRAM, skipped=reason)
    try:
        return sweep(work, folder)
    except BenchmarkError as error:
        return Row(PROGRAM, failed=str(error))
