"""Train extractive QA models to be unsure on destroyed inputs, and measure what that does."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perturbqa.api import perturb, predict, score, train
    from perturbqa.auditing.audit import audit
    from perturbqa.config import Config
    from perturbqa.data.example import Example
    from perturbqa.data.readers import read
    from perturbqa.data.sources import locate
    from perturbqa.errors import PerturbQAError
    from perturbqa.masked_model import MaskedModel
    from perturbqa.model.losses import entropy_loss
    from perturbqa.model.reader import Reader
    from perturbqa.model.recipe import Recipe
    from perturbqa.penalties import register_penalty
    from perturbqa.perturbations.perturbed import Perturbed
    from perturbqa.perturbations.registry import register
    from perturbqa.presets import load_config
    from perturbqa.study.job import Test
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
    "Recipe",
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

# Each name is imported on first use. So perturbing never waits for torch, and the core loads nothing that stands on it.
_MODULE_OF = {
    "Config": "config",
    "EntropyTrainer": "transformers_trainer",
    "Example": "data.example",
    "MaskedModel": "masked_model",
    "PerturbQAError": "errors",
    "Perturbed": "perturbations.perturbed",
    "Reader": "model.reader",
    "Recipe": "model.recipe",
    "Study": "study.study",
    "Test": "study.job",
    "audit": "auditing.audit",
    "entropy_loss": "model.losses",
    "load_config": "presets",
    "locate": "data.sources",
    "perturb": "api",
    "predict": "api",
    "read": "data.readers",
    "register": "perturbations.registry",
    "register_penalty": "penalties",
    "score": "api",
    "train": "api",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'perturbqa' has no attribute {name!r}")
    return getattr(import_module(f"perturbqa.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
