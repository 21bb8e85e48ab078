"""A run's saved weights: which files they are, and whether they are kept."""

import re
from enum import Enum, auto
from pathlib import Path

from perturbqa.files import digest, file_sha256

# What transformers saves. A user may put other files beside them.
WEIGHT_FILES = re.compile(
    r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?"
    r"|(config|tokenizer|tokenizer_config|special_tokens_map|added_tokens|vocab|entity_vocab)\.json"
)


class Weights(Enum):
    """What a job does about its run's weights."""

    REQUIRE = auto()  # train again if they are gone, even where no record is missing
    KEEP = auto()
    DROP = auto()  # delete those that this job trained, once they are scored


def weights_digest(folder: Path) -> str:
    """Return a digest of the checkpoint in a folder."""
    return digest({file.name: file_sha256(file) for file in folder.glob("*") if WEIGHT_FILES.fullmatch(file.name)})
