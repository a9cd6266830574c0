"""scripts/quickstart.sh after its set-up, with a tiny model from a hub on loopback."""

import shutil
import sys

import pytest
import torch
from support.hub import Hub
from support.program import ROOT, run

SET_UP_ALREADY = f"""
install_build_tools() {{ :; }}
install_python_packages() {{ python='{sys.executable}'; }}
build() {{ :; }}
"""


@pytest.fixture
def quickstart(build_dir, tiny_model, tmp_path):
    """quickstart(**variables) gives the numerics that the script says it left out."""
    (tmp_path / "build").symlink_to(build_dir)
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/setup.sh").write_text((ROOT / "scripts/setup.sh").read_text() + SET_UP_ALREADY)
    script = shutil.copy(ROOT / "scripts/quickstart.sh", tmp_path / "scripts")
    hub = Hub()
    hub.publish(
        {path.name: path.read_bytes() for path in tiny_model.iterdir()},
        "1" * 40,
        repo="distilbert/distilgpt2",
    )

    def left_out(**variables):
        process = run(script, env=hub.environment(tmp_path / "home") | variables)
        assert process.returncode == 0, process.stderr
        return [line.split()[2] for line in process.stderr.splitlines() if line.startswith("Left out:")]

    yield left_out
    hub.server.stop()
    hub.cdn.stop()


@pytest.mark.skipif(torch.backends.mps.is_available(), reason="MPS cannot be hidden")
def test_it_says_that_no_gpu_was_used(quickstart):
    assert quickstart(CUDA_VISIBLE_DEVICES="-1") == ["native", "exact"]


def test_it_leaves_out_only_what_the_gpu_cannot_run(quickstart, instrument, cuda):
    has_exact = "cuda:0" in [row["device"] for row in instrument("doctor")["self_test"]]
    assert quickstart() == ([] if has_exact else ["exact"])
