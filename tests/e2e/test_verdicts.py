"""Nothing says PASS over a subject that failed, or over what was not checked."""

import hashlib
import json
import shutil
from xml.etree import ElementTree

import pytest
import torch
from make_seeded_model import SHAPES, write_model
from support.forgery import REPORT, altered, recompute, with_forged_loss
from support.models import Logits, edited_copy, load, save_trace
from support.program import SAMPLE

FEW = "an interval is too narrow"


@pytest.fixture(scope="module")
def exact(evaluate):
    return evaluate(numerics="exact")


@pytest.fixture(scope="module")
def failed(evaluate):
    return evaluate(numerics="exact", max_ratio=0.5, status=1)


@pytest.fixture
def pack(lockstep, keys, tmp_path):
    return lambda name, *arguments: lockstep("pack", *arguments, "--key", keys[0], "--out", tmp_path / name)


@pytest.mark.parametrize("copies", [1, 2])
def test_sound_evidence_of_a_failed_subject_gets_both_verdicts(
    lockstep, verify, pack, failed, tmp_path, copies
):
    reports = [failed.folder] * copies
    for status, flags in [(0, []), (1, ["--require-gates"])]:
        folder = tmp_path / f"pack{status}"
        runs = [pack(folder.name, *reports, *flags)]
        runs += [lockstep("verify", path, *flags) for path in (folder, failed.folder)]
        for run in runs:
            assert run.returncode == status, run.stderr
            assert "PASS" not in run.stdout and "The evidence is sound" in run.stdout
            assert "The subject FAILED its --max-ratio gate." in run.stdout
        result = verify(folder, *flags, status=status)
        assert (result["sound"], result["gates_passed"], result["failures"]) == (True, False, {})

    page = (folder / "index.html").read_text()
    assert '<header class="fail">' in page and "PASS" not in page and "The evidence is sound" in page
    if copies > 1:
        failures = ElementTree.parse(folder / "drift/drift.junit.xml").findall(".//testcase[failure]")
        assert [case.get("name") for case in failures] == ["--max-ratio"] * 2


def test_required_gates_pass_where_they_held_and_say_if_there_were_none(lockstep, evaluate, exact):
    gated = lockstep("verify", evaluate(max_ratio=1.5).folder, "--require-gates")
    assert gated.returncode == 0 and gated.stdout.endswith("PASS: every check held.\n")
    assert lockstep("verify", exact.folder, "--require-gates").stdout.endswith("but no gate was set.\n")


def test_verify_shows_each_limit_once(lockstep, evaluate, pack, exact, tmp_path):
    report = evaluate(max_ratio=1000, max_kl=50.5).folder
    assert pack("pack", report, report).returncode == 0
    for path in (report, tmp_path / "pack"):
        assert "The author's gates: --max-kl 50.5, --max-ratio 1000\n" in lockstep("verify", path).stdout
    assert "author's gates" not in lockstep("verify", exact.folder).stdout


def test_exact_reports_that_differ_fail_beside_a_native_reference(
    lockstep, verify, evaluate, pack, exact, tmp_path
):
    other = with_forged_loss(exact.folder, tmp_path / "other", lambda loss: loss + 1e-5)
    reports = [evaluate().folder, exact.folder, other]
    drift = lockstep("drift", *reports)
    assert drift.returncode == 1 and f"The exact reports {exact.folder} and {other} differ" in drift.stdout
    assert pack("pack", *reports).returncode == 1
    assert list(verify(tmp_path / "pack", status=1)["failures"]) == ["drift"]


