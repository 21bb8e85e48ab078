"""What this machine does well: its device, its precision and the size of one forward pass."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState

from perturbqa.errors import PerturbQAError
from perturbqa.model.ahead import spare_workers
from perturbqa.model.cpu_kernels import FastLinear
from perturbqa.model.recipe import Recipe
from perturbqa.progress import process_count, say

T = TypeVar("T")

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_SMALLEST_BUDGET = 64  # by now a pass holds one window
_ZEN_5 = 26  # its CPU family; Zen 4 runs AVX-512 at half width, and gains nothing
_KERNELS_KEPT = 64  # enough for the shapes of one pass, forwards and backwards


@contextmanager
def separate_state() -> Iterator[None]:
    """What accelerate builds meanwhile keeps its settings to itself.

    It would fix one precision for the whole process. But a notebook may change ours, or run an accelerator of its own.
    """
    with patch.object(AcceleratorState, "_shared_state", {}), patch.object(GradientState, "_shared_state", {}):
        yield


def new_accelerator(precision: str = "fp32", **options: Any) -> Accelerator:
    # Several processes without a GPU must be told so, or each would train alone.
    on_cpu = process_count() > 1 and not torch.cuda.is_available()
    accelerator = Accelerator(mixed_precision="no" if precision == "fp32" else precision, cpu=on_cpu, **options)
    if precision == "fp16" and accelerator.device.type == "cpu":  # accelerate would compute in fp32, and not say so
        accelerator.native_amp, accelerator.scaler = True, torch.amp.GradScaler("cpu")
    return accelerator


def start_accelerator() -> Accelerator:
    """For the device and the processes. Training makes its own, in its precision."""
    with separate_state():
        return new_accelerator()


def native_precision(device: torch.device) -> str:
    if device.type == "cuda":
        # A T4 claims bf16 but emulates it, slowly.
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    if device.type == "cpu" and {"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()):
        return "bf16"
    return "fp32"


def gpu_pass_cost(device: torch.device) -> int:
    """An H100 reads thousands of tokens while Python launches the kernels of one pass."""
    return 4096 if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 9 else 1024


def is_mkl_slow() -> bool:
    """By the kind of CPU and not by timing, so that one machine always rounds the same way."""
    is_wide_amd = _cpu_info("vendor_id") == "AuthenticAMD" and "avx512f" in _cpu_info("flags").split()
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return has_both and is_wide_amd and int(_cpu_info("cpu family")) >= _ZEN_5


@dataclass
class Hardware:
    accelerator: Accelerator
    precision: str
    token_budget: int
    pass_cost: int  # the fixed cost of a forward pass, counted in tokens
    avoids_mkl: bool = False
    workers: int = 0  # processes that prepare inputs. Without a GPU the cores are the model's, and a thread does it

    @classmethod
    def detect(cls, config: Recipe) -> "Hardware":
        _suit_varying_shapes()
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # `repeatable` needs it before the first product
        accelerator = start_accelerator()
        precision = native_precision(accelerator.device) if config.precision == "auto" else config.precision
        is_cpu = accelerator.device.type == "cpu"
        if is_cpu and (warning := unused_gpu()):
            say(warning)
        if accelerator.device.type == "cuda" and torch.version.cuda:  # AMD's GPUs go by that name too
            require_kernels(accelerator.device)
        budget, pass_cost = (2048, 64) if is_cpu else (16384, gpu_pass_cost(accelerator.device))
        workers = spare_workers(process_count()) if accelerator.device.type == "cuda" else 0
        return cls(accelerator, precision, config.token_budget or budget, pass_cost, is_cpu and is_mkl_slow(), workers)

    @property
    def device(self) -> torch.device:
        return self.accelerator.device

    @property
    def has_flash_attention(self) -> bool:
        is_nvidia = self.device.type == "cuda" and torch.version.cuda is not None
        return is_nvidia and torch.cuda.get_device_capability(self.device)[0] >= 8

    @property
    def uses_mkl(self) -> bool:
        is_plain = self.device.type == "cpu" and self.precision == "fp32" and not self.avoids_mkl
        return is_plain and torch.backends.mkl.is_available()

    def describe(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        elif self.device.type == "cpu":
            threads = torch.get_num_threads()
            name = f"{_cpu_info('model name') or platform.machine()}, {threads} thread{'s' * (threads > 1)}"
        else:
            name = self.device.type
        processes = self.accelerator.num_processes
        return name if processes == 1 else f"{processes} x {name}"

    def autocast(self, cache_enabled: bool = True) -> torch.autocast:
        """Compute in our precision, in a pass that accelerate has not prepared."""
        mixed = self.precision != "fp32"
        return torch.autocast(self.device.type, DTYPES[self.precision] if mixed else None, mixed, cache_enabled)

    def wait(self) -> None:
        """Return once a GPU has done all the work that is queued on it."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def kernels(self) -> AbstractContextManager[Any]:
        return FastLinear() if self.avoids_mkl and self.precision == "fp32" else nullcontext()

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """A GPU's default kernels add up gradients in whatever order their threads finish. These keep one order."""
        if self.device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
            yield
            return
        options: Any = torch.utils.deterministic
        fills, options.fill_uninitialized_memory = options.fill_uninitialized_memory, False  # only an aid to debugging
        torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(False)
            options.fill_uninitialized_memory = fills

    def within_memory(self, work: Callable[[], T]) -> T:
        """Repeat `work` with half the token budget for as long as the device runs out of memory."""
        while True:
            try:
                return work()
            except RuntimeError as error:
                # Apple's MPS raises no class of its own.
                if not isinstance(error, torch.OutOfMemoryError) and "MPS backend out of memory" not in str(error):
                    raise
                if self.token_budget <= _SMALLEST_BUDGET:
                    break
            # Outside the handler, whose traceback would keep the failed tensors alive.
            self.token_budget //= 2
            (torch.mps if self.device.type == "mps" else torch.cuda).empty_cache()
            say(f"Out of memory; continuing with token_budget={self.token_budget}")
        raise PerturbQAError(
            f"Out of memory on {self.describe()} with one window at a time; "
            "lower max_length or trainable_layers, or choose a smaller model"
        )


