import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from perturbqa.model import hardware
from perturbqa.model.batching import Padding, Row, micro_batches
from perturbqa.model.cpu_kernels import FastDropout, FastLinear
from perturbqa.model.windows import Window


@pytest.mark.parametrize(
    ("capability", "widths"), [((7, 5), [[300] * 16, [150] * 16]), ((9, 0), [[300] * 16 + [150] * 16])]
)
def test_an_h100_takes_in_one_pass_what_a_t4_takes_in_two(monkeypatch, capability, widths):
    """One pass costs 16 x 150 tokens of padding."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    rows = [SimpleNamespace(width=width) for width in [300] * 16 + [150] * 16]
    groups = micro_batches(rows, 16384, hardware.gpu_pass_cost(torch.device("cuda")))
    assert [[row.width for row in group] for group in groups] == widths


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), "fp16"), ((8, 0), "bf16"), ((9, 0), "bf16")])
def test_a_t4_gets_fp16_although_it_claims_bf16(monkeypatch, capability, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert hardware.native_precision(torch.device("cuda")) == expected


@pytest.mark.parametrize(("flags", "expected"), [("avx2 f16c", "fp32"), ("avx512f avx512_bf16", "bf16"), ("", "fp32")])
def test_a_cpu_gets_bf16_only_natively(monkeypatch, flags, expected):
    monkeypatch.setattr(hardware, "_cpu_info", lambda _: flags)
    assert hardware.native_precision(torch.device("cpu")) == expected


def test_no_module_of_ours_calls_cuda_on_import():
    code = """
import importlib, pkgutil, sys, torch, perturbqa
callers = set()
def watch(function):
    def watched(*arguments, **keywords):
        callers.add(sys._getframe(1).f_globals["__name__"])
        return function(*arguments, **keywords)
    return watched
for name in ("is_available", "device_count", "get_device_capability", "is_bf16_supported", "current_device"):
    setattr(torch.cuda, name, watch(getattr(torch.cuda, name)))
for module in pkgutil.walk_packages(perturbqa.__path__, "perturbqa."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print([name for name in callers if name.startswith("perturbqa")], torch.cuda.is_initialized())
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[] False\n"


def test_fast_dropout_has_torchs_rate_scale_and_gradient():
    x, layer = torch.ones(1000, 1001, requires_grad=True), torch.nn.Dropout(0.1)
    with FastDropout(0):
        first, second = layer(x), layer(x)
        assert layer.eval()(x).equal(x)
    with FastDropout(0):
        assert layer.train()(x).equal(first) and not first.equal(second)
    assert (first == 0).float().mean().item() == pytest.approx(0.1, abs=0.001)
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9], abs=1e-4)
    assert torch.autograd.grad(first.sum(), x)[0].equal(first)


@pytest.mark.parametrize(
    ("vendor", "family", "flags", "expected"),
    [
        ("AuthenticAMD", "26", "avx2 avx512f", True),
        ("AuthenticAMD", "26", "avx2", False),
        ("AuthenticAMD", "25", "avx2 avx512f", False),
        ("GenuineIntel", "6", "avx2 avx512f", False),
        ("", "", "", False),
    ],
)
def test_only_zen_5_avoids_mkl(monkeypatch, vendor, family, flags, expected):
    monkeypatch.setattr(hardware, "_cpu_info", {"vendor_id": vendor, "cpu family": family, "flags": flags}.get)
    for backend in (torch.backends.mkl, torch.backends.mkldnn):
        monkeypatch.setattr(backend, "is_available", lambda: True)
    assert hardware.is_mkl_slow() == expected


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
@pytest.mark.parametrize("bias", [True, False])
def test_fast_linear_has_the_values_and_gradients_of_fp64(bias):
    torch.manual_seed(0)
    layer, x, upstream = torch.nn.Linear(96, 40, bias), torch.randn(7, 3, 96), torch.randn(3, 7, 40)

    def results(dtype):
        given = x.to(dtype).transpose(0, 1).requires_grad_()
        output = layer.to(dtype)(given)
        return [output, *torch.autograd.grad(output, [given, *layer.parameters()], upstream.to(dtype))]

    with FastLinear():
        fast = results(torch.float32)
    assert "ToDense" in fast[0].grad_fn.name()
    for ours, exact in zip(fast, results(torch.float64), strict=True):
        torch.testing.assert_close(ours.double(), exact, atol=1e-5, rtol=0)  # bf16 would be off by 1e-2


def test_stand_ins_cover_each_stratum_of_the_padding():
    padding = Padding(0, 20, 3, True, True)
    assert padding.choose(10) == [(11, 3), (14, 3), (17, 4)]
    assert (padding.choose(18), padding.choose(20)) == ([(18, 1), (19, 1)], [])


def test_micro_batches_respect_the_budget_and_avoid_padding():
    rows = [Row(Window([0] * width, [], 0, None, (0, 0)), []) for width in (10, 100, 11, 99, 98, 300)]
    groups = [[row.width for row in group] for group in micro_batches(rows, budget=299, pass_cost=5)]
    assert groups == [[300], [100], [99, 98], [11, 10]] or groups == [[300], [100, 99], [98], [11, 10]]


@pytest.mark.skipif(hardware.native_precision(torch.device("cpu")) != "bf16", reason="this CPU has no native bf16")
def test_memory_does_not_grow_with_the_number_of_shapes():
    code = """
import pathlib, torch
from perturbqa import load_config
from perturbqa.model.hardware import Hardware
Hardware.detect(load_config("paper"))
def pages_after(lengths):
    for length in lengths:
        torch.ones(length, 64).bfloat16() @ torch.ones(64, 64).bfloat16()
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1])
before = pages_after(range(100, 200))
print(pages_after(range(200, 900)) - before)
"""
    unset = {name: value for name, value in os.environ.items() if not name.endswith("CACHE_CAPACITY")}
    pages = int(subprocess.check_output([sys.executable, "-c", code], env=unset))
    assert pages * os.sysconf("SC_PAGE_SIZE") < 30e6
