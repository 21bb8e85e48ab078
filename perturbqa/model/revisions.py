"""Which weights a model's name stands for, found without loading them or torch."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from perturbqa.errors import PerturbQAError, first_line, refusing
from perturbqa.files import digest, file_sha256

_MODEL_FILES = (".safetensors", ".bin", ".json", ".txt", ".model")
_ADAPTER = "adapter_config.json"
_CHAT_TEMPLATE = ".jinja"
# The three that are left out are encoders.
_WRITING_HEAD = re.compile(r"(?!XLNet|XLMWith|Flaubert)\w+(ForCausalLM|ForConditionalGeneration|LMHeadModel)")


def revision_of(model: str, asked: str | None = None) -> str:
    """A hub model's commit, or a digest of those files of a folder that shape the model's answers."""
    refuse_adapter(model, asked)
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return _config_file(model, asked).parent.name
    suffixes = (*_MODEL_FILES, _CHAT_TEMPLATE) if is_writer(model) else _MODEL_FILES
    return digest({file.name: file_sha256(file) for file in folder.iterdir() if file.suffix in suffixes})


def is_writer(model: str, revision: str | None = None) -> bool:
    """Whether its config.json names an encoder-decoder or causal model that writes text."""
    path = _config_file(model, revision)
    with refusing(f"Cannot load the model {model}: config.json", OSError, ValueError, AttributeError):
        return has_writing_head(json.loads(path.read_bytes()).get("architectures"))


def has_writing_head(architectures: Iterable[str] | None) -> bool:
    return any(map(_WRITING_HEAD.fullmatch, architectures or []))


def _config_file(model: str, asked: str | None) -> Path:
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise PerturbQAError(f"{model}: this folder has no config.json, so it is not a Hugging Face checkpoint")
        return folder / "config.json"
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(model, "config.json", revision=asked))
    except Exception as error:  # the hub client passes on its HTTP library's errors too
        hint = " (for a machine with no network, see `perturbqa fetch`)" * isinstance(error, LocalEntryNotFoundError)
        which = f"{model} at revision {asked}" if asked else model
        raise PerturbQAError(
            f"Cannot get the model {which}: it is not a folder, and the hub says: {first_line(error)}{hint}"
        ) from error


def refuse_adapter(model: str | Path, revision: str | None) -> None:
    """transformers would apply it only where peft is installed, and elsewhere run its base model in silence."""
    folder = Path(model).expanduser()
    if (folder / _ADAPTER).is_file() if folder.is_dir() else _hub_has_adapter(str(model), revision):
        raise unmerged(model, _ADAPTER)


def unmerged(model: str | Path, sign: str) -> PerturbQAError:
    return PerturbQAError(
        f"{model} holds an adapter such as LoRA ({sign}); merge it into its base model, as peft's "
        "merge_and_unload() does, and save the result with its tokenizer in a new folder"
    )


def _hub_has_adapter(model: str, revision: str | None) -> bool:
    from huggingface_hub import file_exists, try_to_load_from_cache

    try:
        return file_exists(model, _ADAPTER, revision=revision)
    except ValueError:  # no hub name, which loading will say
        return False
    except Exception:  # with the hub out of reach, the model comes from the cache too
        return isinstance(try_to_load_from_cache(model, _ADAPTER, revision=revision), str)
