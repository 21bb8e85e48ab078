"""Options that several commands share."""

from functools import partial
from os import PathLike
from pathlib import Path

import click

from perturbqa.config import Config
from perturbqa.presets import load_config, parse_assignments


class _NonEmptyPath(click.Path):
    """Refuses "", which would mean the current folder."""

    def convert(
        self, value: str | PathLike[str], param: click.Parameter | None, ctx: click.Context | None
    ) -> str | bytes | PathLike[str]:
        if value == "":
            self.fail("it is empty; is a shell variable not set?", param, ctx)
        return super().convert(value, param, ctx)


def _as_settings(context: click.Context, option: click.Parameter, assignments: tuple[str, ...]) -> dict[str, str]:
    return parse_assignments(assignments)


def _as_config(context: click.Context, option: click.Parameter, assignments: tuple[str, ...]) -> Config:
    return load_config("paper", **parse_assignments(assignments))


PATH = _NonEmptyPath(path_type=Path)

_set = partial(click.option, multiple=True, metavar="KEY=VALUE", help="Override a setting. May be repeated.")
# A command that has a preset gets `settings` to override it with. One that has none gets a whole `config`.
set_option = _set("--set", "settings", callback=_as_settings)
set_as_config_option = _set("--set", "config", callback=_as_config)
config_option = click.option("--config", type=PATH, help="A YAML file of settings that override the preset's.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
data_dir_option = click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Searched for named data sets before any download [env: PERTURBQA_DATA_DIR].",
)
