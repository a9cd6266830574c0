"""`lockstep study`. No test looks at a speed."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from support.models import save_script

TYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}


def test_a_batch_leaves_exact_logits_alone(instrument, tiny_model, exact_device):
    *native, exact = instrument("study", "batch", tiny_model, "--device", exact_device)["results"]
    assert [row["dtype"] for row in native] == ["float64", *TYPES]
    assert (exact["numerics"], exact["max_logit_difference"], exact["changed_top_tokens"]) == ("exact", 0, 0)
    assert native[1]["max_logit_difference"] < 1e-4


class SeesItsPadding(torch.nn.Module):
    """Logit 1 is 0.25 for each token of the window, and passes logit 0 from the fifth on."""

    def __init__(self):
        super().__init__()
        self.fixed = torch.nn.Embedding.from_pretrained(torch.eye(256)[0].repeat(256, 1))
        self.rising = torch.nn.Parameter(torch.eye(256)[1] / 4)

    def forward(self, ids):
        return self.fixed(ids) + self.rising * ids.size(1)


def test_a_known_dependence_on_the_batch_is_measured(instrument, tiny_model, tmp_path):
    path = save_script(SeesItsPadding(), tmp_path / "model.pt")
    flags = ["study", "batch", path, "--tokenizer", tiny_model, "--device=cpu", "--prompt=abc"]
    for row in instrument(*flags, "--longer=abcdefgh", status=1)["results"]:
        assert (row["max_logit_difference"], row["changed_top_tokens"], row["first_change"]) == (
            1.25,
            3,
            "at 0: id 0 to 1",
        )
    assert "--longer" in instrument(*flags, "--longer=ab", status=2)


def test_every_cost_is_measured(instrument, tiny_model, device):
    result = instrument("study", "cost", tiny_model, "--device", device, "--repeats=1")
    settings = ["fused attention", "eager attention", "deterministic settings", "exact numerics"]
    assert [row["setting"] for row in result["forward"]] == settings[: 3 if device == "mps" else 4]
    assert [row["batch"] for row in result["convolution"]] == [1, 16, 64]
    for row in result["forward"]:
        assert row["ratio"] == pytest.approx(row["ms"] / result["forward"][0]["ms"])


@pytest.fixture
def sum_order(instrument, tmp_path):
    return lambda *flags, **options: instrument(
        "study", "sum-order", "--plot", tmp_path / "plot.svg", *flags, **options
    )


@pytest.mark.parametrize("source", ["gaussian", "uniform"])
def test_the_difference_grows_with_n_and_with_a_narrower_type(sum_order, tmp_path, source):
    rows = sum_order("--source", source, "--n=64,4,16", "--length=2048")["results"]
    distance = {(row["order"], row["type"], row["n"]): row["one_minus_cosine"] for row in rows}
    for order, kind in itertools.product({row["order"] for row in rows}, TYPES):
        assert 0 < distance[order, kind, 4] < distance[order, kind, 16] < distance[order, kind, 64]
    # bfloat16 has three bits fewer, and the distance goes with the square of the error.
    assert distance["random", "bfloat16", 64] / distance["random", "float16", 64] == pytest.approx(
        64, rel=0.2
    )
    assert {(row["cosine"], row["spread"], row["range"]) for row in rows if row["type"] == "int32"} == {
        (1, 0, 0)
    }
    plot = ElementTree.parse(tmp_path / "plot.svg")
    assert len(plot.findall("{*}circle")) == len(rows) == 48


def test_one_ring_agrees_with_torch(sum_order, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(5, 80)).astype(np.float32)
    np.save(tmp_path / "vectors.npy", vectors)

    def ring(dtype, messages):
        chunks = torch.tensor(vectors).to(dtype).chunk(5 * messages, 1)
        return torch.cat([sum(chunk.roll(-(c + 1), 0)) for c, chunk in enumerate(chunks)]).double().numpy()

    rows = sum_order("--source", tmp_path / "vectors.npy", "--n=5")["results"]
    for row in rows[3:12:4]:
        a, b = ring(TYPES[row["type"]], 8), ring(TYPES[row["type"]], 1)
        assert row["order"] == "messages or bucket" and row["range"] == np.abs(a - b).max()
        assert row["spread"] == pytest.approx(np.std([a, b], 0).mean())
        assert row["cosine"] == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-14)
    assert "from 2 to 5" in sum_order("--source", tmp_path / "vectors.npy", "--n=6", status=2)
