"""`evaluate --subject-round`."""

import numpy as np
import pytest
import torch
from support.models import Logits, edited_copy, load, save_trace


def on_grid(weights, bits):
    return {name: torch.round(tensor * 2**bits) / 2**bits for name, tensor in weights.items()}


def test_nearest_is_torch_round(evaluate, tiny_model, tmp_path):
    rounded = edited_copy(tiny_model, tmp_path / "rounded", lambda weights: on_grid(weights, 5))
    result = evaluate(subject_round="nearest:5", numerics="exact")
    assert result.digests["subject_losses"] == evaluate(rounded, numerics="exact").digests["subject_losses"]
    assert result.digests["baseline_losses"] == evaluate(numerics="exact").digests["baseline_losses"]
    assert result.report["primary_metric"]["ratio_vs_baseline"] != 1
    assert result.report["lockstep"]["models"]["subject"]["rounding"] == "nearest:5"

    trace = save_trace(Logits(load(tiny_model)), tmp_path / "model.pt")
    traced = evaluate(trace, tokenizer=tiny_model, subject_round="nearest:5")
    assert np.abs(traced.losses - result.losses).max() < 1e-4


def test_the_seed_gives_the_same_weights_everywhere(evaluate, verify, tiny_model, tmp_path, exact_device):
    flags = dict(subject_round="stochastic:6", numerics="exact")
    first = evaluate(**flags, threads=1)
    untied = edited_copy(
        tiny_model, tmp_path / "m", lambda all: all | {"lm_head.weight": all["wte.weight"].clone()}
    )
    assert evaluate(untied, **flags, device=exact_device).digests == first.digests
    assert evaluate(**flags, seed=1).digests["subject_weights"] != first.digests["subject_weights"]
    assert not verify(first.folder, "--replay=all", "--baseline", tiny_model)["failures"]


class MeanOfWeights(torch.nn.Module):
    """Token 0's logit is the mean of many weights, and the others' are 0."""

    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.full((1_000_000,), -0.3))
        self.register_buffer("first", torch.eye(256)[0] * 10.1)

    def forward(self, ids):
        return (self.weights.mean() * self.first).expand(ids.size(0), ids.size(1), 256) + 0 * ids[..., None]


def test_stochastic_rounding_is_unbiased_and_spares_buffers(evaluate, tiny_model, tmp_path):
    trace = save_trace(MeanOfWeights(), tmp_path / "model.pt")

    def mean(rounding):
        loss = evaluate(trace, tokenizer=tiny_model, subject_round=rounding, dtype="float64").losses[0, 1]
        return np.log(np.exp(float(loss)) - 255) / 10.1

    assert mean("nearest:2") == pytest.approx(-0.25, abs=2e-4)
    # The deviation of the mean is 0.46 / 1000.
    assert mean("stochastic:0") == pytest.approx(-0.3, abs=2e-3)


@pytest.mark.parametrize("rounding", ["nearest", "up:3", "nearest:-1", "stochastic:41", ""])
def test_a_bad_rounding_exits_2(evaluate, rounding):
    assert "nearest:BITS" in evaluate(subject_round=rounding, status=2).stderr
