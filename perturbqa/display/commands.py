"""Each run's provenance, folded away, with the command that repeats it."""

import re
import shlex
from html import escape
from typing import Any

import pandas as pd

from perturbqa.display.html import Html, bullets, join
from perturbqa.display.origin import training_preset
from perturbqa.study.study import Study


def runs_list(study: Study, records: pd.DataFrame) -> Html:
    """From `results.records`."""
    return join(_entry(study, own) for _, own in records.groupby("number"))


def command(study: Study, number: int, hardware: str) -> str:
    preset, overrides = training_preset(study)
    threads = re.search(r"(\d+) threads?$", hardware)  # sums are ordered by thread, so their number matters
    words = [f"OMP_NUM_THREADS={threads[1]}"] if threads else []
    words += ["perturbqa", "train", "--preset", preset, "--run", str(number)]
    for name, value in overrides.items():
        words += ["--set", shlex.quote(f"{name}={_as_typed(value)}")]
    return " ".join(words)


def _entry(study: Study, records: pd.DataFrame) -> Html:
    first, minutes = records.iloc[0], records.groupby("kind", sort=False)["seconds"].sum() / 60
    facts = {
        "Records": records["folder"],
        "Commit": records["commit"].fillna("unknown").str.replace(r"(?<=^\w{12})\w+", "", regex=True),
        "Data": records["data"],
        "Hardware": records["hardware"] + ", " + records["precision"],
        "Minutes": pd.Series([f"{spent:.1f} of {kind}" for kind, spent in minutes.items()]),
        "Finished": records["finished"].str[:10],
    }
    listed = bullets(f"{name}: {'; '.join(values.unique())}" for name, values in facts.items())
    repeat = f'<p class="command"><code>{escape(command(study, first["number"], first["hardware"]))}</code></p>'
    summary = escape(f"{first['number']}. {first['run']}")
    return Html(f'<details class="run"><summary>{summary}</summary>{listed.markup}{repeat}</details>')


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={weight}" for name, weight in value.items())
    if isinstance(value, list):
        return ",".join(map(str, value)) or "[]"
    return "null" if value is None else str(value)
