"""Load models and tokenizers from the hub or a folder. What we cannot run is refused in one line."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import huggingface_hub
import torch
import transformers
from transformers import AutoConfig, AutoTokenizer

from perturbqa.errors import PerturbQAError, first_line
from perturbqa.model.kinds import has_writing_head, refuse_adapter, unmerged_adapter

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase


def writes(name: str | Path, revision: str | None = None) -> bool:
    """Whether the checkpoint was saved as an encoder-decoder or causal model that writes text."""
    refuse_adapter(name, revision)  # here, since this is the first thing that is asked about a model
    return has_writing_head(load_architecture(name, revision).architectures)


def load_architecture(name: str | Path, revision: str | None) -> "PreTrainedConfig":
    """Load a model's config.json, and none of its weights."""
    with _loading(name):
        return AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)


def load_tokenizer(name: str | Path, revision: str | None = None) -> "PreTrainedTokenizerBase":
    """Load a fast tokenizer, the kind that gives each token's characters."""
    refuse_adapter(name, revision)
    with _loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise PerturbQAError(f"{name} has no fast tokenizer, which character offsets need")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise PerturbQAError(f"{name}: its tokenizer is missing{_offline_hint(name)}")
    return tokenizer


def load_model(name: str | Path, revision: str | None, new_head_seed: int | None) -> "PreTrainedModel":
    """Load an encoder with a QA head. If it has no such head, it gets a random one, made with `new_head_seed`."""
    torch.manual_seed(new_head_seed or 0)
    # Two labels, start and end, however many a classifier or a ranker had.
    model, missing = load_weights(transformers.AutoModelForQuestionAnswering, name, revision, num_labels=2)
    for key in missing:
        if key.startswith(f"{model.base_model_prefix}.") and "pooler" not in key:
            raise PerturbQAError(f"{name}: the checkpoint lacks weights of its encoder, such as {key}")
    saved_as = ", ".join(model.config.architectures or [])
    # ModernBERT calls every task's head `classifier`, so the head of any task with two labels would pass for a QA head.
    classifier = getattr(model, "classifier", None)
    is_of_another_task = "classifier.weight" not in missing and "QuestionAnswering" not in saved_as
    if classifier is not None and is_of_another_task:
        classifier.reset_parameters()
        missing.append("classifier.weight")
    if missing and new_head_seed is None:
        subject = f"{name}, a {saved_as}," if saved_as else name
        raise PerturbQAError(f"{subject} has no trained QA head, so it cannot be evaluated as it is; train it first")
    return model


def load_weights(
    auto_class: Any, name: str | Path, revision: str | None, dtype: torch.dtype | str = torch.float32, **options: Any
) -> tuple["PreTrainedModel", list[str]]:
    """Load a model with one of transformers' `AutoModel` classes.

    Returns it with the names of the weights that its checkpoint lacks, or holds in another shape.
    """
    # For a hub model with only .bin weights, transformers would have a bot open a pull request on its repository.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "true")
    with _loading(name):
        model, report = auto_class.from_pretrained(
            name,
            revision=revision,
            return_dict=True,
            dtype=dtype,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    _collect_garbage_once()
    turn_off_hub_kernels(model)
    if adapter_weights := [key for key in report["unexpected_keys"] if "lora_" in key]:
        raise unmerged_adapter(name, min(adapter_weights))
    misshapen = [key for key, _, _ in report["mismatched_keys"]]
    return model, sorted([*report["missing_keys"], *misshapen])


def turn_off_hub_kernels(model: "PreTrainedModel") -> None:
    """Keep transformers from downloading kernels on a GPU, and swapping them in at each `train` or `eval`.

    We run no code from the hub, and those kernels may not compile, or may have no gradient.
    """
    if getattr(model, "use_kernels", False):
        model.use_kernels = False


@contextmanager
def quietly() -> Iterator[None]:
    """Silence transformers meanwhile. It reports a new QA head as a problem, and we check for the real ones."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@cache
def _collect_garbage_once() -> None:
    """The first load imports a part of torch that leaves our frames in a cycle, where they would keep the model."""
    gc.collect()


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    """Meanwhile transformers is quiet, and any error becomes one line that names the model."""
    try:
        with quietly():
            yield
    except Exception as error:  # the hub, the file formats and each architecture raise different kinds
        if "trust_remote_code" in str(error):
            raise PerturbQAError(f"{name} needs code of its own, which perturbqa never runs") from error
        raise PerturbQAError(f"Cannot load the model {name}: {first_line(error)}{_offline_hint(name)}") from error


def _offline_hint(name: str | Path) -> str:
    if huggingface_hub.constants.HF_HUB_OFFLINE and not Path(name).is_dir():
        return " (HF_HUB_OFFLINE is set: run `perturbqa fetch` first, where there is a network)"
    return ""
