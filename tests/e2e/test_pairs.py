"""Pairs other than two models scored alike: a stored baseline, and a subject in a type of its own."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file
from support.forgery import altered


@pytest.fixture(scope="module")
def stored(evaluate):
    return evaluate()


def test_a_stored_baseline_gives_the_report_that_scoring_gives(evaluate, lockstep, stored, other_model):
    scored = evaluate(subject=other_model)
    reused = evaluate(subject=other_model, baseline_report=stored.folder)
    assert "Scoring the baseline" not in reused.stderr
    assert (reused.digests, reused.report["primary_metric"]) == (
        scored.digests,
        scored.report["primary_metric"],
    )
    assert reused.report["lockstep"]["models"]["baseline"]["reused_from"] == "cpu"
    assert lockstep("drift", scored.folder, reused.folder).returncode == 0


def test_a_report_may_replace_the_one_that_it_reuses(evaluate, stored, other_model, tmp_path):
    folder = shutil.copytree(stored.folder, tmp_path / "report")
    result = evaluate(subject=other_model, baseline_report=folder, report_out=folder)
    assert result.digests["baseline_losses"] == stored.digests["baseline_losses"]


@pytest.mark.parametrize(
    ("flags", "field"),
    [
        (dict(seed=1), "meta.seed: 42 there, 1 here"),
        (dict(seq_len=16), "dataset.seq_len"),
        (dict(batch_size=3), "lockstep.batch_size"),
        (dict(threads=1), "meta.determinism.threads"),
        (dict(dtype="float64"), "lockstep.dtype"),
        (dict(numerics="exact"), "lockstep.numerics"),
        (dict(env={"MKL_CBWR": "COMPATIBLE"}), "MKL_CBWR"),
    ],
)
def test_a_run_that_could_give_other_losses_is_refused(evaluate, stored, flags, field):
    result = evaluate(baseline_report=stored.folder, status=2, **flags)
    assert field in result.stderr and "Scoring" not in result.stderr


def test_a_native_baseline_serves_the_releases_that_compute_it_alike(evaluate, stored, tmp_path):
    for version, status in [("0.1.0", 0), ("0.0.1", 2)]:
        folder = altered(
            stored.folder,
            tmp_path / version,
            lambda report, _, v=version: report["lockstep"].update(version=v),
        )
        result = evaluate(baseline_report=folder, status=status)
    assert "lockstep.version: 0.0.1 there" in result.stderr


def test_another_baseline_is_refused(evaluate, stored, other_model):
    assert "baseline_weights" in evaluate(other_model, baseline_report=stored.folder, status=2).stderr


def test_an_exact_baseline_serves_any_device_and_batch(evaluate, other_model, exact_device):
    first = evaluate(subject=other_model, numerics="exact", batch_size=1, threads=1)
    second = evaluate(subject=other_model, numerics="exact", device=exact_device, baseline_report=first.path)
    assert second.digests == first.digests


def test_altered_losses_are_refused(evaluate, stored, tmp_path):
    folder = shutil.copytree(stored.folder, tmp_path / "report")
    losses = stored.tokens["baseline_loss"].copy()
    losses[2, 5] = np.nextafter(losses[2, 5], np.float32(99))
    save_file(stored.tokens | {"baseline_loss": losses}, folder / "tokens.safetensors")
    assert "digests.baseline_losses" in evaluate(baseline_report=folder, status=2).stderr


def test_the_subject_alone_takes_its_own_dtype(evaluate, lockstep, stored):
    result = evaluate(subject_dtype="bfloat16")
    assert result.digests["baseline_losses"] == stored.digests["baseline_losses"]
    assert result.digests["subject_losses"] == evaluate(dtype="bfloat16").digests["subject_losses"]
    assert result.report["lockstep"]["models"]["subject"]["dtype"] == "bfloat16"
    refusal = lockstep("drift", stored.folder, result.folder)
    assert refusal.returncode == 2 and "subject_weights" in refusal.stdout + refusal.stderr


def test_a_subject_dtype_that_changes_nothing_or_cannot_be_exact(evaluate, stored):
    assert evaluate(subject_dtype="float32").digests == stored.digests
    assert "--subject-dtype" in evaluate(subject_dtype="float16", numerics="exact", status=2).stderr
