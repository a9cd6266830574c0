"""Measuring Lockstep, which also draws the windows and gives the float64 reference."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from bench.processes import progress
from bench.records import BenchmarkError, Measurement, Row


@dataclass(frozen=True)
class Evaluation:
    wall_seconds: float
    timings: dict[str, Any]
    report: dict[str, Any]
    ids: NDArray[np.int32]
    columns: dict[str, NDArray[np.float32]]  # From each window's second token on.

    @property
    def losses(self) -> NDArray[np.float32]:
        return self.columns["baseline_loss"]

    def losses_of(self, ids: NDArray[np.int32]) -> NDArray[np.float32]:
        place = {window.tobytes(): index for index, window in enumerate(self.ids)}
        if any(window.tobytes() not in place for window in ids):
            raise BenchmarkError("the float64 run did not draw the first windows of the timed run")
        return self.losses[[place[window.tobytes()] for window in ids]]

    def row(self, name: str, reference: "Evaluation | None") -> Row:
        stages, ours = self.timings["seconds"], self.report["lockstep"]
        on_cpu = self.report["meta"]["device"] == "cpu"
        measurement = Measurement(
            batch=ours["batch_size"],
            scored_tokens=self.timings["scored_tokens"],
            evaluated_tokens=self.ids.size,
            seconds=stages["score_baseline"],
            peak_bytes=self.timings["peak_host_bytes" if on_cpu else "peak_device_bytes"],
        )
        from_scoring_on = stages["score_baseline"] + stages["repeat_baseline"] + stages["report"]
        row = Row(
            name,
            [measurement],
            start_seconds=self.wall_seconds - from_scoring_on,
            digest=ours["digests"]["baseline_losses"],
            version=f"Lockstep {ours['version']}, LibTorch {ours['platform']['libtorch']}",
        )
        if reference:
            row.record_errors(self.losses, reference.losses_of(self.ids[: len(reference.ids)]))
        return row


@dataclass(frozen=True)
class Lockstep:
    program: Path
    model: Path
    data: Path
    device: str
    threads: int | None
    seq_len: int
    reference_windows: int

    def reference(self) -> Evaluation:
        progress(f"Lockstep float64, on {self.reference_windows} windows")
        return self.evaluate(self.reference_windows, "--dtype=float64", "--batch-size=1")

    def evaluate(self, windows: int, *flags: str) -> Evaluation:
        # A short plan draws the windows that a long one draws first. With those as the preview set, the
        # reference windows lead every run.
        preview = min(self.reference_windows or 1, windows - 1)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            command = [
                *(str(self.program), "evaluate", f"--baseline={self.model}", f"--subject={self.model}"),
                *(f"--data={self.data}", f"--seq-len={self.seq_len}", f"--device={self.device}"),
                *(f"--preview-n={preview}", f"--final-n={windows - preview}"),
                *(f"--out={folder / 'run'}", f"--report-out={folder / 'report'}"),
                *([f"--threads={self.threads}"] if self.threads else []),
                *flags,
            ]
            start = time.perf_counter()
            process = subprocess.run(command, capture_output=True, text=True)
            wall_seconds = time.perf_counter() - start
            if process.returncode != 0:
                last_line = process.stderr.strip().rpartition("\n")[2]
                raise BenchmarkError(f"lockstep exited with {process.returncode}: {last_line}")
            timings = json.loads((folder / "run/timings.json").read_text())
            report = json.loads((folder / "report/evaluation.report.json").read_text())
            tokens = load_file(folder / "report/tokens.safetensors")
        if not tokens["scored"][:, 1:].all():
            raise BenchmarkError(f"{self.data} has fewer than {windows} whole windows. Lower --windows.")
        columns = {name: values[:, 1:] for name, values in tokens.items() if values.dtype == np.float32}
        return Evaluation(wall_seconds, timings, report, tokens["ids"], columns)
