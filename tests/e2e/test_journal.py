"""A run that is stopped in any way resumes, and ends in the bytes of one that was not."""

import functools
import os
import random
import re
import shutil
import signal
import time

import pytest
from support.program import Evaluation, finish, start

LOSS_BYTES = 2 * 1200 * 127 * 4  # Of a long job, whose journal is a little longer.


@pytest.fixture(scope="module")
def unbroken(long_job):
    return functools.cache(lambda numerics="native": long_job(numerics=numerics).run())


def resumed_windows(run):
    return sum(int(count.replace(",", "")) for count in re.findall(r"the journal has ([\d,]+)", run.stderr))


@pytest.mark.parametrize("numerics", ["native", "exact"])
def test_twenty_kills_at_random_moments(long_job, unbroken, numerics):
    job, chance, kills = long_job(numerics=numerics), random.Random(numerics), 0
    resumed = 0
    while kills < 20:
        process = job.start()
        if chance.random() < 0.25:
            time.sleep(chance.uniform(0, 1))
        else:
            job.await_journal(process, job.journal_size() + chance.randrange(LOSS_BYTES // 10))
        process.kill()
        resumed += "Resuming the" in process.communicate()[1]
        assert process.returncode in (0, -signal.SIGKILL)
        if process.returncode == 0:
            assert Evaluation(process, job.report_out).files == unbroken(numerics).files
        else:
            kills += 1
    assert resumed >= 5
    assert job.run().files == unbroken(numerics).files
    assert job.journals == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_says_how_to_go_on(long_job, unbroken, stop):
    job = long_job()
    process = job.start(preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL))
    job.await_journal(process, 10_000)
    process.send_signal(stop)
    assert "Run the same command again" in job.finish(process, -stop).stderr
    run = job.run()
    assert resumed_windows(run) > 0
    assert run.files == unbroken().files
    log = (job.out / "evaluate.log").read_text()
    assert log.index("Scoring the baseline") < log.index("Resuming the baseline") < log.index("Wrote ")


def test_the_first_process_of_a_container_stops_too(long_job):
    if shutil.which("unshare") is None or finish(start("unshare", "--pid", "--fork", "true")).returncode != 0:
        pytest.skip("needs the right to make a PID namespace")
    job = long_job()
    process = job.start("unshare", "--pid", "--fork", start_new_session=True)
    job.await_journal(process, 10_000)
    os.killpg(process.pid, signal.SIGTERM)
    assert "Stopped" in finish(process).stderr
    assert list(job.report_out.iterdir()) == []


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_broken_stderr_harms_nothing(long_job, unbroken, redirection):
    job, shell = long_job(), ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    process = job.start(*shell)
    job.await_journal(process, 100_000)
    process.kill()
    process.communicate()
    assert job.run(*shell).files == unbroken().files
    assert "Resuming the baseline" in (job.out / "evaluate.log").read_text()


def test_nothing_after_the_report_fails_the_run(job, evaluate):
    blocked = job()
    for name in ["timings.json", "evaluate.log"]:
        (blocked.out / name).mkdir(parents=True)
    run = blocked.run()
    assert "timings.json" in run.stderr and "evaluate.log" in run.stderr
    assert run.files == evaluate().files


def test_a_report_of_two_runs_files_is_refused_and_mended(job, evaluate, other_model, verify):
    """As after a kill between two renames."""
    mixed = job()
    whole = mixed.run().files
    shutil.copy(evaluate(subject=other_model).path, mixed.report_out)
    assert "digests" in verify(mixed.report_out, status=1)["failures"]
    assert mixed.run().files == whole


def test_a_full_disk_keeps_the_earlier_report_and_loses_no_batch(long_job, unbroken):
    job = long_job()
    earlier = long_job(final_n=2, report_out=job.report_out).run().files
    failed = job.fill_disk()
    assert f"Cannot write {job.journals[0]}" in failed.stderr
    assert "Cannot write" in (job.out / "evaluate.log").read_text()
    assert not failed.path.exists() and Evaluation(None, failed.folder / ".previous").files == earlier

    failed = job.fill_disk(LOSS_BYTES * 5 // 4)  # Room for the journal, and not for the report.
    assert "torn or damaged" in failed.stderr
    assert "tokens.safetensors" in failed.stderr
    assert not failed.path.exists() and Evaluation(None, failed.folder / ".previous").files == earlier

    run = job.run()
    assert resumed_windows(run) == 2400
    assert run.files == unbroken().files


@pytest.mark.parametrize("place", [0, 50, 50_000])
def test_what_follows_a_damaged_byte_is_scored_again(long_job, unbroken, place):
    job = long_job()
    job.fill_disk()
    content = bytearray(job.journals[0].read_bytes())
    content[place] ^= 1
    job.journals[0].write_bytes(content)
    run = job.run()
    assert resumed_windows(run) in (range(80, 100) if place == 50_000 else [0])
    assert run.files == unbroken().files


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"threads": 2}, "meta.determinism.threads: 1 there, 2 here"),
        ({"batch_size": 3}, "lockstep.batch_size"),
        ({"seed": 5}, "lockstep.digests.windows"),
        ({"subject_round": "nearest:8"}, "lockstep.digests.subject_weights"),
        ({"dtype": "float64"}, "lockstep.dtype"),
        ({"numerics": "exact"}, "lockstep.numerics"),
        ({"env": {"MKL_CBWR": "COMPATIBLE"}}, "MKL_CBWR"),
    ],
)
def test_a_journal_of_other_work_is_left_alone(job, change, cause):
    flags = dict(threads=1, batch_size=2, preview_n=50, final_n=50)
    first = job(**flags)
    first.fill_disk(5000)
    (journal,) = first.journals
    content = journal.read_bytes()
    other = {name: value for name, value in change.items() if name != "env"}
    run = job(**(flags | other), out=first.out).run(env=change.get("env"))
    assert resumed_windows(run) == 0
    assert cause in run.stderr
    assert first.journals == [journal]
    assert journal.read_bytes() == content


