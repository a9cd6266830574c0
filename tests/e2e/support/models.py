"""Independent losses from PyTorch and transformers, and models made for one test."""

import json
import shutil
import warnings

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file


def load(folder, dtype=torch.float32, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, **options).eval()


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids):
        return self.model(input_ids, use_cache=False).logits


@torch.no_grad()
def losses_of(module, tokens):
    """What tokens.safetensors should hold for a module from ids to logits, each window alone and unpadded."""
    losses = np.zeros(tokens["ids"].shape)
    for row, (ids, scored) in enumerate(zip(tokens["ids"], tokens["scored"], strict=True)):
        window = torch.tensor(ids[: scored.sum() + 1]).long()
        logits = module(window[None])[0, :-1].double()
        losses[row, 1 : len(window)] = torch.nn.functional.cross_entropy(logits, window[1:], reduction="none")
    return losses


@torch.no_grad()
def divergence_of(baseline, subject, tokens):
    """The same for `kl` and `same_top`, over the ids that both have, and the probability of the other ids."""
    found = {name: np.zeros(tokens["ids"].shape) for name in ["kl", "same_top", "left_out"]}
    for row, (ids, scored) in enumerate(zip(tokens["ids"], tokens["scored"], strict=True)):
        window, places = torch.tensor(ids[: scored.sum()]).long(), slice(1, scored.sum() + 1)
        logits = [module(window[None])[0].double() for module in (baseline, subject)]
        shared = min(x.shape[1] for x in logits)
        p, q = (x[:, :shared].log_softmax(1) for x in logits)
        found["kl"][row, places] = (p.exp() * (p - q)).sum(1)
        found["same_top"][row, places] = p.argmax(1) == q.argmax(1)
        found["left_out"][row, places] = sum(x.softmax(1)[:, shared:].sum(1) for x in logits)
    return found


def reference_losses(folder, tokens, dtype=torch.float32):
    return losses_of(Logits(load(folder, dtype)), tokens)


def edited_copy(source, target, weights=None, config=None):
    """A copy of a model folder. `weights` maps its tensors to new ones, and `config` is laid over its own."""
    shutil.copytree(source, target)
    if weights:
        save_file(
            weights(load_file(source / "model.safetensors")), target / "model.safetensors", {"format": "pt"}
        )
    if config:
        (target / "config.json").write_text(
            json.dumps(json.loads((source / "config.json").read_text()) | config)
        )
    return target


def set_keys(path, **keys):
    """Lays keys over a JSON file, which is made if it is not there."""
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))


def save_trace(module, path, shape=(2, 16), inputs=None):
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        example = inputs or (torch.randint(256, shape),)
        torch.jit._trace.trace(module.eval(), example, check_trace=False, strict=False).save(str(path))
    return path


def save_script(module, path):
    with warnings.catch_warnings(action="ignore"):
        torch.jit._script.script(module.eval()).save(str(path))
    return path
