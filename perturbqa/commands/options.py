"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from perturbqa.presets import load_config, parse_assignments


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # which would mean the current folder
            self.fail("it is empty; is a shell variable not set?", param, ctx)
        return super().convert(value, param, ctx)


PATH = _Path(path_type=Path)

_set = partial(click.option, multiple=True, metavar="KEY=VALUE", help="Override a setting. May be repeated.")
set_option = _set("--set", "settings", callback=lambda _, __, own: parse_assignments(own))
set_on_defaults = _set("--set", "config", callback=lambda _, __, own: load_config("paper", **parse_assignments(own)))
config_option = click.option("--config", type=PATH, help="A YAML file of settings that override the preset's.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
data_dir_option = click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Searched for named data sets before any download [env: PERTURBQA_DATA_DIR].",
)