def test_a_baseline_report_must_verify_and_is_named(evaluate, verify, exact, other_model, tmp_path):
    def worsen(table):
        table["baseline_loss"][table["scored"]] += 1

    def cover_the_digest(report, table):
        losses = table["baseline_loss"][table["scored"]].tobytes()
        report["lockstep"]["digests"]["baseline_losses"] = hashlib.sha256(losses).hexdigest()

    flags = dict(numerics="exact", subject=other_model)
    forged = altered(exact.folder, tmp_path / "forged", cover_the_digest, worsen)
    refused = evaluate(**flags, baseline_report=forged, max_ratio=1, status=2)
    assert "does not verify" in refused.stderr and not refused.path.exists()

    borrower = evaluate(**flags, baseline_report=exact.folder)
    assert borrower.report["lockstep"]["models"]["baseline"]["reused_report"] == {
        "run_id": exact.report["run_id"],
        "sha256": hashlib.sha256(exact.path.read_bytes()).hexdigest(),
    }
    assert any(
        exact.report["run_id"] in notice for notice in verify(borrower.folder)["reports"][0]["notices"]
    )


def test_equal_weights_never_have_unequal_exact_losses(evaluate, verify, exact, tmp_path):
    forged = with_forged_loss(exact.folder, tmp_path / "forged", lambda loss: loss + 1)
    assert "same weights" in evaluate(numerics="exact", baseline_report=forged, status=2).stderr

    def worsen(table):
        table["baseline_loss"][2, 5] += 1

    borrower = evaluate(numerics="exact", baseline_report=exact.folder)
    failures = verify(altered(borrower.folder, tmp_path / "both", recompute, worsen), status=1)["failures"]
    assert "same weights and different losses" in failures["digests"]


def test_a_failed_run_leaves_no_report_and_keeps_the_earlier(lockstep, evaluate, verify, exact, tmp_path):
    folder = shutil.copytree(exact.folder, tmp_path / "report")
    for flags in [dict(subject=tmp_path / "absent"), dict(seq_len=1)]:
        assert ".previous" in evaluate(report_out=folder, status=2, **flags).stderr
        assert [path.name for path in folder.iterdir()] == [".previous"]
    assert "has not finished" in lockstep("drift", exact.folder, folder).stderr
    assert {path.name: path.read_bytes() for path in (folder / ".previous").iterdir()} == exact.files

    again = evaluate(numerics="exact", report_out=folder, baseline_report=folder)
    assert again.files.keys() == exact.files.keys()
    verify(folder)


def test_a_failed_sweep_or_drift_leaves_nothing_green(lockstep, job, as_sweep, verify, other_model, tmp_path):
    folder = tmp_path / "out"

    def current():
        return [path for path in folder.rglob("*") if path.is_file() and ".previous" not in path.parts]

    def sweep(*subjects, status=0):
        as_sweep(job(report_out=folder / "sweep", max_kl=100), subjects).run(status=status)

    sweep(other_model, job().command[3])
    drift = ["drift", folder / "sweep", folder / "sweep", "--summary-out", folder / "drift"]
    assert lockstep(*drift).returncode == 0 and len(current()) == 16
    sweep(tmp_path / "absent", status=2)
    assert lockstep(*drift).returncode == 2
    assert current() == [] and not list(folder.rglob("*.xml"))
    assert len(verify(folder / "sweep/.previous")["reports"]) == 2
    sweep(other_model)
    assert len(current()) == 8 and not (folder / "sweep/.previous").exists()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_kill_at_any_rename_leaves_one_whole_result_or_none(job, exact, other_model, tmp_path):
    folder = tmp_path / "reports/report"
    run = job(subject=other_model, numerics="exact", report_out=folder)
    new = job(subject=other_model, numerics="exact").run().files

    def files_in(place):
        return {path.name: path.read_bytes() for path in place.glob("*") if path.is_file()}

    calls = "rename,renameat,renameat2"
    # Hiding the folder, withdrawing from it, showing it, and the same around the new files.
    for nth in [2, 4, 9, 12]:
        shutil.rmtree(folder.parent, ignore_errors=True)
        shutil.copytree(exact.folder, folder)
        strace = ["strace", "-o/dev/null", f"--trace={calls}", f"--inject={calls}:signal=KILL:when={nth}"]
        run.run(*strace, status=-9)
        assert files_in(folder) == {}
        job(seq_len=1, report_out=folder).run(status=2)
        assert files_in(folder) == {} and files_in(folder / ".previous") in (exact.files, new)
    assert run.run().files == new and [path.name for path in folder.parent.iterdir()] == ["report"]


