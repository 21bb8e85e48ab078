"""A checkpoint that is fit to share: others can read it, a card says how it was made, and it names no folder."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from perturbqa.config import RECIPE
from perturbqa.errors import PerturbQAError
from perturbqa.files import by_its_name, digest, write_bytes
from perturbqa.model.loading import quietly
from perturbqa.privacy import public, without_folder
from perturbqa.progress import say

_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(:.+)?")
_SIGNATURE = "\n<!-- perturbqa "
_IN_CARD = ("examples", "lambdas", "penalty", "entropy_share", "seed", *RECIPE)


def save_model(model: Any, tokenizer: Any, folder: Path) -> None:
    if folder.is_file():  # transformers would only log it
        raise PerturbQAError(f"Cannot save a model in {folder}: it is a file, not a folder")
    with quietly():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    for file in folder.iterdir():
        if _WEIGHTS.fullmatch(file.name):
            follow_umask(file)


def follow_umask(file: Path) -> None:
    """safetensors writes files that only their owner can read."""
    umask = os.umask(0o077)
    os.umask(umask)
    with suppress(OSError):  # on Drive or a FAT disk, the mount sets every file's mode
        file.chmod(0o666 & ~umask)


def write_card(folder: Path, base_model: str, data: str, trainings: Sequence[Mapping[str, Any]]) -> None:
    path = folder / "README.md"
    if path.exists() and not trainings and folder.resolve() == Path(base_model).resolve():
        return  # saved back as it was loaded, so its card knows more than we do
    if path.exists() and not _is_our_card(path):
        say(f"{path} is not a card as we wrote it, so it stays, and no model card is written")
        return
    header = {"library_name": "transformers", "pipeline_tag": "question-answering"}
    if _HUB_NAME.fullmatch(without_folder(base_model)):  # the hub refuses a card with any other
        header["base_model"] = base_model
    facts = public({"base_model": base_model or "not named", "data": str(data) or "not named"})
    facts["training"] = [{name: own[name] for name in _IN_CARD} for own in trainings]
    text = (
        f"---\n{yaml.safe_dump(header)}---\n\n# An extractive QA model\n\n"
        "Saved by perturbqa, which trains a model to be unsure on perturbed inputs. Its loss is the cross-entropy of "
        "the answer, less each lambda times the entropy under that perturbation.\n\n"
        f"```yaml\n{yaml.safe_dump(facts, sort_keys=False, allow_unicode=True)}```\n"
    )
    write_bytes(path, _signed(text).encode(), by_its_name)


def _signed(text: str) -> str:
    return f"{text}{_SIGNATURE}{digest(text)} -->\n"


def _is_our_card(path: Path) -> bool:
    """One that the user has edited is theirs."""
    card = path.read_text("utf-8", errors="replace")
    return card == _signed(card.rpartition(_SIGNATURE)[0])
