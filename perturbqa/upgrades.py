"""Opens the settings that earlier releases stored, and tells the user of a removed setting what to do."""

from collections.abc import Mapping
from typing import Any

# Former settings that are now parameters of notebooks.
_NOW_PARAMETERS = (
    "spacing_data",
    "spacing_lambda",
    "tokenizers",
    "reference_models",
    "reference_scale",
    "curve_sizes",
    "pilot",
    "check_share",
    "headline",
)
# The default lambdas of earlier releases, which their manifests did not state.
_EARLY_LAMBDAS = {"del_func": 5.0, "del_que": 0.1, "shuf_word": 5.0, "shuf_sent": 0.1}
_EARLY_LAMBDA_OF_OTHERS = 1.0

REMOVED_SETTINGS = {
    name: f"it is now a notebook's parameter. For a whole study, write parameters.{name} in its place"
    for name in _NOW_PARAMETERS
} | {"follow_up": "state the first model's `lambdas`, and list the second model's runs in a notebook's grid cell"}
"""For each setting that is gone, what to do instead."""


def stored_settings(manifest: Mapping[str, Any], preset_revisions: Mapping[str, str]) -> dict[str, Any]:
    """Return the settings, in today's form, that give the same runs as a stored manifest.

    `preset_revisions` are the model revisions that the manifest's preset pins.
    """
    settings = dict(manifest["settings"])
    if "parameters" in settings:  # it is in today's form
        return settings
    settings.pop("follow_up", None)  # `study/follow_up.py` reads it from the manifest
    parameters = {name: settings.pop(name) for name in _NOW_PARAMETERS if name in settings}
    if "revisions" not in settings:
        identities = manifest["identities"]
        settings["revisions"] = {
            model: identities.get(f"the model {model}", pinned) for model, pinned in preset_revisions.items()
        }

    not_searched = [name for name in settings["perturbations"] if name not in settings["search"]]
    defaults = {name: _EARLY_LAMBDAS.get(name, _EARLY_LAMBDA_OF_OTHERS) for name in not_searched}
    settings["lambdas"] = defaults | settings["lambdas"]

    # Questions were held out only while something used them.
    search_used_them = settings["search"] and settings["search_rule"] != "f1"
    if not (search_used_them or parameters.get("pilot") or parameters.get("check_share")):
        settings["search_size"] = 0

    # No test was larger than `eval_size`, and no point of the learning curve larger than `train_size`.
    for name in ("ood_size", "adversarial_size"):
        limits = [size for size in (settings[name], settings["eval_size"]) if size]
        settings[name] = min(limits, default=None)
    if settings["train_size"]:
        parameters["curve_sizes"] = [min(size, settings["train_size"]) for size in parameters.get("curve_sizes", [])]
    return settings | {"parameters": parameters}
