"""A KL is covered as the losses are: by resuming, ranks, drift, verify and packs."""

import functools
import random
import re
import shutil
import signal

import numpy as np
import pytest
from make_seeded_model import SHAPES, write_model
from support.forgery import altered, with_forged_divergence
from support.program import SAMPLE
from support.ranks import on_loopback, run_by_hand

TOKENS = 400 * 128
ROW_BYTES = TOKENS * 48 * 4
# What the journal and the rows take once the baseline is scored, and what the subject then adds.
BASELINE_BYTES, SUBJECT_BYTES = ROW_BYTES + TOKENS * 5, TOKENS * 16


@pytest.fixture(scope="module")
def kl_job(long_job):
    return functools.partial(long_job, kl=True, preview_n=200, final_n=200)


@pytest.fixture(scope="module")
def unbroken(kl_job):
    return functools.cache(lambda numerics: kl_job(numerics=numerics).run())


@pytest.fixture(scope="module")
def reports(evaluate, other_model):
    return {name: evaluate(subject=other_model, kl=True, numerics=name) for name in ["exact", "native"]}


@pytest.fixture(scope="module")
def models(tiny_model, other_model):
    return ["--baseline", tiny_model, "--subject", other_model]


def kill_in_the_subject(job):
    process = job.start()
    job.await_journal(process, BASELINE_BYTES + SUBJECT_BYTES // 10)
    process.kill()
    assert "Scoring the subject" in job.finish(process, -signal.SIGKILL).stderr
    (rows,) = job.out.glob("journal/*.rows")
    return rows


@pytest.mark.parametrize("numerics", ["native", "exact"])
def test_kills_in_both_passes_change_no_byte(kl_job, unbroken, numerics):
    job, chance = kl_job(numerics=numerics), random.Random(numerics)
    sizes = [chance.randrange(ROW_BYTES) for _ in range(3)]
    sizes += [BASELINE_BYTES + chance.randrange(SUBJECT_BYTES // 2) for _ in range(2)]
    for size in sorted(sizes):
        process = job.start()
        job.await_journal(process, size)
        process.kill()
        job.finish(process, -signal.SIGKILL)
    run = job.run()
    assert "Resuming the subject" in run.stderr and "Scoring the baseline" not in run.stderr
    assert run.files == unbroken(numerics).files
    assert job.journals == []


@pytest.mark.parametrize("harm", ["deleted", "one bit", "cut"])
def test_rows_that_are_lost_are_computed_again(kl_job, unbroken, harm):
    job = kl_job(numerics="native")
    rows = kill_in_the_subject(job)
    content = bytearray(rows.read_bytes())
    assert len(content) < 1.01 * ROW_BYTES
    content[len(content) * 3 // 4 // 4 * 4] ^= 1
    rows.unlink()
    if harm != "deleted":
        rows.write_bytes(content if harm == "one bit" else content[: len(content) // 2])
    run = job.run()
    assert "whose rows were not kept" in run.stderr
    assert run.files == unbroken("native").files


def test_a_full_disk_is_named_and_loses_nothing(kl_job, unbroken):
    job = kl_job(numerics="exact", batch_size=7)
    assert re.search(r"Cannot write .*\.rows", job.fill_disk(1_000_000).stderr)
    run = kl_job(numerics="exact", out=job.out).run()
    assert "Resuming the baseline" in run.stderr and run.files == unbroken("exact").files


def test_ranks_share_a_kl_and_a_run_that_began_alone(kl_job, unbroken):
    job = kl_job(numerics="native")
    assert job.run(*on_loopback(3)).digests == unbroken("native").digests
    assert min(job.timings["windows_by_rank"]) > 0 and job.journals == []

    jobs = [kl_job(numerics="exact", batch_size=size) for size in [2, 7]]
    rows = kill_in_the_subject(jobs[0])
    (jobs[1].out / "journal").mkdir(parents=True)
    shutil.move(rows, jobs[1].out / "journal" / rows.name.replace(".0.", ".1."))
    first, _ = run_by_hand(*jobs)
    assert "Scoring the baseline" not in first.stderr and jobs[0].timings["windows_by_rank"][1] > 0
    assert first.digests == unbroken("exact").digests
    assert jobs[0].journals == jobs[1].journals == []


def test_ranks_must_agree_on_the_kl(job):
    assert "--kl: unset there, given here" in run_by_hand(job(kl=True), job(), status=2)[0].stderr


def test_memory_stays_flat_and_no_row_of_logits_is_written(job, tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "131072")  # Holes in glibc's heap move the peak by 35 MB.
    shape = SHAPES["tiny-gpt2"] | {"n_embd": 384, "n_layer": 1, "n_inner": 8, "vocab_size": 4000}
    model = write_model(tmp_path / "model", shape)
    np.save(tmp_path / "ids.npy", np.random.default_rng(0).integers(4000, size=400 * 128))
    peaks = []
    for windows in [20, 200]:
        counts = dict(preview_n=windows, final_n=windows, seq_len=128, data=tmp_path / "ids.npy")
        run = job(model, kl=True, subject_round="nearest:6", **counts)
        run.run()
        assert run.timings["spilled_bytes"] == pytest.approx(2 * windows * 128 * 384 * 4, rel=1e-3)
        peaks.append(run.timings["peak_host_bytes"])
    assert peaks[1] - peaks[0] < run.timings["spilled_bytes"] / 3


@pytest.mark.parametrize("column", ["kl", "same_top"])
def test_a_forgery_passes_the_audit_and_is_caught_by_replay(
    reports, verify, instrument, models, tmp_path, column
):
    change = np.logical_not if column == "same_top" else lambda kl: np.nextafter(kl, np.float32(0))
    forged = with_forged_divergence(reports["exact"].folder, tmp_path / "forged", column, change)
    verify(forged)
    failures = verify(forged, "--replay=all", *models, status=1)["failures"]
    assert failures.keys() == {f"{column}_replay"} and "window 2 at token 5" in failures[f"{column}_replay"]

    (candidate,) = instrument("drift", reports["exact"].folder, forged, status=1)["candidates"]
    (failed,) = [check for check in candidate["checks"] if not check["passed"]]
    assert failed["name"] == "divergence_bits" and f"at token 5: a {column} of" in failed["detail"]


def test_a_native_kl_is_held_to_the_bands(reports, verify, instrument, models, tmp_path):
    exact, native = reports["exact"].folder, reports["native"].folder
    names = [check["name"] for check in verify(native, "--replay=all", *models)["reports"][0]["checks"]]
    assert names[-2:] == ["kl_replay", "same_top_replay"]
    (candidate,) = instrument("drift", exact, native, "--bands=fp32")["candidates"]
    assert {"kl_mean", "top1", "worst_window_kl", "token_rms_kl"} < {c["name"] for c in candidate["checks"]}

    forged = with_forged_divergence(native, tmp_path / "forged", "kl", lambda kl: 0)
    assert verify(forged, "--replay=all", *models, status=1)["failures"].keys() == {"kl_replay"}
    (candidate,) = instrument("drift", exact, forged, status=1)["candidates"]
    assert [check["name"] for check in candidate["checks"] if not check["passed"]] == ["worst_window_kl"]


def set_key(*place, value):
    def change(report, _):
        *parents, key = place
        section = functools.reduce(dict.get, parents, report["lockstep"])
        section.pop(key) if value is None else section.update({key: value})

    return change


@pytest.mark.parametrize(
    ("forgery", "check"),
    [
        (dict(report=set_key("divergence", "kl_mean", value=0.001)), "statistics"),
        (dict(report=set_key("divergence", "kl_interval", value=[0, 0.001])), "statistics"),
        (dict(report=set_key("divergence", "top1", value=1)), "statistics"),
        (dict(report=set_key("divergence", value=None)), "schema"),
        (dict(report=set_key("digests", "divergence", value=None)), "schema"),
        (dict(tokens=lambda table: table.pop("same_top")), "tokens"),
        (dict(tokens=lambda table: np.negative(table["kl"], out=table["kl"])), "tokens"),
        (dict(tokens=lambda table: table["same_top"].fill(True)), "tokens"),
        (dict(tokens=lambda table: np.copyto(table["same_top"], table["scored"])), "digests"),
    ],
)
def test_a_divergence_must_follow_from_its_columns(reports, verify, tmp_path, forgery, check):
    assert check in verify(altered(reports["exact"].folder, tmp_path / "x", **forgery), status=1)["failures"]


def test_drift_says_when_only_one_side_has_a_kl(reports, evaluate, other_model, lockstep):
    drift = lockstep("drift", reports["exact"].folder, evaluate(subject=other_model, numerics="exact").folder)
    assert drift.returncode == 0 and "Only the reference has a KL" in drift.stdout


def test_a_pack_without_text_keeps_the_columns(reports, instrument, verify, keys, models, tmp_path):
    folders = [report.folder for report in reports.values()]
    instrument("pack", *folders, "--out", tmp_path / "pack", "--key", keys[0], "--without-text")
    for report in verify(tmp_path / "pack", "--data", SAMPLE, "--replay=2", *models)["reports"]:
        assert "kl_replay" in [check["name"] for check in report["checks"]]
