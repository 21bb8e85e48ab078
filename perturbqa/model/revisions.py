"""Which weights a model's name stands for, found without loading them or torch."""

from pathlib import Path

from perturbqa.errors import PerturbQAError, first_line
from perturbqa.files import digest, file_sha256

_MODEL_FILES = (".safetensors", ".bin", ".json", ".txt", ".model")


def revision_of(model: str, asked: str | None = None) -> str:
    """A hub model's commit, or a digest of a folder's files."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise PerturbQAError(f"{model}: this folder has no config.json, so it is not a Hugging Face checkpoint")
        return digest({file.name: file_sha256(file) for file in folder.iterdir() if file.suffix in _MODEL_FILES})
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(model, "config.json", revision=asked)).parent.name
    except Exception as error:  # the hub client passes on its HTTP library's errors too
        hint = " (for a machine with no network, see `perturbqa fetch`)" * isinstance(error, LocalEntryNotFoundError)
        which = f"{model} at revision {asked}" if asked else model
        raise PerturbQAError(
            f"Cannot get the model {which}: it is not a folder, and the hub says: {first_line(error)}{hint}"
        ) from error
