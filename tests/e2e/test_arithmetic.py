"""docs/arithmetic.md says enough to reproduce the program's bits, and those bits do not change."""

import hashlib

import numpy as np
import pytest
from make_seeded_model import SHAPES, write_model
from support import arithmetic
from support.program import ROOT

NUMBERS = "".join(f"{n}\n" for n in range(1, 101)).encode()
# A promise across releases. Other digests need a new version of the arithmetic.
VERSION = 1
DIGESTS = {
    "tiny-gpt2": "cff47ea803926a6ad70fb3e762ba1d8d43114b01273df65655792e6d1055d611",
    "tiny-llama": "e4f778678c3871363bceb2335d5d65ffcd31c85ad59e7fd95c027fe6b9d903cc",
}
# Of tiny-llama from tiny-gpt2.
DIVERGENCE = "305b8b75b109aeed996025df5aba2358667964f8d2dcc8eb5077f07bea255237"


@pytest.mark.parametrize("shape", DIGESTS)
def test_the_program_gives_the_test_vectors(evaluate, tmp_path, shape):
    model, data = write_model(tmp_path / shape, SHAPES[shape]), tmp_path / "numbers.txt"
    data.write_bytes(NUMBERS)
    result = evaluate(model, numerics="exact", data=data, seq_len=146, preview_n=1, final_n=1, seed=2)
    assert result.report["lockstep"]["arithmetic"] == VERSION
    assert result.digests["subject_losses"] == DIGESTS[shape]


@pytest.mark.parametrize("shape", DIGESTS)
def test_the_page_gives_the_test_vectors(tmp_path, shape):
    windows = np.frombuffer(NUMBERS, np.uint8).reshape(2, 146)
    losses = arithmetic.losses(write_model(tmp_path, SHAPES[shape]), windows)
    assert hashlib.sha256(losses.astype("<f4").tobytes()).hexdigest() == DIGESTS[shape]
    assert DIGESTS[shape] in (ROOT / "docs/arithmetic.md").read_text(encoding="utf-8")


def test_the_program_and_the_page_give_the_divergence(evaluate, tmp_path):
    baseline, subject = (write_model(tmp_path / shape, SHAPES[shape]) for shape in DIGESTS)
    (tmp_path / "numbers.txt").write_bytes(NUMBERS)
    flags = dict(data=tmp_path / "numbers.txt", seq_len=146, preview_n=1, final_n=1, seed=2)
    result = evaluate(baseline, subject=subject, numerics="exact", kl=True, **flags)
    kl, same_top = arithmetic.divergence(baseline, subject, result.tokens["ids"])
    assert hashlib.sha256(kl.tobytes() + same_top.tobytes()).hexdigest() == result.digests["divergence"]
    assert result.digests["divergence"] == DIVERGENCE
    assert DIVERGENCE in (ROOT / "docs/arithmetic.md").read_text(encoding="utf-8")


# The test vectors' rows are too narrow to come round to a partial sum twice, and these are not.
@pytest.mark.parametrize(
    "config",
    [
        SHAPES["tiny-gpt2"]
        | {"n_embd": 264, "n_head": 6, "n_inner": 100, "layer_norm_epsilon": 0.003}
        | {"activation_function": "gelu", "scale_attn_by_inverse_layer_idx": True},
        SHAPES["tiny-llama"]
        | {"hidden_size": 264, "head_dim": 20, "rope_theta": 300.7}
        | {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False},
    ],
    ids=["gpt2", "llama"],
)
def test_the_page_gives_the_programs_bits_for_other_settings(evaluate, tmp_path, config):
    model = write_model(tmp_path, config)
    result = evaluate(model, numerics="exact", seq_len=80, preview_n=1, final_n=1)
    np.testing.assert_array_equal(result.losses[:, 1:], arithmetic.losses(model, result.tokens["ids"]))


@pytest.mark.parametrize("sign", [1, -1])
def test_fma_rounds_once(sign):
    """Each sum is 2^-70 from a tie. Rounded to float64 first, it falls on the tie and goes the wrong way."""
    a, b = np.float32([1 + 2**-23, -1 - 2**-23]), np.float32(2**-24 - 2**-47)
    odd = np.float32(1 + 2**-23)
    assert (arithmetic.fma(sign * a, b, sign * odd) == sign * odd).all()
    assert ((a.astype(np.float64) * b + odd).astype(np.float32) != odd).all()
