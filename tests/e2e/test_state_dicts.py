"""pytorch_model.bin, as torch.save writes it."""

import json
import os
import shutil
import zipfile

import pytest
import torch
from make_seeded_model import SHAPES, write_model
from support.models import load

WEIGHTS = "pytorch_model.bin"


def without_weights(model, folder):
    return shutil.copytree(model, folder, ignore=shutil.ignore_patterns("*.safetensors"))


def in_one_storage(state):
    flat = torch.cat([tensor.flatten() for tensor in state.values()])
    pieces = flat.split([tensor.numel() for tensor in state.values()])
    return {name: piece.view(state[name].shape) for name, piece in zip(state, pieces, strict=True)}


def save_shards(state, folder):
    places = {name: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, name in enumerate(state)}
    for shard in set(places.values()):
        torch.save({name: state[name] for name in state if places[name] == shard}, folder / shard)
    (folder / f"{WEIGHTS}.index.json").write_text(json.dumps({"weight_map": places}))


@pytest.mark.parametrize("shape", [SHAPES["tiny-gpt2"], SHAPES["tiny-llama"] | {"dtype": "bfloat16"}])
def test_each_form_is_the_model_that_safetensors_hold(job, as_sweep, tmp_path, shape):
    original = write_model(tmp_path / "original", shape)
    model = load(original, "auto")
    state = model.state_dict()
    assert state._metadata
    forms = {
        "state": state,
        "parameters": dict(model.named_parameters(remove_duplicate=False)),
        "bare parameters": {name: torch.nn.Parameter(tensor) for name, tensor in state.items()},
        "flat": in_one_storage(state),
        "transposed": {name: tensor.t().contiguous().t() for name, tensor in state.items()},
        "gaps": {name: torch.stack([tensor + 1, tensor], -1)[..., 1] for name, tensor in state.items()},
    }
    if shape["model_type"] == "gpt2":
        masks = {"bias": torch.ones(1, 1, 9, 9).tril().bool(), "masked_bias": torch.tensor(-1e4)}
        forms["masks"] = state | {f"transformer.h.0.attn.{name}": mask for name, mask in masks.items()}
    folders = [without_weights(original, tmp_path / name) for name in [*forms, "shards"]]
    for folder in folders[:-1]:
        torch.save(forms[folder.name], folder / WEIGHTS)
    save_shards(state, folders[-1])

    swept = as_sweep(job(original, json=True), folders)
    subjects = json.loads(swept.run().process.stdout)["subjects"]
    assert len(subjects) == len(folders)
    for subject in subjects:
        report = json.loads((swept.report_out / subject["report"] / "evaluation.report.json").read_text())
        digests = report["lockstep"]["digests"]
        assert digests["subject_weights"] == digests["baseline_weights"], subject["id"]
        assert subject["divergence"]["kl_max"] == 0, subject["id"]


def rezipped(change, compression=zipfile.ZIP_STORED):
    """`change` maps the records of a file whose one tensor, "x", is 7 floats from the third of 9."""

    def write(path):
        torch.save({"x": torch.ones(9)[2:]}, path)
        with zipfile.ZipFile(path) as archive:
            records = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, content in change(records).items():
                archive.writestr(f"model/{name}", content)

    return write


def cut_short(path):
    torch.save({"x": torch.ones(999)}, path)
    os.truncate(path, 3000)


BAD_FILES = {
    "before PyTorch 1.6": lambda path: torch.save({}, path, _use_new_zipfile_serialization=False),
    "is damaged, or is not from torch.save": cut_short,
    "model is not a tensor": lambda path: torch.save({"model": {"x": torch.ones(1)}}, path),
    "was compressed": rezipped(dict, zipfile.ZIP_DEFLATED),
    "not little-endian": rezipped(lambda records: records | {"byteorder": b"big"}),
    "x needs a storage of 36 bytes, and the file has 8": rezipped(
        lambda records: records | {"data/0": bytes(8)}
    ),
    "x does not lie within its storage": rezipped(
        lambda records: (
            records | {"data.pkl": records["data.pkl"].replace(b"QK\x02", b"Q\x8a\x05\0\0\0\0\x01")}
        )
    ),
    "x repeats the file's values": lambda path: torch.save({"x": torch.ones(1).expand(1 << 40)}, path),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_bad_files_are_refused(evaluate, tiny_model, tmp_path, words):
    folder = without_weights(tiny_model, tmp_path / "model")
    BAD_FILES[words](folder / WEIGHTS)
    assert words in evaluate(folder, status=2).stderr


def test_no_code_is_run(evaluate, tiny_model, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    folder = without_weights(tiny_model, tmp_path / "model")
    torch.save({"x": MakesFolder()}, folder / WEIGHTS)
    assert "it needs posix.mkdir" in evaluate(folder, status=2).stderr
    assert not (tmp_path / "made").exists()
