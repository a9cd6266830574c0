"""`lockstep study training`, on a few generated images."""

import functools
import gzip
import json
import shutil
import struct
import time

import numpy as np
import pytest
import scipy.stats
import torch
from safetensors.torch import load_file
from support.draws import shuffled, splitmix
from support.program import start
from support.resnet import resnet
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

SEED = 20214229


def images(count, *shape):
    """Brighter ones have higher labels."""
    generator = np.random.default_rng(count)
    labels = generator.integers(10, size=count, dtype=np.uint8)
    return generator.integers(70, size=(count, *shape), dtype=np.uint8) + 20 * labels.reshape(
        -1, 1, 1, 1
    ), labels


CIFAR = images(40, 3, 32, 32), images(30, 3, 32, 32)
MNIST = images(36, 1, 20, 12), images(50, 1, 20, 12)


def idx(values):
    return bytes([0, 0, 8, values.ndim]) + struct.pack(f">{values.ndim}I", *values.shape) + values.tobytes()


@pytest.fixture
def mnist(tmp_path):
    folder = tmp_path / "mnist"
    folder.mkdir()
    for name, (pixels, labels) in zip(["train", "t10k"], MNIST, strict=True):
        (folder / f"{name}-images-idx3-ubyte").write_bytes(idx(pixels[:, 0]))
        (folder / f"{name}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(labels)))
    return folder


@pytest.fixture
def cifar(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    train, test = (np.column_stack([labels, pixels.reshape(len(labels), -1)]) for pixels, labels in CIFAR)
    for number, part in enumerate(np.split(train, 5), 1):
        (folder / f"data_batch_{number}.bin").write_bytes(part.tobytes())
    (folder / "test_batch.bin").write_bytes(test.tobytes())
    return folder


@pytest.fixture
def out(tmp_path):
    yield tmp_path / "out"
    shutil.rmtree(tmp_path / "out", ignore_errors=True)  # A state takes 90 MB or more.


@pytest.fixture
def words(mnist, out):
    def command_line(**flags):
        flags = dict(data=mnist, out=out, epochs=1, seeds=1, device="cpu", threads=1) | flags
        return ["study", "training", "--json", *(f"--{k.replace('_', '-')}={v}" for k, v in flags.items())]

    return command_line


@pytest.fixture
def study(lockstep, words):
    def run(status=0, **flags):
        process = lockstep(*words(**flags))
        assert process.returncode == status, process.stderr
        return json.loads(process.stdout) | {"stderr": process.stderr}

    return run


def digests(result):
    return [run["weights_digest"] for run in result["runs"]]


def train_in_pytorch(name, data, weights, epochs, batch, bits=None, workers=1):
    """The model after the published recipe, and its accuracy after each epoch."""
    (pixels, labels), (test_pixels, test_labels) = (
        (torch.tensor(x).float(), torch.tensor(y).long()) for x, y in data
    )
    deviations, means = torch.std_mean(pixels.double(), (0, 2, 3), correction=0, keepdim=True)
    model, deep, accuracies = resnet(name, pixels.size(1), bits), name == "resnet50", []
    vector_to_parameters(weights.clone(), model.parameters())
    recipe = dict(lr=0.01, weight_decay=0.015) if deep else dict(lr=0.1, weight_decay=5e-4, nesterov=True)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, **recipe)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs if deep else float("inf"))

    def logits(x):
        return model((x - means.float()) / deviations.float())

    def augmented(image):
        top, left, mirrors = (next(draws) % bound for bound in (9, 9, 2))
        moved = functional.pad(image, [4] * 4)[:, top : top + image.size(1), left : left + image.size(2)]
        return moved.flip(2) if mirrors else moved

    for epoch in range(epochs):
        draws = splitmix(next(splitmix(SEED)) + epoch)
        next(draws)  # It seeds stochastic rounding.
        order = shuffled(len(labels), next(draws))
        inputs = torch.stack([augmented(image) for image in pixels[order]]) if deep else pixels[order]
        model.train()
        for x, y in zip(inputs.split(batch * workers), labels[order].split(batch * workers), strict=True):
            optimizer.zero_grad()
            for own_x, own_y in zip(x.chunk(workers), y.chunk(workers), strict=True):
                (functional.cross_entropy(logits(own_x), own_y) / workers).backward()
            optimizer.step()
        schedule.step()
        model.eval()
        accuracies.append(logits(test_pixels).argmax(1).eq(test_labels).double().mean().item())
    return model, accuracies


