"""Load a model that writes, and say what to do if it does not fit in memory."""

from pathlib import Path
from typing import TYPE_CHECKING

import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from perturbqa.errors import PerturbQAError
from perturbqa.model.loading import load_architecture, load_weights

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def load_writing_model(
    name: str | Path, revision: str | None, dtype: torch.dtype | str = "auto", device: torch.device | None = None
) -> "PreTrainedModel":
    """Load an encoder-decoder or causal model straight to the `device`, since the host may have too little memory."""
    has_encoder = load_architecture(name, revision).is_encoder_decoder
    auto_class = AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM
    placement = {"device_map": {"": device}} if device and device.type != "cpu" else {}
    try:
        model, missing = load_weights(auto_class, name, revision, dtype, **placement)
    except PerturbQAError as error:
        if is_out_of_memory(error.__cause__):
            raise PerturbQAError(f"{name} does not fit in memory; {memory_advice(dtype)}") from error.__cause__
        raise
    if missing:
        raise PerturbQAError(f"{name}: the checkpoint lacks weights that write, such as {missing[0]}")
    return model


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether the error tells of too little memory. Only CUDA has a class for that; other devices say it in words."""
    says_so = any(words in str(error) for words in ("out of memory", "allocate memory"))
    return says_so or isinstance(error, torch.OutOfMemoryError | MemoryError)


def memory_advice(dtype: torch.dtype | str) -> str:
    """Say what to do about a model in this dtype that does not fit in memory."""
    if dtype == torch.float32:
        return "set precision=bf16 or precision=fp16, which halves its weights, or choose a smaller model"
    return "no precision takes less, so choose a smaller model"
