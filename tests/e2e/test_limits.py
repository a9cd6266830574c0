"""Input beyond the limits of docs/limits.md is refused by name."""

import gzip
import io
import json
import shutil
import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.program import run

MIB = 1 << 20
DEEP = "[" * 100_000 + "]" * 100_000


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


@pytest.mark.parametrize("command", ["verify", "drift"])
def test_a_report(lockstep, tmp_path, command):
    deep = tmp_path / "deep.json"
    deep.write_text(f'{{"meta": {DEEP}}}')
    large = sparse(tmp_path / "large.json", b"{", 257 * MIB)
    wide = tmp_path / "wide.json"
    wide.write_text(f"[{'0,' * 16_000_000}0]")
    for path, words in [(deep, "64 levels"), (large, "256 MiB"), (wide, "16,000,000 values")]:
        process = lockstep(command, *[path] * (2 if command == "drift" else 1))
        assert process.returncode == 2
        assert f"limit of {words}" in process.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dataset: " + "[" * 70 + "]" * 70, "limit of 64 levels"),
        ("dataset: " + DEEP, "limit of 64 levels"),
        ("#" * (MIB + 1), "limit of 1 MiB"),
        (
            "".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9 * (n > 0)}]\n" for n in range(10)),
            "limit of 5000 values",
        ),
    ],
    ids=["deep", "very deep", "large", "aliases"],
)
def test_a_preset(evaluate, tmp_path, text, words):
    (tmp_path / "preset.yaml").write_text(text)
    assert words in evaluate(preset=tmp_path / "preset.yaml", status=2).stderr


def test_a_row_of_json_lines(evaluate, tmp_path):
    rows = tmp_path / "rows.jsonl"
    rows.write_text(json.dumps({"text": '\\"' + DEEP}) + f'\n{{"text": "a", "more": {DEEP}}}\n')
    assert "line 2, nests deeper" in evaluate(data=rows, status=2).stderr


# A child's peak starts at its parent's size, so a small process stands between.
PEAK = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
unit = 1 if sys.platform == "darwin" else 1024
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)
"""


@pytest.fixture
def peak(program, tiny_model, tmp_path):
    """peak(corpus, *flags) gives the status of `perplexity`, its messages and its peak memory in MiB."""

    def measure(corpus, *flags):
        command = [program, "perplexity", tiny_model, "--data", corpus, "--device=cpu", "--threads=1", *flags]
        done = run(sys.executable, "-c", PEAK, *command, cwd=tmp_path)
        status, size = map(int, done.stdout.split())
        return status, done.stderr, size / MIB

    return measure


def short_npy():
    file = io.BytesIO()
    np.save(file, np.arange(10))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "start", "words", "most"),
    [
        ("rows.jsonl.gz", b'{"text": "a"}\n{"text": "', "line 2, is larger than the limit of 256 MiB", 1200),
        ("rows.gz", b'{"text": "', "line 1, is larger than the limit of 256 MiB", 1200),
        ("text.gz", b"", "line 1, is larger than the limit of 1024 MiB", 2800),
        ("ids.npy.gz", short_npy(), "more than its 10 values", 600),
    ],
    ids=["jsonl", "jsonl by its content", "text", "npy"],
)
def test_a_small_gzip_file_that_holds_4_gib(peak, tmp_path, name, start, words, most):
    (tmp_path / name).write_bytes(gzip.compress(start) + gzip.compress(b"a" * 4 * MIB) * 1024)
    status, messages, size = peak(tmp_path / name)
    assert status == 2 and words in messages and size < most


def test_a_row_of_parquet(peak, tmp_path):
    table = pa.table({"text": ["a" * 257 * MIB]})
    options = dict(compression="zstd", use_dictionary=False, write_statistics=False)
    pq.write_table(table, tmp_path / "rows.parquet", **options)
    status, messages, _ = peak(tmp_path / "rows.parquet")
    assert status == 2 and "row 1 or a later one, is larger than the limit of 256 MiB" in messages


def test_windows_that_are_not_kept_take_no_memory(peak, tmp_path):
    np.save(tmp_path / "ids.npy", np.zeros(20_000_000, np.uint8))
    usual, dense = (peak(tmp_path / "ids.npy", "--max-windows=10", *flags) for flags in [[], ["--stride=1"]])
    assert usual[0] == dense[0] == 0 and dense[2] < 1.1 * usual[2]


def test_a_npy_header(evaluate, tmp_path):
    ids = sparse(tmp_path / "ids.npy", b"\x93NUMPY\2\0" + struct.pack("<I", MIB + 1), 2 * MIB)
    assert "limit of 1 MiB" in evaluate(data=ids, status=2).stderr


def test_a_safetensors_header(evaluate, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    sparse(model / "model.safetensors", struct.pack("<Q", 101 * MIB), 102 * MIB)
    assert "limit of 100 MiB" in evaluate(subject=model, status=2).stderr


def test_more_windows_than_a_report_holds(evaluate, tmp_path):
    np.save(tmp_path / "ids.npy", np.zeros(4_000_004, np.uint8))
    run = evaluate(data=tmp_path / "ids.npy", seq_len=2, preview_n=1_000_001, final_n=1_000_000, status=2)
    assert "a report holds 2,000,000" in run.stderr


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False}
DOUBLE = {"type": "Replace", "pattern": {"String": "e"}, "content": "ee"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 33}}, "limit of 32 steps"),
        ({"normalizer": {"type": "Sequence", "normalizers": [DOUBLE] * 7}}, "limit of 64 times"),
        ({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [BYTE_LEVEL] * 2}}, "second ByteLevel"),
    ],
)
def test_a_tokenizer(evaluate, tiny_model, tmp_path, change, words):
    document = json.loads((tiny_model / "tokenizer.json").read_text())
    (tmp_path / "tokenizer.json").write_text(json.dumps(document | change))
    assert words in evaluate(tokenizer=tmp_path / "tokenizer.json", status=2).stderr
