"""The results, as JSON and as text."""

from dataclasses import asdict, dataclass
from typing import Any

from bench.columns import in_columns
from bench.llama_perplexity import PROGRAM
from bench.records import Row

BASELINES = {"bf16_ratio": "transformers bf16", "ratio": "transformers fp32"}
COLUMNS = {
    "batch": ("batch", "{}"),
    "scored_tokens": ("tokens timed", "{:,}"),
    "tokens_per_second": ("tokens/s", "{:,.0f}"),
    "bf16_ratio": ("vs bf16", "{:.2f}x"),
    "ratio": ("vs fp32", "{:.2f}x"),
    "peak_megabytes": ("peak MB", "{:,.0f}"),
    "rms_error": ("rms error", "{:.1e}"),
    "perplexity_error": ("ppl error", "{:.1e}"),
    "start_seconds": ("start s", "{:.2f}"),
}
MEMORY = {
    "cpu": "the process's peak resident size",
    "cuda": "the most device memory that torch's allocator reserved, without the CUDA context",
}


@dataclass(frozen=True)
class Setting:
    model: str
    data: str
    device: str
    threads: int
    seq_len: int
    windows: int
    reference_windows: int
    platform: dict[str, str]


def describe(row: Row, rates: dict[str, float]) -> dict[str, Any]:
    """The row, with the figures of its best measurement."""
    if not row.measurements:
        return asdict(row)
    best = row.best
    return asdict(row) | {
        "batch": best.batch,
        "scored_tokens": best.scored_tokens,
        "tokens_per_second": best.rate,
        "evaluated_tokens_per_second": best.evaluated_tokens / best.seconds,
        **{key: best.rate / rates[name] if name in rates else None for key, name in BASELINES.items()},
        "peak_megabytes": best.peak_bytes / 1e6,
    }


def as_json(setting: Setting, rows: list[Row]) -> dict[str, Any]:
    rates = {row.name: row.best.rate for row in rows if row.measurements}
    return asdict(setting) | {"rows": [describe(row, rates) for row in rows]}


def table(rows: list[dict[str, Any]]) -> list[str]:
    cells = [["", *(title for title, _ in COLUMNS.values())]]
    for row in rows:
        figures = ("-" if row[key] is None else form.format(row[key]) for key, (_, form) in COLUMNS.items())
        cells.append([row["name"], *figures])
    return in_columns(cells)


def remarks(row: Row) -> list[str]:
    if not row.measurements:
        return [
            f"{row.name} was skipped. {row.skipped}" if row.skipped else f"{row.name} FAILED: {row.failed}"
        ]
    lines = []
    sweep = [f"{measurement.rate:,.0f} at {measurement.batch}" for measurement in row.measurements]
    sweep += [f"out of memory at {batch}" for batch in row.out_of_memory]
    if len(sweep) > 1:
        lines.append(f"{row.name}, by batch size: {'; '.join(sweep)}")
    if row.name == PROGRAM:
        lines.append(
            f"{row.name} scores only the second half of a window. Counting all the tokens that it "
            f"evaluates, it does {row.best.evaluated_tokens / row.best.seconds:,.0f} a second."
        )
    if row.name.startswith("lockstep exact"):
        lines.append(f"{row.name}, loss digest: {row.digest}")
    return lines


def as_text(setting: Setting, rows: list[Row]) -> str:
    hardware = [setting.platform["gpu"]] if setting.device == "cuda" else []
    hardware += [setting.platform["cpu"], f"threads: {setting.threads}"]
    lines = [
        f"{setting.model} on {setting.data}: {setting.windows:,} windows of {setting.seq_len:,} tokens",
        "; ".join(hardware),
        "; ".join(dict.fromkeys(row.version for row in rows if row.version)),
        "",
        *table([row for row in as_json(setting, rows)["rows"] if row["measurements"]]),
        "",
        *(line for row in rows for line in remarks(row)),
        "",
        "Rates count scored tokens only. A peer has a warm-up that is not timed, and its best batch size.",
        "Lockstep's rate includes its first batch. Its start is all its time before scoring, and its exit.",
        f"Memory is {MEMORY[setting.device]}.",
    ]
    if checked := setting.reference_windows:
        lines.append(f"Errors are over {checked} windows, against float64 losses rounded to float32.")
    return "\n".join(lines)
