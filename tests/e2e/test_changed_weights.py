"""A report never pairs one model's digest with another's losses, whatever happens to its files."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support.models import Logits, load, save_trace


def align(weights):
    """Pads the header, so that the CPU reads the tensors from the mapped file and does not copy them."""
    content = weights.read_bytes()
    end = 8 + int.from_bytes(content[:8], "little")
    header = content[8:end] + b" " * (-end % 64)
    weights.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])


@pytest.mark.parametrize("form", ["folder", "trace"])
@pytest.mark.parametrize("how", ["renamed", "overwritten", "truncated"])
def test_a_subject_that_changes_while_the_baseline_is_scored(
    long_job, tiny_model, other_model, tmp_path, form, how
):
    if form == "folder":
        subject = shutil.copytree(other_model, tmp_path / "subject")
        weights, newer = (
            subject / "model.safetensors",
            shutil.copy(tiny_model / "model.safetensors", tmp_path),
        )
    else:
        subject = weights = save_trace(Logits(load(other_model)), tmp_path / "subject.pt")
        newer = save_trace(Logits(load(tiny_model)), tmp_path / "newer.pt")
    flags = dict(subject=subject, tokenizer=tiny_model, preview_n=300, final_n=300)
    expected = long_job(**flags).run().digests if how == "renamed" else None
    job = long_job(**flags)
    process = job.start()
    job.await_journal(process, 10_000)
    process.send_signal(signal.SIGSTOP)
    if how == "renamed":
        os.replace(newer, weights)
    else:
        weights.write_bytes(Path(newer).read_bytes() if how == "overwritten" else b"")
    process.send_signal(signal.SIGCONT)
    if how == "renamed":
        assert job.finish(process).digests == expected
    else:
        assert f"{weights} was written to during the run" in job.finish(process, status=3).stderr


@pytest.mark.parametrize("truncated", [False, True])
def test_no_loss_of_overwritten_weights_reaches_the_journal(
    truncated, long_job, tiny_model, other_model, tmp_path
):
    weights = shutil.copytree(tiny_model, tmp_path / "baseline") / "model.safetensors"
    align(weights)
    job = long_job(baseline=weights.parent)
    process = job.start()
    job.await_journal(process, 10_000)
    with weights.open("wb" if truncated else "r+b") as file:
        file.write(b"" if truncated else (other_model / weights.name).read_bytes())
    assert "was written to during the run" in job.finish(process, status=3).stderr
    shutil.copy(tiny_model / weights.name, weights)
    run = job.run()
    assert "Resuming the baseline" in run.stderr
    assert run.digests == long_job().run().digests
