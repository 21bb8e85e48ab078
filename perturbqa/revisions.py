"""Which weights a model's name stands for, found without loading them or torch."""

import json
from pathlib import Path

from perturbqa.errors import PerturbQAError, first_line, refusing
from perturbqa.files import digest, file_sha256
from perturbqa.model.kinds import has_writing_head, refuse_adapter

_MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".txt", ".model")
_CHAT_TEMPLATE_SUFFIX = ".jinja"


def revision_of(model: str, revision: str | None = None) -> str:
    """Return a hub model's commit, or a digest of those files of a folder that shape the model's answers.

    `revision` is a commit, a tag or a branch on the hub. Without it, the latest commit is meant.
    """
    refuse_adapter(model, revision)
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return _config_file(model, revision).parent.name  # the hub's cache names a folder after its commit
    suffixes = (*_MODEL_SUFFIXES, _CHAT_TEMPLATE_SUFFIX) if is_writer(model) else _MODEL_SUFFIXES
    return digest({file.name: file_sha256(file) for file in folder.iterdir() if file.suffix in suffixes})


def is_writer(model: str, revision: str | None = None) -> bool:
    """Whether the model's config.json names an encoder-decoder or causal model that writes text."""
    path = _config_file(model, revision)
    with refusing(f"Cannot load the model {model}: config.json", OSError, ValueError, AttributeError):
        return has_writing_head(json.loads(path.read_bytes()).get("architectures"))


def _config_file(model: str, revision: str | None) -> Path:
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise PerturbQAError(f"{model}: this folder has no config.json, so it is not a Hugging Face checkpoint")
        return folder / "config.json"
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(model, "config.json", revision=revision))
    except Exception as error:  # the hub client passes on its HTTP library's errors too
        wanted = f"{model} at revision {revision}" if revision else model
        message = f"Cannot get the model {wanted}: it is not a folder, and the hub says: {first_line(error)}"
        if isinstance(error, LocalEntryNotFoundError):
            message += " (for a machine with no network, see `perturbqa fetch`)"
        raise PerturbQAError(message) from error