def test_under_16_windows_every_form_says_so(lockstep, job, as_sweep, evaluate, pack, other_model, tmp_path):
    few, enough = (evaluate(subject=other_model, final_n=count, max_ratio=9) for count in (15, 16))
    for run, says in [(few, True), (enough, False)]:
        name = f"pack{says}"
        texts = [
            run.process.stdout,
            run.files["evaluation.html"].decode(),
            lockstep("verify", run.folder).stdout,
        ]
        texts += [
            pack(name, run.folder, run.folder).stdout,
            (tmp_path / name / "drift/drift.junit.xml").read_text(),
        ]
        assert [FEW in text for text in texts] == [says] * 5
        assert run.report["lockstep"].get("too_few_windows", False) == says

    ungated = evaluate(json=True)
    assert (
        FEW in json.loads(ungated.process.stdout)["notices"][0]
        and FEW.encode() in ungated.files["evaluation.html"]
    )
    swept = as_sweep(job(), [other_model]).run()
    assert (
        FEW in swept.process.stdout
        and json.loads((swept.folder / "sweep.json").read_text())["too_few_windows"]
    )
    assert all(FEW in (swept.folder / f"sweep.{form}").read_text() for form in ["md", "html", "junit.xml"])


def test_a_second_subject_points_to_sweep(evaluate, exact, tiny_model, other_model):
    assert "lockstep sweep" in evaluate(subject=[other_model, tiny_model]).stderr
    assert "lockstep sweep" not in exact.stderr


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("llama"), SHAPES["tiny-llama"])


def with_scaled_channel(model, target, source, readers, factor):
    """The same function: one channel is multiplied where it is made, and divided where it is read."""

    def scale(weights):
        weights = {name: weight.float() for name, weight in weights.items()}
        weights[f"model.{source}.weight"][3] *= factor
        for reader in readers:
            weights[f"model.{reader}.weight"][:, 3] /= factor
        return weights

    return edited_copy(model, target, scale)


@pytest.mark.parametrize("factor", [2.0**24, 2.0**-24])
@pytest.mark.parametrize(
    ("source", "readers", "layers"),
    [
        ("layers.1.mlp.up_proj", ["layers.1.mlp.down_proj"], ["down_weight of layer 1"]),
        (
            "layers.0.post_attention_layernorm",
            ["layers.0.mlp.gate_proj", "layers.0.mlp.up_proj"],
            ["gate_weight of layer 0", "up_weight of layer 0"],
        ),
    ],
)
def test_lost_precision_is_named(
    evaluate, verify, llama, tmp_path, exact_device, source, readers, layers, factor
):
    scaled = with_scaled_channel(llama, tmp_path / "scaled", source, readers, factor)
    run = evaluate(llama, subject=scaled, numerics="exact", device=exact_device, kl=factor > 1 or None)
    models = run.report["lockstep"]["models"]
    assert models["subject"]["precision_lost"] == layers and "precision_lost" not in models["baseline"]
    notice = f"lost precision in the subject, at {layers[0]}"
    assert notice in run.stderr and notice.encode() in run.files["evaluation.html"]
    assert any(notice in line for line in verify(run.folder)["reports"][0]["notices"])


def test_lost_precision_shows_in_perplexity_traces_and_replays(instrument, evaluate, verify, llama, tmp_path):
    scaled = with_scaled_channel(
        llama, tmp_path / "a", "layers.1.mlp.up_proj", ["layers.1.mlp.down_proj"], 2.0**24
    )
    flags = ["--data", SAMPLE, "--seq-len=32", "--max-windows=2", "--numerics=exact", "--device=cpu"]
    assert instrument("perplexity", scaled, *flags, "--out", tmp_path)["precision_lost"] == [
        "down_weight of layer 1"
    ]

    trace = save_trace(Logits(load(scaled, torch.float32)), tmp_path / "model.pt")
    run = evaluate(trace, numerics="exact", tokenizer=llama / "tokenizer.json")
    assert run.report["lockstep"]["models"]["subject"]["precision_lost"] == ["linear layer 13"]

    def hide(report, _):
        for model in report["lockstep"]["models"].values():
            del model["precision_lost"]

    hidden = altered(run.folder, tmp_path / "hidden", hide)
    assert "precision_lost" not in (hidden / REPORT).read_text()
    notices = verify(hidden, "--replay=1", "--baseline", trace)["reports"][0]["notices"]
    assert any("lost precision" in notice for notice in notices)


