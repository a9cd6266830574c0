"""The configurator, its proofs, and the devices."""

import numpy as np
import pytest
import torch
from support.models import edited_copy, reference_losses, save_script


def determinism(result):
    return result.report["meta"]["determinism"]


@pytest.mark.parametrize(("given", "used"), [(None, ":4096:8"), (":16:8", ":16:8")])
def test_the_cublas_workspace_is_set_or_kept(evaluate, device, given, used):
    result = evaluate(device=device, env={"CUBLAS_WORKSPACE_CONFIG": given})
    assert determinism(result)["env"]["CUBLAS_WORKSPACE_CONFIG"] == used


def test_a_malformed_cublas_workspace_is_refused(evaluate):
    assert '"4096:8"' in evaluate(env={"CUBLAS_WORKSPACE_CONFIG": "4096:8"}, status=2).stderr


@pytest.mark.parametrize("variable", ["TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "NVIDIA_TF32_OVERRIDE"])
def test_tf32_stays_off(evaluate, device, variable):
    result = evaluate(device=device, env={variable: "1"})
    assert determinism(result)["level"] == "strict"
    assert variable in result.stderr
    assert result.digests == evaluate(device=device).digests


def test_threads_come_from_the_flag_alone(evaluate):
    results = [evaluate(threads=2, seq_len=128, env={"OMP_NUM_THREADS": count}) for count in (1, 8)]
    assert results[0].digests == results[1].digests
    assert [determinism(result)["threads"] for result in results] == [2, 2]


def test_a_thread_limit_fails_the_proof_of_the_settings(evaluate):
    env = {"OMP_THREAD_LIMIT": 1}
    assert "OMP_THREAD_LIMIT" in evaluate(threads=2, env=env, status=3).stderr
    lowered = determinism(evaluate(threads=2, env=env, assurance="off"))
    assert (lowered["level"], lowered["threads"]) == ("tolerance", 1)


def test_the_variables_that_matter_are_recorded(evaluate):
    env = {
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_CBWR": "COMPATIBLE",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "PYTORCH_ENABLE_MPS_FALLBACK": "1",
    }
    result = evaluate(env=env)
    assert determinism(result)["env"].items() >= env.items()
    assert result.report["lockstep"]["platform"]["cpu_instruction_set"] in ("DEFAULT", "NO AVX")


def test_the_platform_is_recorded(evaluate, device):
    platform = evaluate(device=device).report["lockstep"]["platform"]
    assert platform["libtorch"] == torch.__version__.split("+")[0]
    assert all(platform[key] not in ("", "unknown") for key in ("cpu", "os", "libc", "compiler", "blas"))
    if device == "cuda":
        assert (platform["gpu"], platform["cuda"]) == (torch.cuda.get_device_name(), torch.version.cuda)
        assert all(platform[key][0].isdigit() for key in ("driver", "cublas", "cudnn"))


@pytest.mark.parametrize("absent", ["cuda:99", "cuda", "mps"])
def test_an_absent_device_is_an_error(evaluate, absent):
    if absent == "mps" and torch.backends.mps.is_available():
        absent = "cuda"
    result = evaluate(device=absent, env={"CUDA_VISIBLE_DEVICES": "-1"}, status=3)
    assert f"The device {absent} is not available" in result.stderr
    assert not result.path.exists()


def test_each_layer_of_each_model_has_its_own_scale(evaluate, tiny_model, device, tmp_path):
    scales = {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True}
    folder = edited_copy(tiny_model, tmp_path / "scaled", config=scales)
    result = evaluate(subject=folder, device=device)
    assert np.abs(result.losses - reference_losses(folder, result.tokens)).max() < 1e-4


class Noisy(torch.nn.Module):
    def forward(self, ids):
        return torch.rand(ids.size(0), ids.size(1), 256)


def test_the_journal_drops_losses_that_do_not_repeat_and_goes_on(job, tiny_model, tmp_path):
    noisy = save_script(Noisy(), tmp_path / "noisy.pt")
    mixed = job(baseline=noisy, tokenizer=tiny_model, assurance="off", preview_n=50, final_n=50)
    assert "The journal is emptied" in mixed.fill_disk(30_000).stderr  # The report does not fit.
    journal = mixed.journals[0].read_bytes()
    assert (journal.count(b"baseline\n"), journal.count(b"subject\n")) == (0, 100)


def test_a_model_that_does_not_repeat_fails_the_proof(evaluate, lockstep, tiny_model, tmp_path):
    noisy = save_script(Noisy(), tmp_path / "noisy.pt")
    strict = evaluate(noisy, tokenizer=tiny_model, status=3)
    assert "repeat_baseline" in strict.stderr and not strict.path.exists()

    first, second = (evaluate(noisy, tokenizer=tiny_model, assurance="off") for _ in range(2))
    assert determinism(first)["level"] == "off"
    assert first.digests == second.digests  # The generator is seeded.
    assert lockstep("drift", first.folder, second.folder).returncode == 2
