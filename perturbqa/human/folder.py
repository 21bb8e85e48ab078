"""The export folder: what is handed out, and the answer key, which is not."""

from collections import Counter
from pathlib import Path

from pydantic import ValidationError

from perturbqa.data.example import Example
from perturbqa.data.json_values import json_values
from perturbqa.data.text_file import TextFile
from perturbqa.errors import PerturbQAError
from perturbqa.files import write_bytes
from perturbqa.human.pages import volunteer_page
from perturbqa.human.tasks import FORMAT_VERSION, Kit
from perturbqa.perturbations.export import squad_json
from perturbqa.perturbations.perturbed import Perturbed

KEY = "answer_key.json"
PAGE = "volunteer.html"
MODEL_INPUTS = "model_inputs.json"


def write_kit(kit: Kit, folder: Path) -> list[str]:
    """Write the files that the folder lacks, and return notes on the export. No file is ever replaced."""
    # The inputs go by task id, so that predictions for the unperturbed questions cannot be scored by mistake.
    model_inputs = (Example(task.id, task.question, task.context) for task in kit.tasks)
    contents = {
        KEY: kit.model_dump_json(indent=1).encode(),  # first: it marks a half-written folder as this study's
        PAGE: volunteer_page(kit).encode(),
        MODEL_INPUTS: squad_json(map(Perturbed.unchanged, model_inputs), kit.study),
    }
    if folder.exists() and not folder.is_dir():
        raise PerturbQAError(f"{folder} is a file; choose a folder")
    present = [name for name in contents if (folder / name).exists()]
    if KEY in present:
        other = read_kit(folder).study
        if other != kit.study:
            raise PerturbQAError(f"{folder} holds another study ({other}), which its answers need; choose a new folder")
    elif foreign := [name for name in present if kit.study.encode() not in (folder / name).read_bytes()]:
        raise PerturbQAError(f"{folder / foreign[0]} exists and is not this study's; choose a new folder")
    for name, content in contents.items():
        if name not in present:
            write_bytes(folder / name, content)

    notes = [f"already there and left as they are: {', '.join(present)}"] if present else []
    unchanged = Counter(task.view for task in kit.tasks if not task.changed)
    for view, count in unchanged.items():
        notes.append(f"tasks that {view} could not change, kept as in evaluation: {count}")
    return notes


def read_kit(folder: Path) -> Kit:
    """Read the answer key of an export folder."""
    path = folder / KEY
    if not path.is_file():
        raise PerturbQAError(f"{folder}: no {KEY} there; give the folder that `perturbqa human export` wrote")
    _, document = next(json_values(TextFile.of(path)))
    version = document.get("format_version") if isinstance(document, dict) else None
    if version != FORMAT_VERSION:
        raise PerturbQAError(f"{path}: its format version is {version}, and this perturbqa reads {FORMAT_VERSION}")
    try:
        return Kit.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        raise PerturbQAError(f"{path}, {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