@pytest.fixture(scope="module")
def swept(job, as_sweep, tiny_model, other_model):
    """A sweep in which the second subject fails, and the first alone."""
    flags = dict(numerics="exact", max_kl=0.01)
    return as_sweep(job(**flags), [tiny_model, other_model]).run(status=1).folder, job(**flags).run().folder


def with_forged_subject(sweep, destination, role):
    def forge(table):
        table[f"{role}_loss"][2, 5] += 1e-4

    (second,) = shutil.copytree(sweep, destination).glob("2-*")
    shutil.rmtree(second)
    return altered(sweep / second.name, second, recompute, forge)


def test_the_other_subjects_of_a_sweep_count_beside_a_single_report(lockstep, instrument, swept, tmp_path):
    sweep, single = swept
    drift = lockstep("drift", single, sweep)
    assert drift.returncode == 0 and "PASS" not in drift.stdout and "FAILED its --max-kl" in drift.stdout
    forged = with_forged_subject(sweep, tmp_path / "forged", "subject")
    assert [
        c["passed"] for c in instrument("drift", single, sweep, forged.parent, status=1)["candidates"]
    ] == [True, True, False]

    refused = lockstep("calibrate", sweep / forged.name, forged, "--out", tmp_path / "bands.yaml")
    assert (
        refused.returncode == 1
        and "exact reports" in refused.stderr
        and not (tmp_path / "bands.yaml").exists()
    )


def test_a_sweep_has_one_baseline_and_a_folder_of_its_own(evaluate, verify, swept, tmp_path):
    folder = with_forged_subject(swept[0], tmp_path / "forged", "baseline").parent
    (folder / "checksums.sha256").write_text("The user's own, which makes it no pack.")
    assert "other losses" in verify(folder, status=1)["failures"]["sweep"]
    assert "results of a sweep" in evaluate(report_out=folder, status=2).stderr


def test_a_subject_that_is_swept_twice_has_its_device(instrument, job, as_sweep, tiny_model, other_model):
    twice = as_sweep(job(), [other_model, other_model]).run().folder
    assert "not_compared" not in instrument("drift", twice, twice, "--require-devices=cpu")


def test_full_reports_are_held_to_each_other_beside_a_stub(instrument, evaluate, tmp_path):
    (tmp_path / "stub.json").write_text('{"primary_metric": {"ratio_vs_baseline": 1}}')
    native = evaluate().folder
    faulty = with_forged_loss(native, tmp_path / "faulty", lambda loss: loss + 300)
    assert instrument("drift", tmp_path / "stub.json", native, native)["passed"]
    instrument("drift", tmp_path / "stub.json", native, faulty, status=1)


def test_the_gates_count_what_a_subject_puts_on_added_tokens(evaluate, llama, tmp_path):
    def add_tokens(weights):
        head = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
        grown = torch.cat([head, head * 8])
        embedding = torch.cat([weights["model.embed_tokens.weight"]] * 2)
        return weights | {"lm_head.weight": grown, "model.embed_tokens.weight": embedding}

    config = dict(vocab_size=2 * SHAPES["tiny-llama"]["vocab_size"], tie_word_embeddings=False)
    subject = edited_copy(llama, tmp_path / "added", add_tokens, config)
    run = evaluate(llama, subject=subject, numerics="exact", max_kl=0.001, min_top1=0.99, status=1)
    assert (run.divergence["kl_max"], run.divergence["top1"]) == (0, 1)
    assert run.process.stdout.count("FAILED: the interval's") == 2 and "do not share" in run.process.stdout