@pytest.fixture
def against_pytorch(study, out, request):
    """How far the weights are from PyTorch's, as a share of how far they moved."""
    # Other threads would give other last bits, which batch norms on so few images blow up.
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(1)

    def compare(name, data, epochs, batch, bits=None, workers=1, **flags):
        rounding = "none" if bits is None else f"nearest:{bits}"
        flags |= dict(model=name, epochs=epochs, batch_size=batch, rounding=rounding, workers=workers)
        (run,) = study(data=data[0], **flags)["runs"]
        state, first = (
            load_file((out / run["state"]).with_name(f"{x}-{SEED}.safetensors")) for x in ["run-1", "start"]
        )
        model, accuracies = train_in_pytorch(name, data[1], first["weights"], epochs, batch, bits, workers)
        theirs = parameters_to_vector(model.parameters())
        if workers == 1:
            statistics = torch.cat([x for key, x in model.named_buffers() if "running" in key])
            assert (state["statistics"] - statistics).norm() < 0.01 * statistics.norm()
            assert run["accuracy"] == pytest.approx(accuracies, abs=0.05)
        return ((state["weights"] - theirs).norm() / (theirs - first["weights"]).norm()).item()

    return compare


def test_resnet18_takes_pytorchs_steps(against_pytorch, cifar, exact_device):
    # The reference runs on the CPU, and each further step blows up what other kernels round otherwise.
    epochs, batch, bound = (2, 24, 1e-5) if exact_device == "cpu" else (1, 40, 0.02)
    assert against_pytorch("resnet18", (cifar.parent, CIFAR), epochs, batch, device=exact_device) < bound


def test_resnet50_takes_pytorchs_steps(against_pytorch, mnist):
    assert against_pytorch("resnet50", (mnist, MNIST), epochs=2, batch=36) < 1e-5


def test_gradients_pass_straight_through_the_rounding(against_pytorch, mnist):
    assert against_pytorch("resnet18", (mnist, MNIST), epochs=1, batch=36, bits=4) < 1e-5


def test_workers_average_their_gradients(against_pytorch, mnist):
    assert against_pytorch("resnet18", (mnist, MNIST), epochs=1, batch=12, workers=3, rings=2) < 1e-3


def test_a_killed_study_resumes_with_the_same_digests(study, words, program, out, exact_device):
    flags = dict(epochs=2, rounding="stochastic:8", rings="1,3", dtype="bfloat16", device=exact_device)
    whole = study(**flags)
    one_ring, three_rings = whole["runs"]
    assert one_ring["weights_digest"] != three_rings["weights_digest"]
    assert one_ring["distance"] == [0, 0] and 0 < three_rings["distance"][0] < three_rings["distance"][1]
    assert "Nothing was trained" in study(**flags)["notices"][0]
    assert "has gone on to epoch 2" in study(status=2, **flags | dict(epochs=1))["stderr"]

    shutil.rmtree(out)
    process = start(program, *words(**flags))
    while process.poll() is None and not (out / one_ring["state"]).exists():
        time.sleep(0.01)
    process.kill()
    process.communicate()
    resumed = study(**flags)
    assert "Resuming" in resumed["stderr"] and digests(resumed) == digests(whole)
    assert resumed["runs"][1]["distance"] == three_rings["distance"]

    with (out / three_rings["state"]).open("r+b") as state:
        state.seek(1 << 20)
        state.write(b"damage")
    assert f"{three_rings['state']} is damaged" in study(status=2, **flags)["stderr"]


def test_conditions_get_students_intervals_over_the_seeds(study, out):
    result = study(seeds=3, rounding="none,nearest:3", batch_size=6)
    assert [run["seed"] - SEED for run in result["runs"]] == [0, 1, 2] * 2 and len(set(digests(result))) == 6
    plain, rounded = np.reshape([run["accuracy"][-1] for run in result["runs"]], (2, 3))
    first, second = result["conditions"]
    assert first["accuracy_interval"] == pytest.approx(
        np.clip(scipy.stats.ttest_1samp(plain, 0).confidence_interval(), 0, 1)
    )
    assert first["seed_deviation"] == pytest.approx(plain.std(ddof=1))
    paired = scipy.stats.ttest_rel(rounded, plain)
    assert second["difference_interval"] == pytest.approx(np.clip(paired.confidence_interval(), -1, 1))
    assert (second["finding"] == "no clear difference") == (paired.pvalue > 0.05)

    a, b = (load_file(out / result["runs"][i]["state"])["weights"].double() for i in (1, 4))
    assert result["runs"][4]["distance"] == pytest.approx([((b - a).norm() / a.norm()).item()])
    assert json.loads((out / "training.json").read_text())["runs"] == result["runs"]
    page = (out / "training.html").read_text()
    assert page.count("<svg") == 3 and "another seed" in page and second["finding"] in page


