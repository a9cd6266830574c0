"""Input beyond the limits of docs/limits.md is refused by name."""

import json
import shutil
import struct

import numpy as np
import pytest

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
