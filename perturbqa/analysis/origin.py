from functools import partial

from perturbqa.config import PUBLISHED
from perturbqa.display import origin
from perturbqa.display.origin import data_note, is_evidence, training_preset, unofficial_note

__all__ = ["data_note", "describe", "is_evidence", "training_preset", "unofficial_note", "warnings"]

describe = partial(origin.describe, written_for=PUBLISHED)
warnings = partial(origin.warnings, written_for=PUBLISHED)
