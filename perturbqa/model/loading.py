"""Models and tokenizers from the hub or a folder. What we cannot run is refused in one line."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from perturbqa.errors import PerturbQAError, first_line
from perturbqa.model.revisions import has_writing_head, refuse_adapter, unmerged


def writes(name: str | Path, revision: str | None = None) -> bool:
    """Whether the checkpoint was saved as an encoder-decoder or causal model that writes text."""
    refuse_adapter(name, revision)  # here, since this is asked of a model first
    return has_writing_head(load_architecture(name, revision).architectures)


def load_tokenizer(name: str | Path, revision: str | None = None) -> Any:
    refuse_adapter(name, revision)
    with _loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise PerturbQAError(f"{name} has no fast tokenizer, which character offsets need")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise PerturbQAError(f"{name}: its tokenizer is missing{_offline_hint(name)}")
    return tokenizer


def load_model(name: str | Path, revision: str | None, new_head_seed: int | None) -> Any:
    torch.manual_seed(new_head_seed or 0)
    # Two labels, start and end, whatever a classifier or a ranker had.
    model, missing = _load(transformers.AutoModelForQuestionAnswering, name, revision, num_labels=2)
    if lost := [key for key in missing if key.startswith(f"{model.base_model_prefix}.") and "pooler" not in key]:
        raise PerturbQAError(f"{name}: the checkpoint lacks weights of its encoder, such as {lost[0]}")
    saved_as = ", ".join(model.config.architectures or [])
    # ModernBERT calls every task's head `classifier`, so that of any task with two labels fills the QA head.
    if hasattr(model, "classifier") and "classifier.weight" not in missing and "QuestionAnswering" not in saved_as:
        model.classifier.reset_parameters()
        missing.append("classifier.weight")
    if missing and new_head_seed is None:
        which = f"{name}, a {saved_as}," if saved_as else name
        raise PerturbQAError(f"{which} has no trained QA head, so it cannot be evaluated as it is; train it first")
    return model


def load_writing_model(
    name: str | Path, revision: str | None, dtype: torch.dtype | str = "auto", device: torch.device | None = None
) -> Any:
    """Its weights go straight to the `device`, since the host may have less memory than they take."""
    has_encoder = load_architecture(name, revision).is_encoder_decoder
    task = AutoModelForSeq2SeqLM if has_encoder else AutoModelForCausalLM
    placed = {"device_map": {"": device}} if device and device.type != "cpu" else {}
    try:
        model, missing = _load(task, name, revision, dtype, **placed)
    except PerturbQAError as error:
        if is_out_of_memory(error.__cause__):
            raise PerturbQAError(f"{name} does not fit in memory; {less_memory(dtype)}") from error.__cause__
        raise
    if missing:
        raise PerturbQAError(f"{name}: the checkpoint lacks weights that write, such as {missing[0]}")
    return model


def load_masked_model(name: str | Path, revision: str | None) -> Any:
    model, missing = _load(transformers.AutoModelForMaskedLM, name, revision)
    if missing:
        raise PerturbQAError(f"{name} cannot be the mlm_model: it lacks weights that guess words, such as {missing[0]}")
    return model


def is_out_of_memory(error: BaseException | None) -> bool:
    """Only CUDA raises a class of its own."""
    says_so = any(words in str(error) for words in ("out of memory", "allocate memory"))
    return says_so or isinstance(error, torch.OutOfMemoryError | MemoryError)


def less_memory(dtype: torch.dtype | str) -> str:
    """Advice for a model that writes and does not fit."""
    if dtype == torch.float32:
        return "set precision=bf16 or precision=fp16, which halves its weights, or choose a smaller model"
    return "no precision takes less, so choose a smaller model"


def load_architecture(name: str | Path, revision: str | None) -> transformers.PreTrainedConfig:
    with _loading(name):
        return AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)


def _load(
    task: Any, name: str | Path, revision: str | None, dtype: torch.dtype | str = torch.float32, **options: Any
) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its checkpoint lacks, or holds in another shape."""
    # For a hub model with only .bin weights, transformers would have a bot open a pull request on its repository.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "true")
    with _loading(name):
        model, report = task.from_pretrained(
            name,
            revision=revision,
            return_dict=True,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    _collect_once()
    # On a GPU, later releases of transformers would download kernels and swap them in. We run no code from the hub.
    if getattr(model, "use_kernels", False):
        model.use_kernels = False
    if adapted := [key for key in report["unexpected_keys"] if "lora_" in key]:
        raise unmerged(name, min(adapted))
    return model, sorted([*report["missing_keys"], *(key for key, _, _ in report["mismatched_keys"])])


@cache
def _collect_once() -> None:
    """The first load imports a part of torch that leaves our frames in a cycle, where they would keep the model."""
    gc.collect()


@contextmanager
def quietly() -> Iterator[None]:
    """transformers reports a new QA head as a problem; `load_model` checks for the real ones."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    try:
        with quietly():
            yield
    except Exception as error:  # the hub, the file formats and each architecture raise their own kinds
        if "trust_remote_code" in str(error):
            raise PerturbQAError(f"{name} needs code of its own, which perturbqa never runs") from error
        raise PerturbQAError(f"Cannot load the model {name}: {first_line(error)}{_offline_hint(name)}") from error


def _offline_hint(name: str | Path) -> str:
    is_offline = huggingface_hub.constants.HF_HUB_OFFLINE and not Path(name).is_dir()
    return " (HF_HUB_OFFLINE is set: run `perturbqa fetch` first, where there is a network)" if is_offline else ""
