"""Apple silicon, and an NVIDIA GPU that torch cannot use. Neither is at hand, so these are mocks."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from perturbqa import PerturbQAError, load_config
from perturbqa.model.hardware import Hardware, native_precision, unused_gpu

MPS_IS_FULL = "MPS backend out of memory (MPS allocated: 8.93 GiB, other allocations: 0.1 GiB, max allowed: 9.07 GiB)."


def on(device, hardware):
    return replace(hardware, accelerator=SimpleNamespace(device=torch.device(device), num_processes=1))


@pytest.mark.parametrize("kind", ["distilbert", "roberta"])
@pytest.mark.parametrize(("device", "is_fused"), [("mps", False), ("cuda", True)])
def test_training_on_mps_never_asks_for_fused_attention_with_dropout(load_reader, monkeypatch, kind, device, is_fused):
    reader, rates = load_reader(kind, dropout=True, trainable_layers=1), []
    inputs, fused = reader.smallest_batch().inputs, torch.nn.functional.scaled_dot_product_attention

    def spy(*tensors, dropout_p=0.0, **options):
        rates.append(dropout_p)
        return fused(*tensors, dropout_p=dropout_p, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    reader.hardware = on(device, reader.hardware)
    reader.freeze_lower_layers()
    reader.model.train()
    with reader.training_attention():
        reader.forward(inputs)
    assert rates == [0.1, 0.1] * is_fused
    reader.model.eval()
    reader.forward(inputs)
    assert rates[-2:] == [0, 0], "prediction gets the fused kernel back"


def test_mps_computes_in_fp32():
    assert native_precision(torch.device("mps")) == "fp32"


def test_mps_out_of_memory_halves_the_budget_and_other_errors_pass(monkeypatch):
    hardware, emptied = on("mps", Hardware.detect(load_config("paper", token_budget=4096))), []
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: emptied.append(hardware.token_budget))

    def work(message=MPS_IS_FULL):
        if hardware.token_budget > 1024 or message != MPS_IS_FULL:
            raise RuntimeError(message)
        return "done"

    assert (hardware.within_memory(work), emptied) == ("done", [2048, 1024])
    with pytest.raises(RuntimeError, match="shapes differ"):
        hardware.within_memory(lambda: work("shapes differ"))


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Puts a stand-in for the driver's tool on an otherwise empty path."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def install(reply, status=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{reply}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


@pytest.mark.parametrize(("cuda", "build"), [("13.0", "built for CUDA 13.0"), (None, "built without CUDA")])
def test_an_unused_gpu_is_named_with_its_driver(nvidia_smi, monkeypatch, capsys, cuda, build):
    nvidia_smi("Tesla T4, 550.54.15\\nTesla T4, 550.54.15\\n")
    monkeypatch.setattr(torch.version, "cuda", cuda)
    Hardware.detect(load_config("paper"))
    (warning,) = capsys.readouterr().err.splitlines()
    assert "on the CPU, although there is a GPU (Tesla T4, driver 550.54.15)" in warning
    assert build in warning and "TORCH_INDEX" in warning


def test_no_warning_without_a_gpu_or_when_it_is_hidden(nvidia_smi, monkeypatch):
    assert unused_gpu() == ""
    nvidia_smi("No devices were found\\n", status=6)
    assert unused_gpu() == ""
    nvidia_smi("Tesla T4, 550.54.15\\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert unused_gpu() == ""


CUDA_13 = ("13.0", "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120")
CUDA_12 = ("12.6", "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90a")


@pytest.fixture
def detect_on(monkeypatch):
    def detect(capability, cuda, kernels):
        gpu = SimpleNamespace(device=torch.device("cuda"))
        monkeypatch.setattr("perturbqa.model.hardware.start_accelerator", lambda: gpu)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "get_arch_list", kernels.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "GPU")
        return Hardware.detect(load_config("paper", precision="fp32"))

    return detect


@pytest.mark.parametrize(
    ("capability", "build", "advice"),
    [((7, 0), CUDA_13, "CUDA 12.6"), ((6, 0), CUDA_13, "CUDA 12.6"), ((12, 0), CUDA_12, "a later CUDA")],
)
def test_a_gpu_that_torch_has_no_kernels_for_is_told_the_build_to_install(detect_on, capability, build, advice):
    with pytest.raises(PerturbQAError, match=f"built for CUDA {build[0]}, cannot run .* its build for {advice}"):
        detect_on(capability, *build)


@pytest.mark.parametrize(
    ("capability", "build"),
    [((7, 5), CUDA_13), ((8, 9), CUDA_13), ((13, 0), CUDA_13), ((7, 0), CUDA_12), ((9, 4), (None, "gfx942"))],
)
def test_any_other_gpu_is_used(detect_on, capability, build):
    assert detect_on(capability, *build).device.type == "cuda"


def test_no_kernel_from_the_hub_is_swapped_into_a_reader(load_reader, monkeypatch):
    """On a GPU, transformers would fetch one for the activation whenever the model changes its mode."""
    model, swaps = load_reader().model, []
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **__: swaps.append(None), raising=False)
    model.train()
    model.eval()
    assert not swaps
