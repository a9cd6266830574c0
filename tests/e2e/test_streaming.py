"""A model that needs more than --device-memory runs a layer at a time, and gives the same bits."""

import re

import numpy as np
import pytest
from make_seeded_model import SHAPES, write_model
from support.ranks import run_by_hand

NOTICE = "It runs a layer at a time"
# Deep enough that its layers outweigh all else.
DEEP = {
    "gpt2": SHAPES["tiny-gpt2"] | {"n_embd": 96, "n_layer": 12, "scale_attn_by_inverse_layer_idx": True},
    "qwen2": SHAPES["tiny-qwen2"] | {"hidden_size": 96, "intermediate_size": 256, "num_hidden_layers": 12},
    "neox": SHAPES["tiny-neox"] | {"intermediate_size": 256, "num_hidden_layers": 12},
}
SMALL = {"batch_size": 1, "device_memory": "2MB"}


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return {name: write_model(tmp_path_factory.mktemp(name), shape) for name, shape in DEEP.items()}


def windows_at_once(run):
    return [int(count) for count in re.findall(NOTICE + r", on up to (\d+) window", run.stderr)]


@pytest.mark.parametrize("numerics", ["native", "exact"])
@pytest.mark.parametrize("name", DEEP)
def test_streaming_changes_no_byte_of_the_report(evaluate, deep, exact_device, name, numerics):
    flags = dict(numerics=numerics, device=exact_device, batch_size=1, final_n=100)
    whole, streamed = evaluate(deep[name], **flags), evaluate(deep[name], **flags | SMALL)
    assert windows_at_once(whole) == []
    [stretch] = windows_at_once(streamed)
    assert 1 < stretch < 104
    assert streamed.files == whole.files


@pytest.mark.parametrize(
    "flags", [{"numerics": "exact"}, {"dtype": "bfloat16", "subject_round": "nearest:7"}]
)
def test_a_divergence_streams_both_models_and_replays(evaluate, verify, deep, exact_device, flags):
    flags = flags | dict(subject=deep["qwen2"], kl=True, device=exact_device, batch_size=1)
    whole, streamed = evaluate(deep["gpt2"], **flags), evaluate(deep["gpt2"], **flags | SMALL)
    assert len(windows_at_once(streamed)) == 2
    assert streamed.files == whole.files
    if "numerics" in flags:
        models = ["--baseline", deep["gpt2"], "--subject", deep["qwen2"]]
        verify(streamed.folder, "--replay=all", *models, "--device-memory=2MB")


def test_perplexity_streams_windows_of_many_lengths(lockstep, deep, tmp_path):
    texts = tmp_path / "texts.jsonl"
    texts.write_text("".join(f'{{"text": "{"word " * count}"}}\n' for count in range(1, 30)))
    command = ["perplexity", deep["neox"], "--data", texts, "--protocol=lm-eval", "--seq-len=32", "--json"]
    command += ["--device=cpu", "--batch-size=1", "--threads=2", "--out", tmp_path]
    whole, streamed = lockstep(*command), lockstep(*command, "--device-memory=2MB")
    assert (whole.returncode, NOTICE in whole.stderr, NOTICE in streamed.stderr) == (0, False, True)
    assert streamed.stdout == whole.stdout


def test_a_budget_lowers_the_default_batch_size(evaluate, deep):
    flags = dict(numerics="exact", final_n=60)
    whole, streamed = evaluate(deep["gpt2"], **flags), evaluate(deep["gpt2"], **flags, device_memory="3.5MB")
    assert streamed.report["lockstep"]["batch_size"] < whole.report["lockstep"]["batch_size"]
    assert windows_at_once(streamed)[0] >= 64
    assert streamed.digests == whole.digests


def test_a_streamed_run_resumes_whole_and_shares_out(job, deep):
    flags = dict(numerics="exact", batch_size=1, final_n=100, threads=1)
    whole = job(deep["neox"], **flags).run()
    stopped = job(deep["neox"], **flags | SMALL)
    stopped.fill_disk(10_000)
    resumed = job(deep["neox"], **flags, out=stopped.out).run()
    assert "Resuming" in resumed.stderr
    assert resumed.digests == whole.digests
    shared, other = run_by_hand(job(deep["neox"], **flags), job(deep["neox"], **flags | SMALL))
    assert NOTICE in other.stderr
    assert shared.digests == whole.digests


def test_streaming_holds_a_small_part_of_the_model(job, exact_device, tmp_path):
    shape = {"hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": 24, "dtype": "bfloat16"}
    model = write_model(tmp_path / "model", SHAPES["tiny-llama"] | shape)
    np.save(tmp_path / "ids.npy", np.arange(64))
    flags = dict(data=tmp_path / "ids.npy", seq_len=16, preview_n=1, final_n=1, device=exact_device)
    whole, streamed = job(model, **flags), job(model, **flags, device_memory="150MB")
    assert streamed.run().digests == whole.run().digests
    peak = "peak_host_bytes" if exact_device == "cpu" else "peak_device_bytes"
    weights = 2 * (model / "model.safetensors").stat().st_size
    assert whole.timings[peak] - streamed.timings[peak] > weights - 150e6


def test_a_budget_that_cannot_be_kept_is_refused(evaluate, deep):
    message = evaluate(deep["gpt2"], device_memory="500 kB", status=2).stderr
    assert re.search(r"needs about 1\.\d+ MB even a layer at a time, and --device-memory is 500 kB", message)
    assert (
        "lower --batch-size or" in evaluate(deep["gpt2"], device_memory="2MB", batch_size=8, status=2).stderr
    )
    assert '"8" is not a size such as' in evaluate(device_memory="8", status=2).stderr
