"""`lockstep bisect`, and the command that a failed drift check prints."""

import functools
import json
import shutil

import numpy as np
import pytest
import torch
from make_seeded_model import SHAPES, write_model
from support.models import Logits, edited_copy, load, save_script, save_trace
from support.program import SAMPLE, run

TEXT = ["--data", SAMPLE, "--seq-len=40", "--window=3", "--device=cpu", "--threads=2"]


@pytest.fixture(scope="module")
def bisect(instrument):
    return functools.partial(instrument, "bisect")


@pytest.fixture(scope="module", params=["gpt2", "llama", "neox", "trace"])
def model(request, tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("model")
    if request.param == "trace":
        return save_trace(Logits(load(tiny_model)), folder / "model.pt")
    return write_model(folder, SHAPES[f"tiny-{request.param}"])


@pytest.mark.parametrize("numerics", ["native", "exact"])
def test_recording_changes_no_loss(bisect, evaluate, model, tiny_model, tmp_path, numerics, device):
    if (device, numerics) == ("mps", "exact"):
        pytest.skip("exact numerics do not run on MPS")
    report = evaluate(model, tokenizer=tiny_model, numerics=numerics, batch_size=3, device=device).folder
    flags = [
        "--report",
        report,
        "--window=4",
        "--numerics",
        numerics,
        "--batch-size=3",
        "--threads=2",
        "--device",
        device,
    ]
    assert bisect(model, *flags, "--record", tmp_path / "run")["reproduces_report"]


def test_exact_runs_agree_at_every_operator(bisect, model, tiny_model, exact_device):
    flags = ["--tokenizer", tiny_model, "--numerics=exact", "--batch-size=1", "--against-batch-size=5"]
    result = bisect(model, *TEXT, *flags, "--against-device", exact_device)
    assert result["first"] is None and {"layer 0", "layer 1"} < {row["layer"] for row in result["operators"]}
    assert result["operators"][-1]["operator"] == "loss"


def test_a_planted_weight_is_found_between_two_files(bisect, tiny_model, tmp_path):
    def plant(weights):
        weights["h.1.mlp.c_fc.bias"][7] += 1e-3
        return weights

    for name, folder in [("a", tiny_model), ("b", edited_copy(tiny_model, tmp_path / "planted", plant))]:
        bisect(folder, *TEXT, "--record", tmp_path / name)
    assert bisect(tmp_path / "a", tmp_path / "a")["passed"]
    result = bisect(tmp_path / "a", tmp_path / "b", status=1)
    first = result["first"]
    assert (first["layer"], first["operator"], first["place"], first["same_inputs"]) == (
        "layer 1",
        "linear",
        "mlp",
        True,
    )
    assert first["share_differing"] == pytest.approx(1 / 192, rel=0.6)
    assert result["growth"][-1]["operator"] == "loss" and "settings differ" in result["notices"][0]

    bisect(tiny_model, *TEXT, "--window=4", "--record", tmp_path / "other")
    assert "different tokens" in bisect(tmp_path / "a", tmp_path / "other", status=2)
    assert "not a whole recording" in bisect(tmp_path / "a", tiny_model / "model.safetensors", status=2)


def test_a_recording_replaces_only_a_recording_and_takes_no_flag(bisect, tiny_model, tmp_path):
    weights = shutil.copy(tiny_model / "model.safetensors", tmp_path / "weights")
    assert "not a recording" in bisect(tiny_model, *TEXT, "--record", weights, status=2)
    assert weights.read_bytes() == (tiny_model / "model.safetensors").read_bytes()
    assert "Cannot make the folder" in bisect("./absent", *TEXT, "--record", weights / "run", status=3)
    for _ in range(2):
        bisect(tiny_model, *TEXT, "--record", tmp_path / "run")
    assert "no flag" in bisect(tmp_path / "run", tmp_path / "run", "--dtype=float16", status=2)
    assert "--against-model" in bisect(tiny_model, tiny_model, status=2)


@pytest.mark.parametrize("flags", [dict(numerics="exact"), dict(dtype="bfloat16", batch_size=3, threads=1)])
def test_a_report_brings_its_settings(bisect, evaluate, tiny_model, tmp_path, flags):
    result = bisect(
        tiny_model, "--report", evaluate(**flags).folder, "--device=cpu", "--record", tmp_path / "run"
    )
    assert result["reproduces_report"]


def test_two_types_part_where_their_values_do(bisect, tiny_model):
    first = bisect(tiny_model, *TEXT, "--against-dtype=float64", status=1)["first"]
    assert (first["operator"], first["same_inputs"]) == ("layer_norm", True) and 0 < first["median_ulps"] <= 1


def test_a_nan_is_named(bisect, tiny_model, tmp_path):
    def plant(weights):
        weights["h.1.mlp.c_proj.weight"][0, 0] = float("nan")
        return weights

    summary = bisect(
        tiny_model, *TEXT, "--against-model", edited_copy(tiny_model, tmp_path / "m", plant), status=1
    )["summary"]
    assert "linear 2 of 2 (mlp) in layer 1" in summary and "40 of the sampled values are NaN" in summary


class Block(torch.nn.Module):
    def __init__(self, fault: float):
        super().__init__()
        self.fault = fault

    def forward(self, x):
        return torch.relu(x + self.fault * (x.size(0) - 1))


class DependsOnItsBatch(torch.nn.Module):
    """Its values lie in [1, 2), where a ULP is 2^-23. Block 2 adds 3 of those for each other window."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(1 + torch.rand(256, 256) / 2)
        self.blocks = torch.nn.Sequential(*(Block(3 * 2.0**-23 * (i == 2)) for i in range(4)))

    def forward(self, ids):
        return self.blocks(self.table(ids))


def test_a_planted_operator_is_found_with_its_ulps(bisect, tiny_model, tmp_path):
    path = save_script(DependsOnItsBatch(), tmp_path / "model.pt")
    first = bisect(path, *TEXT, "--tokenizer", tiny_model, "--against-batch-size=3", status=1)["first"]
    assert (first["layer"], first["operator"], first["same_inputs"]) == ("layer 2", "add", True)
    assert (first["median_ulps"], first["max_ulps"], first["share_differing"]) == (6, 6, 1)


def test_the_cpu_and_cuda_really_part(bisect, model, tiny_model, cuda):
    first = bisect(model, *TEXT, "--tokenizer", tiny_model, "--against-device", cuda, status=1)["first"]
    assert first["same_inputs"] and first["operator"] != "embedding" and 0 < first["relative_error"] < 1e-6


def test_a_failed_drift_prints_a_command_that_works(evaluate, lockstep, program, tiny_model, tmp_path):
    model = shutil.copytree(tiny_model, tmp_path / "it's $(touch made) here")
    flags = dict(subject_round="stochastic:6", seed=3)
    exact = evaluate(model, **flags, numerics="exact", report_out=tmp_path / "a `touch made`; b")
    native = evaluate(model, **flags, batch_size=3)
    drift = ["drift", exact.folder, native.folder, "--tolerance=0"]
    command = json.loads(lockstep(*drift, "--json").stdout)["candidates"][0]["bisect"]
    assert command in lockstep(*drift).stdout
    means = [
        abs((native.tokens[c].astype(float) - exact.tokens[c]).sum(1))
        for c in ("baseline_loss", "subject_loss")
    ]
    assert f"--window={np.max(means, 0).argmax()} " in command

    process = run("/bin/sh", "-c", command, env={"PATH": f"{program.parent}:/usr/bin:/bin"}, cwd=tmp_path)
    assert process.returncode == 1 and "The runs part at" in process.stdout, process.stderr
    assert "run reproduces the report's losses" in process.stdout and not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (TEXT, "--against-device"),
        (["--against-threads=1"], "either --report or --data"),
        ([*TEXT, "--against-threads=1", "--window=999"], "no --window 999"),
        ([*TEXT, "--against-numerics=exact", "--dtype=float64"], "float32 only"),
    ],
)
def test_bad_usage_exits_2(bisect, tiny_model, flags, words):
    assert words in bisect(tiny_model, *flags, status=2)
