"""Save a model that is fit to share: others can read it, a card says how it was made, and it names no folder."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from perturbqa.errors import PerturbQAError
from perturbqa.files import by_its_name, digest, write_bytes
from perturbqa.model.loading import quietly
from perturbqa.model.recipe import Recipe
from perturbqa.model.terms import Penalty, penalty_name
from perturbqa.privacy import public, without_folder
from perturbqa.progress import say

_WEIGHTS_FILE = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(:.+)?")
_SIGNATURE = "\n<!-- perturbqa "
_NO_EFFECT_ON_WEIGHTS = ("max_answer_length", "token_budget")


def save_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    """Write the weights and the tokenizer as transformers does."""
    if folder.is_file():  # transformers would only log it
        raise PerturbQAError(f"Cannot save a model in {folder}: it is a file, not a folder")
    with quietly():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    for file in folder.iterdir():
        if _WEIGHTS_FILE.fullmatch(file.name):
            follow_umask(file)


def follow_umask(file: Path) -> None:
    """Give a file the usual permissions. safetensors writes files that only their owner can read."""
    umask = os.umask(0o077)  # the only way to read it is to set it
    os.umask(umask)
    with suppress(OSError):  # on Drive or a FAT disk, the mount sets every file's mode
        file.chmod(0o666 & ~umask)


def describe_training(
    recipe: Recipe, example_count: int, lambdas: Mapping[str, float], penalty: Penalty | None, seed: int
) -> dict[str, object]:
    """What the model card says about one training."""
    settings = recipe.select(*(name for name in Recipe.model_fields if name not in _NO_EFFECT_ON_WEIGHTS))
    return {
        "examples": example_count,
        "lambdas": dict(lambdas),
        "penalty": penalty_name(penalty),
        "seed": seed,
        **settings,
    }


def write_card(folder: Path, base_model: str, data: str, trainings: Sequence[Mapping[str, object]]) -> None:
    """Write the model card, README.md, unless the folder has one that tells more or that the user wrote."""
    path = folder / "README.md"
    is_saved_as_loaded = not trainings and folder.resolve() == Path(base_model).resolve()
    if path.exists() and is_saved_as_loaded:
        return  # its card knows of earlier trainings, and we do not
    if path.exists() and not _is_our_card(path):
        say(f"{path} is not a card as we wrote it, so it stays, and no model card is written")
        return
    header = {"library_name": "transformers", "pipeline_tag": "question-answering"}
    if _HUB_NAME.fullmatch(without_folder(base_model)):  # the hub refuses a card with any other kind of name
        header["base_model"] = base_model
    facts = public({"base_model": base_model or "not named", "data": str(data) or "not named"})
    facts["training"] = list(trainings)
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
    """Whether the card still matches its signature. One that the user has edited is theirs."""
    card = path.read_text("utf-8", errors="replace")
    text = card.rpartition(_SIGNATURE)[0]
    return card == _signed(text)
