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

Result = TypeVar("Result")

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_CPU_TOKEN_BUDGET = 2048
_GPU_TOKEN_BUDGET = 16384
_SMALLEST_BUDGET = 64  # a pass this small holds one window
_CPU_PASS_COST = 64
_ZEN_5 = 26  # its CPU family; Zen 4 runs AVX-512 at half width, and gains nothing
_KERNELS_KEPT = 64  # enough for the shapes of one pass, forwards and backwards


@dataclass
class Hardware:
    """The device that a model runs on, and how we use it."""

    accelerator: Accelerator
    precision: str
    token_budget: int  # the most tokens in one forward pass
    pass_cost: int  # the fixed cost of a forward pass, counted in tokens
    avoids_mkl: bool = False
    workers: int = 0  # processes that prepare inputs. Without a GPU the model needs the cores, and a thread does it

    @classmethod
    def detect(cls, recipe: Recipe) -> "Hardware":
        """Look at this machine. The recipe's `precision` and `token_budget` stand where it gives them."""
        _suit_varying_shapes()
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # `repeatable` needs it before the first product
        accelerator = start_accelerator()
        device = accelerator.device
        precision = native_precision(device) if recipe.precision == "auto" else recipe.precision
        if device.type == "cpu":
            if warning := unused_gpu():
                say(warning)
            token_budget = recipe.token_budget or _CPU_TOKEN_BUDGET
            return cls(accelerator, precision, token_budget, _CPU_PASS_COST, avoids_mkl=is_mkl_slow())
        if _is_nvidia(device):
            require_kernels(device)
        token_budget = recipe.token_budget or _GPU_TOKEN_BUDGET
        workers = spare_workers(process_count()) if device.type == "cuda" else 0
        return cls(accelerator, precision, token_budget, gpu_pass_cost(device), workers=workers)

    @property
    def device(self) -> torch.device:
        """The device of this process."""
        return self.accelerator.device

    @property
    def has_flash_attention(self) -> bool:
        """Whether the device has the attention kernel that packed steps need."""
        return _is_nvidia(self.device) and torch.cuda.get_device_capability(self.device)[0] >= 8

    @property
    def uses_mkl(self) -> bool:
        """Whether Intel's MKL computes the linear layers."""
        is_plain_cpu = self.device.type == "cpu" and self.precision == "fp32" and not self.avoids_mkl
        return is_plain_cpu and torch.backends.mkl.is_available()

    def describe(self) -> str:
        """The device in words, such as "2 x NVIDIA L4"."""
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        elif self.device.type == "cpu":
            threads = torch.get_num_threads()
            unit = "thread" if threads == 1 else "threads"
            name = f"{_cpu_info('model name') or platform.machine()}, {threads} {unit}"
        else:
            name = self.device.type
        processes = self.accelerator.num_processes
        return name if processes == 1 else f"{processes} x {name}"

    def autocast(self, cache_enabled: bool = True) -> torch.autocast:
        """Meanwhile compute in our precision. This is for passes that accelerate has not prepared."""
        if self.precision == "fp32":
            return torch.autocast(self.device.type, enabled=False, cache_enabled=cache_enabled)
        return torch.autocast(self.device.type, DTYPES[self.precision], cache_enabled=cache_enabled)

    def kernels(self) -> AbstractContextManager[object]:
        """Meanwhile use faster kernels than torch's default ones, if this CPU has any."""
        return FastLinear() if self.avoids_mkl and self.precision == "fp32" else nullcontext()

    def wait(self) -> None:
        """Return once a GPU has done all the work that is queued on it."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """Meanwhile a GPU adds up gradients in a fixed order, and not in whichever its threads finish."""
        if self.device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
            yield
            return
        options: Any = torch.utils.deterministic
        filled_before = options.fill_uninitialized_memory
        options.fill_uninitialized_memory = False  # that takes time, and is only an aid to debugging
        torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(False)
            options.fill_uninitialized_memory = filled_before

    def within_memory(self, work: Callable[[], Result]) -> Result:
        """Repeat `work` with half the token budget for as long as the device runs out of memory."""
        while True:
            try:
                return work()
            except RuntimeError as error:
                # Apple's MPS has no class of error for it.
                if not isinstance(error, torch.OutOfMemoryError) and "MPS backend out of memory" not in str(error):
                    raise
                if self.token_budget <= _SMALLEST_BUDGET:
                    break
            # Memory is freed outside the handler, whose traceback keeps the failed tensors alive.
            self.token_budget //= 2
            backend = torch.mps if self.device.type == "mps" else torch.cuda
            backend.empty_cache()
            say(f"Out of memory; continuing with token_budget={self.token_budget}")
        raise PerturbQAError(
            f"Out of memory on {self.describe()} with one window at a time; "
            "lower max_length or trainable_layers, or choose a smaller model"
        )


@contextmanager
def separate_state() -> Iterator[None]:
    """An accelerator that is made meanwhile keeps its settings to itself.

    accelerate would fix one precision for the whole process. But a notebook may change ours, or use accelerate too.
    """
    with patch.object(AcceleratorState, "_shared_state", {}), patch.object(GradientState, "_shared_state", {}):
        yield


def new_accelerator(precision: str = "fp32", **options: Any) -> Accelerator:
    """Make an accelerator that computes in this precision. The `options` are those of `Accelerator`."""
    # Several processes without a GPU must be told so, or each would train alone.
    on_cpu = process_count() > 1 and not torch.cuda.is_available()
    accelerator = Accelerator(mixed_precision="no" if precision == "fp32" else precision, cpu=on_cpu, **options)
    if precision == "fp16" and accelerator.device.type == "cpu":  # accelerate would compute in fp32, and not say so
        accelerator.native_amp = True
        accelerator.scaler = torch.amp.GradScaler("cpu")
    return accelerator


def start_accelerator() -> Accelerator:
    """Make an accelerator that only knows the device and the processes. Training makes another, in its precision."""
    with separate_state():
        return new_accelerator()


def native_precision(device: torch.device) -> str:
    """The fastest precision that the device does not have to emulate."""
    if device.type == "cuda":
        # A T4 claims bf16 but emulates it, slowly.
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    if device.type == "cpu" and {"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()):
        return "bf16"
    return "fp32"


def gpu_pass_cost(device: torch.device) -> int:
    """The fixed cost of a pass, in tokens. An H100 reads thousands while Python launches the kernels of one."""
    return 4096 if device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 9 else 1024


def is_mkl_slow() -> bool:
    """Whether oneDNN beats MKL here. It goes by the CPU and not by timing, so a machine always rounds the same way."""
    is_wide_amd = _cpu_info("vendor_id") == "AuthenticAMD" and "avx512f" in _cpu_info("flags").split()
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return has_both and is_wide_amd and int(_cpu_info("cpu family")) >= _ZEN_5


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
    """Refuse a GPU that this torch has no code for. torch would call it available, and fail at the first product."""
    major, minor = torch.cuda.get_device_capability(device)
    capability = 10 * major + minor
    listed = re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))
    targets = [(kind, int(number)) for kind, number in listed]
    if not targets:
        return
    for kind, target in targets:
        # Compiled code (sm) runs within its major version. The driver compiles the other kind for any later GPU.
        if target <= capability and (kind == "compute" or target // 10 == major):
            return
    is_gpu_too_old = capability < max(target for _, target in targets)
    suitable = "CUDA 12.6 (cu126)" if is_gpu_too_old else "a later CUDA"
    raise PerturbQAError(
        f"This torch, built for CUDA {torch.version.cuda}, cannot run on the {torch.cuda.get_device_name(device)} "
        f"(compute capability {major}.{minor}); install its build for {suitable} (with make, set TORCH_INDEX)"
    )


def _is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and bool(torch.version.cuda)  # AMD's GPUs go by "cuda" too


def _suit_varying_shapes() -> None:
    """Our shapes seldom recur, and some of torch's kernels are compiled anew for each."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):  # a CPU would keep 1,024
        os.environ.setdefault(variable, str(_KERNELS_KEPT))
    torch.backends.cuda.enable_cudnn_sdp(False)  # a GPU has other attention kernels, which take any shape


def _cpu_info(field: str) -> str:
    """A field of /proc/cpuinfo. Only Linux has that file, so elsewhere this is empty, and CPUs compute in fp32."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), "")
