"""What opens the settings that earlier releases stored, and tells the user of a removed one what to do."""

from collections.abc import Mapping
from typing import Any

_NOW_PARAMETERS = (
    *("spacing_data", "spacing_lambda", "tokenizers", "reference_models", "reference_scale"),
    *("curve_sizes", "pilot", "check_share", "headline"),
)
STEPS = {
    name: f"it is now a notebook's parameter. For a whole study, write parameters.{name} in its place"
    for name in _NOW_PARAMETERS
} | {"follow_up": "state the first model's `lambdas`, and list the second model's runs in a notebook's grid cell"}
_EARLY_LAMBDAS = {"del_func": 5.0, "del_que": 0.1, "shuf_word": 5.0, "shuf_sent": 0.1}  # and 1 for any other


def stored_settings(manifest: Mapping[str, Any], pinned: Mapping[str, str]) -> dict[str, Any]:
    """Today's settings that give the runs of a manifest. `pinned` are the revisions of its preset."""
    settings = dict(manifest["settings"])
    if "parameters" in settings:
        return settings
    settings.pop("follow_up", None)  # see `study.manifest.FollowUp`
    parameters = {name: settings.pop(name) for name in _NOW_PARAMETERS if name in settings}
    if "revisions" not in settings:
        settings["revisions"] = {m: manifest["identities"].get(f"the model {m}", own) for m, own in pinned.items()}
    unstated = [name for name in settings["perturbations"] if name not in settings["search"]]
    settings["lambdas"] = {name: _EARLY_LAMBDAS.get(name, 1.0) for name in unstated} | settings["lambdas"]

    # Questions were held out only while something used them, and the larger sizes were capped.
    is_searching = settings["search"] and settings["search_rule"] != "f1"
    if not (is_searching or parameters.get("pilot") or parameters.get("check_share")):
        settings["search_size"] = 0
    for name in ("ood_size", "adversarial_size"):
        settings[name] = min(filter(None, [settings[name], settings["eval_size"]]), default=None)
    if most := settings["train_size"]:
        parameters["curve_sizes"] = [min(size, most) for size in parameters.get("curve_sizes", [])]
    return settings | {"parameters": parameters}
