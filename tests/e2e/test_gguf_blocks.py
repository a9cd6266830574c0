"""GGUF's block types against the gguf package, through the program in tests/tools."""

import shutil
import subprocess

import gguf
import numpy as np
import pytest
from make_seeded_model import SHAPES, write_model
from support.gguf_files import Gguf, converted
from support.program import succeeds

TYPES = [
    *["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"],
    *["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS"],
    *["TQ1_0", "TQ2_0", "MXFP4"],
]


@pytest.fixture
def assert_values(build_dir):
    """The same bits, where any NaN is as good as another."""

    def check(path, expected):
        output = subprocess.run(
            [build_dir / "tests/read_gguf", "values", path], capture_output=True, check=True
        )
        ours, expected = np.frombuffer(output.stdout, np.float32), expected.ravel()
        numbers = ~np.isnan(expected)
        assert numbers.mean() > 0.9 and np.array_equal(numbers, ~np.isnan(ours))
        assert np.array_equal(ours[numbers].view(np.uint32), expected[numbers].view(np.uint32))

    return check


def random_blocks(values, size):
    """More than a thread takes at once, and enough to meet every row of a codebook."""
    return np.random.default_rng(0).integers(256, size=(700, 768 // values * size), dtype=np.uint8)


@pytest.mark.parametrize("name", TYPES)
def test_any_bytes_decode_as_in_the_gguf_package(assert_values, tmp_path, name):
    kind = gguf.GGMLQuantizationType[name]
    blocks = random_blocks(*gguf.GGML_QUANT_SIZES[kind])
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind)
    assert_values(Gguf("llama", {}, {"a": (blocks, kind)}).write(tmp_path / "a.gguf"), expected)


@pytest.mark.parametrize(("number", "levels"), [(41, [-1, 1]), (42, [-1, 0, 1, 2])], ids=["Q1_0", "Q2_0"])
def test_the_types_that_the_package_does_not_decode(assert_values, tmp_path, monkeypatch, number, levels):
    """Each is a float16, and 128 bits that choose among its multiples."""
    bits = len(levels) // 2
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, number, (128 // bits, 18))
    blocks = random_blocks(128 // bits, 18)
    scales, fields = np.hsplit(blocks.reshape(-1, 18), [2])
    codes = np.unpackbits(fields, axis=1, bitorder="little").reshape(len(fields), -1, bits) @ [1, 2][:bits]
    with np.errstate(all="ignore"):
        expected = scales.view(np.float16).astype(np.float32) * np.float32(levels)[codes]
    assert_values(Gguf("llama", {}, {"a": (blocks, number)}).write(tmp_path / "a.gguf"), expected)


@pytest.mark.parametrize("mix", ["Q4_K_M", "Q3_K_L", "IQ3_M", "TQ1_0"])
def test_files_that_llama_quantize_wrote(assert_values, tmp_path, mix):
    if not shutil.which("llama-quantize"):
        pytest.skip("needs llama-quantize on the PATH")
    sizes = dict(hidden_size=256, intermediate_size=256, num_attention_heads=4, num_hidden_layers=1)
    whole = converted(write_model(tmp_path, SHAPES["tiny-llama"] | sizes)).write(tmp_path / "whole.gguf")
    succeeds("llama-quantize", whole, tmp_path / "mix.gguf", mix, 1)
    tensors = sorted(gguf.GGUFReader(tmp_path / "mix.gguf").tensors, key=lambda tensor: tensor.name)
    assert len({tensor.tensor_type for tensor in tensors}) > 2
    expected = [gguf.dequantize(tensor.data, tensor.tensor_type).ravel() for tensor in tensors]
    assert_values(tmp_path / "mix.gguf", np.concatenate(expected))
