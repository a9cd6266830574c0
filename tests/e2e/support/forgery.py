"""What a dishonest author could do to a report, from docs/report.md alone."""

import hashlib
import json
import shutil
import subprocess

import numpy as np
from safetensors.numpy import load_file, save_file

REPORT = "evaluation.report.json"


def altered(folder, destination, report=None, tokens=None):
    """A copy of a report's folder. `report` and `tokens` change the JSON and the table in place."""
    shutil.copytree(folder, destination)
    table = load_file(destination / "tokens.safetensors")
    document = json.loads((destination / REPORT).read_text())
    if tokens:
        tokens(table)
    if report:
        report(document, table)
    save_file(table, destination / "tokens.safetensors")
    (destination / REPORT).write_text(json.dumps(document))
    return destination


def recompute(report, table):
    """Makes the digests and the preview set's statistics agree with the table again."""
    ours, scored = report["lockstep"], table["scored"]
    preview = report["dataset"]["windows"]["preview"]
    means, perplexities = {}, {}
    for role in ("baseline", "subject"):
        losses = table[f"{role}_loss"]
        ours["digests"][f"{role}_losses"] = hashlib.sha256(losses[scored].tobytes()).hexdigest()
        means[role] = (losses.sum(1, dtype=float) / scored.sum(1))[:preview].tolist()
        perplexities[role] = np.exp(losses[:preview].sum(dtype=float) / scored[:preview].sum())
    ours["windows"]["preview"]["baseline_logloss"] = means["baseline"]
    ours["baseline_preview_perplexity"] = perplexities["baseline"]
    report["evaluation_windows"]["preview"]["logloss"] = means["subject"]
    report["primary_metric"]["preview"] = perplexities["subject"]

    windows = hashlib.sha256(np.array([preview, len(scored) - preview]).tobytes())
    for ids, length in zip(table["ids"], scored.sum(1) + 1, strict=True):
        windows.update(length.tobytes() + ids[:length].tobytes())
    ours["digests"]["windows"] = windows.hexdigest()


def with_forged_loss(folder, destination, change, window=2, token=5):
    def forge(table):
        for column in ("baseline_loss", "subject_loss"):
            table[column][window, token] = change(table[column][window, token])

    return altered(folder, destination, recompute, forge)


def with_forged_divergence(folder, destination, column, change, window=2, token=5):
    """The window is in the preview set, of which the report has only the means."""

    def forge(table):
        table[column][window, token] = change(table[column][window, token])

    def cover_up(report, table):
        ours, scored = report["lockstep"], table["scored"]
        both = table["kl"][scored].tobytes() + table["same_top"][scored].tobytes()
        ours["digests"]["divergence"] = hashlib.sha256(both).hexdigest()
        ours["windows"]["preview"]["kl"][window] = table["kl"][window].sum(dtype=float) / scored[window].sum()

    return altered(folder, destination, cover_up, forge)


def openssl(*arguments, **options):
    return subprocess.run(
        ["openssl", *map(str, arguments)], check=True, capture_output=True, **options
    ).stdout


def make_key(path):
    """Returns the private key's file and the public key's."""
    openssl("genpkey", "-algorithm", "ed25519", "-out", path)
    openssl("pkey", "-in", path, "-pubout", "-out", path.with_suffix(".pub"))
    return path, path.with_suffix(".pub")


def sign_again(pack, key, extra=""):
    """Lists the pack's files as they are now, and signs the list."""
    names = sorted(p.relative_to(pack) for p in pack.rglob("*") if p.is_file() and "checksums" not in p.name)
    lines = [f"{hashlib.sha256((pack / name).read_bytes()).hexdigest()}  {name}\n" for name in names]
    (pack / "checksums.sha256").write_text("".join(lines) + extra)
    signature = openssl("pkeyutl", "-sign", "-inkey", key, "-rawin", "-in", pack / "checksums.sha256")
    (pack / "checksums.sha256.sig").write_bytes(signature)