def test_a_seed_can_be_added_and_a_change_starts_afresh(study, out):
    (first,) = study(epochs=2)["runs"]
    more = study(epochs=2, seeds=2)
    assert "Resuming: 2 of the runs' 4 epochs" in more["stderr"] and more["runs"][0] == first
    assert more["runs"][1]["distance"][0] is None and more["runs"][1]["distance"][1] > 0
    assert "Starting afresh" in study(batch_size=18)["stderr"]


def test_an_unfinished_study_has_the_results_of_its_last_whole_epoch(words, program, out):
    process = start(program, *words(epochs=1000))
    while process.poll() is None and not (out / "training.json").exists():
        time.sleep(0.01)
    process.terminate()
    assert "again to resume" in process.communicate()[1]
    result = json.loads((out / "training.json").read_text())
    assert not result["finished"] and "not finished" in result["notices"][0]
    assert len(result["runs"][0]["accuracy"]) == result["epochs"]


def test_a_run_that_diverged_has_no_accuracy(study):
    result = study(model="resnet50", train_n=8, workers=4, rings="1,2", batch_size=2, epochs=1)
    assert [run["accuracy"] for run in result["runs"]] == [[None]] * 2
    assert [row["finding"] for row in result["conditions"]] == ["diverged"] * 2
    assert "1 ring from seed 20214229 diverged" in result["notices"][0]


def test_equal_results_give_no_interval(study):
    # The order of two terms changes nothing.
    second = study(seeds=2, workers=2, rings="1,2")["conditions"][1]
    assert second["finding"] == "same weights" and second["difference_interval"] is None


def test_one_seed_supports_no_finding(study):
    result = study(rounding="none,nearest:8", determinism="off")
    assert [run["deterministic"] for run in result["runs"]] == [False, False]
    second = result["conditions"][1]
    assert second["finding"] == "needs more seeds" and second["difference_interval"] is None


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("data_batch_3.bin", lambda data: data[:-1], "not whole images"),
        ("data_batch_4.bin", lambda data: b"", "not whole images"),
        ("data_batch_2.bin", lambda data: data[:9000].ljust(len(data), b"\0"), "nothing but zeros"),
        ("t10k-images-idx3-ubyte", lambda data: data[:16].ljust(len(data), b"\0"), "nothing but zeros"),
        ("data_batch_5.bin", None, "No such file"),
        ("test_batch.bin", lambda data: b"\xc8" + data[1:], "the label 200"),
        ("train-images-idx3-ubyte", lambda data: data[:-1], "36 by 20 by 12"),
        ("train-images-idx3-ubyte", lambda data: data[:4] + b"\xff" * 12 + data[16:], "Is it damaged?"),
        ("train-images-idx3-ubyte", lambda data: data[:9], "does not start as an IDX file"),
        ("train-labels-idx1-ubyte.gz", lambda data: data[:-9], "cut short"),
        ("train-labels-idx1-ubyte.gz", lambda data: idx(MNIST[0][1][1:]), "35 labels"),
        ("t10k-images-idx3-ubyte", lambda data: idx(MNIST[1][0].reshape(-1, 12, 20)), "images of 12 by 20"),
        ("t10k-labels-idx1-ubyte.gz", lambda data: idx(MNIST[1][1] * 0 + 10), "the label 10"),
    ],
)
def test_a_damaged_file_is_named(study, mnist, cifar, name, damage, message):
    path = (cifar if name.endswith(".bin") else mnist) / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    said = study(status=2, data=path.parent)["error"]["message"]
    assert name in said and message in said


@pytest.mark.parametrize("name", ["data_batch_2.bin", "test_batch.bin"])
def test_a_batch_that_is_cut_between_two_images_is_named(study, cifar, name):
    record = (cifar / name).read_bytes()[: 1 + 3 * 32 * 32]
    for path in cifar.iterdir():
        path.write_bytes(gzip.compress(record * (9999 if path.name == name else 10000), 1))
    assert f"{name} has 9,999 images" in study(status=2, data=cifar)["error"]["message"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (dict(rings="1,5"), "--rings must be from 1 to 4"),
        (dict(rounding="none,none"), "--rounding has a value twice"),
        (dict(rounding="None"), "takes none, nearest:BITS"),
        (dict(train_n=37), "--train-n must be from 1 to 36"),
        (dict(train_n=7, workers=4), "cannot give two to each of 4 workers"),
        (dict(repeats=2), "--determinism off"),
    ],
)
def test_bad_flags_are_refused(study, flags, message):
    assert message in study(status=2, **flags)["error"]["message"]
