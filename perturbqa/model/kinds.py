"""Recognize two kinds of saved model that a `Reader` cannot be: one that writes, and an adapter. It needs no torch."""

import re
from collections.abc import Iterable
from pathlib import Path

from perturbqa.errors import PerturbQAError

_ADAPTER_FILE = "adapter_config.json"
# XLNet, XLM and Flaubert are encoders, though their classes have such names.
_WRITING_HEAD = re.compile(r"(?!XLNet|XLMWith|Flaubert)\w+(ForCausalLM|ForConditionalGeneration|LMHeadModel)")


def has_writing_head(architectures: Iterable[str] | None) -> bool:
    """Whether a config's `architectures` name an encoder-decoder or causal model that writes text."""
    return any(map(_WRITING_HEAD.fullmatch, architectures or []))


def refuse_adapter(model: str | Path, revision: str | None) -> None:
    """Refuse an adapter. Where peft is not installed, transformers would run its base model without a word."""
    folder = Path(model).expanduser()
    is_adapter = (folder / _ADAPTER_FILE).is_file() if folder.is_dir() else _hub_has_adapter(str(model), revision)
    if is_adapter:
        raise unmerged_adapter(model, _ADAPTER_FILE)


def unmerged_adapter(model: str | Path, evidence: str) -> PerturbQAError:
    """The error for a model that holds an adapter. `evidence` is the file or the weight that shows it."""
    return PerturbQAError(
        f"{model} holds an adapter such as LoRA ({evidence}); merge it into its base model, as peft's "
        "merge_and_unload() does, and save the result with its tokenizer in a new folder"
    )


def _hub_has_adapter(model: str, revision: str | None) -> bool:
    from huggingface_hub import file_exists, try_to_load_from_cache

    try:
        return file_exists(model, _ADAPTER_FILE, revision=revision)
    except ValueError:  # it is no hub name, which loading will say
        return False
    except Exception:  # with the hub out of reach, the model comes from the cache too
        return isinstance(try_to_load_from_cache(model, _ADAPTER_FILE, revision=revision), str)