def test_exact_work_resumes_at_any_batch_size_and_thread_count(long_job, unbroken):
    job = long_job(numerics="exact", batch_size=7, threads=2)
    job.fill_disk()
    run = long_job(numerics="exact", out=job.out).run()
    assert resumed_windows(run) > 0
    assert run.files == unbroken("exact").files


def test_exact_work_resumes_on_another_device(long_job, unbroken, cuda):
    job = long_job(numerics="exact", device=cuda)
    job.fill_disk()
    run = long_job(numerics="exact", out=job.out).run()
    assert [earlier["device"] for earlier in run.report["lockstep"]["resumed_from"]] == ["cuda:0"]
    assert run.digests == unbroken("exact").digests


def test_exact_work_names_the_platform_that_it_resumed_from(long_job, unbroken, verify):
    job = long_job(numerics="exact")
    job.fill_disk(10_000, env={"LOCKSTEP_CPU_ISA": "portable"})
    run = job.run()
    if run.report["lockstep"]["platform"]["exact_kernels"] == "portable":
        pytest.skip("needs a CPU with a second path of exact kernels")
    (earlier,) = run.report["lockstep"]["resumed_from"]
    assert earlier["platform"]["exact_kernels"] == "portable"
    assert run.digests == unbroken("exact").digests
    assert "another platform" in " ".join(verify(run.folder)["reports"][0]["notices"])


def test_two_runs_on_one_folder(long_job, unbroken):
    job = long_job()
    process = job.start()
    job.await_journal(process, 10_000)
    process.send_signal(signal.SIGSTOP)
    try:
        assert "Another run is doing the same work" in job.run(status=3).stderr
        long_job(final_n=2, out=job.out, report_out=job.report_out).run()
    finally:
        process.send_signal(signal.SIGCONT)
    assert job.finish(process).files == unbroken().files
