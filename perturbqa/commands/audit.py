"""The command that audits a QA model."""

import json
from pathlib import Path
from typing import Any

import click

from perturbqa.commands.options import PATH, config_option, data_dir_option, json_option, set_option
from perturbqa.progress import is_main_process, say


@click.command()
@click.argument("model")
@click.argument("file")
@click.option("--baseline", metavar="MODEL", help="Also audit this model, and show the difference from it.")
@config_option
@set_option
@data_dir_option
@click.option("--out", type=PATH, help="Where the page and the records go [default: out/audit].")
@json_option
def audit(
    model: str,
    file: str,
    baseline: str | None,
    config: Path | None,
    settings: dict[str, Any],
    data_dir: Path | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Test whether MODEL, a hub name or a folder, stays sure of its answers when the questions of FILE are destroyed.

    It may mark, write or choose its answers. It is asked 1,000 questions at most, unless you set eval_size.
    """
    # Imported here, so that other commands never wait for pandas.
    from perturbqa.auditing import audit as auditing
    from perturbqa.auditing.report import summary, write_page

    out = (out or auditing.DEFAULT_OUT).expanduser()
    result = auditing.audit(model, file, baseline=baseline, out=out, data_dir=data_dir, config=config, **settings)
    if not is_main_process():
        return
    if as_json:
        say(summary(result))
        click.echo(json.dumps(result.as_json()))
    else:
        click.echo(summary(result))
    page = write_page(result, out)
    say(f"\nThe full report, with the worst cases, is at {page}")
