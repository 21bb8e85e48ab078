"""Train extractive QA models to be unsure on destroyed inputs, and measure what that does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from perturbqa.api import perturb, predict, score, train
from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.data.readers import read
from perturbqa.data.sources import locate
from perturbqa.errors import PerturbQAError
from perturbqa.masked_model import MaskedModel
from perturbqa.penalties import register_penalty
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.registry import register
from perturbqa.presets import load_config
from perturbqa.study.job import Test

if TYPE_CHECKING:
    from perturbqa.auditing.audit import audit
    from perturbqa.model.losses import entropy_loss
    from perturbqa.model.reader import Reader
    from perturbqa.study.study import Study
    from perturbqa.transformers_trainer import EntropyTrainer

__all__ = [
    "Config",
    "EntropyTrainer",
    "Example",
    "MaskedModel",
    "PerturbQAError",
    "Perturbed",
    "Reader",
    "Study",
    "Test",
    "audit",
    "entropy_loss",
    "load_config",
    "locate",
    "perturb",
    "predict",
    "read",
    "register",
    "register_penalty",
    "score",
    "train",
]

# Imported on first use, so that perturbing and scoring never wait for torch or pandas.
_HEAVY = {
    "audit": "auditing.audit",
    "entropy_loss": "model.losses",
    "EntropyTrainer": "transformers_trainer",
    "Reader": "model.reader",
    "Study": "study.study",
}


def __getattr__(name: str) -> Any:
    if name not in _HEAVY:
        raise AttributeError(f"module 'perturbqa' has no attribute {name!r}")
    return getattr(import_module(f"perturbqa.{_HEAVY[name]}"), name)