def unused_gpu() -> str:
    """A warning if the machine has an NVIDIA GPU that torch cannot use, and that the user has not hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or torch.cuda.is_available():
        return ""
    if not (tool := shutil.which("nvidia-smi")):
        return ""
    query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    reply = subprocess.run(query, capture_output=True, text=True)
    if reply.returncode or not reply.stdout.strip():  # a cluster's nodes have the tool, with or without a GPU
        return ""
    name, _, driver = reply.stdout.splitlines()[0].rpartition(", ")
    build = f"was built for CUDA {torch.version.cuda}" if torch.version.cuda else "was built without CUDA"
    return (
        f"Warning: computing on the CPU, although there is a GPU ({name}, driver {driver}). This torch {build}; "
        "install a build that suits the driver (with make, set TORCH_INDEX)"
    )


def require_kernels(device: torch.device) -> None:
    """torch calls a GPU available though it has no code for it, and then fails at the first product."""
    major, minor = torch.cuda.get_device_capability(device)
    own = 10 * major + minor
    built = [(kind, int(number)) for kind, number in re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))]
    # Compiled code (sm) runs within its major version. The driver compiles the other kind for any later GPU.
    if built and not any(number <= own and (kind == "compute" or number // 10 == major) for kind, number in built):
        suitable = "CUDA 12.6 (cu126)" if own < max(number for _, number in built) else "a later CUDA"
        raise PerturbQAError(
            f"This torch, built for CUDA {torch.version.cuda}, cannot run on the {torch.cuda.get_device_name(device)} "
            f"(compute capability {major}.{minor}); install its build for {suitable} (with make, set TORCH_INDEX)"
        )


def _suit_varying_shapes() -> None:
    """Our shapes seldom recur, and some of torch's kernels are compiled anew for each."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):  # a CPU would keep 1,024
        os.environ.setdefault(variable, str(_KERNELS_KEPT))
    torch.backends.cuda.enable_cudnn_sdp(False)  # a GPU has other attention kernels, which take any shape


def _cpu_info(field: str) -> str:
    """Only Linux has this file. Elsewhere CPUs compute in fp32."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), "")
