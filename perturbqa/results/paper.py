"""The numbers of the paper's Tables 3 to 6."""

import math
from functools import cache
from pathlib import Path

import pandas as pd

MODELS = {"bert-base": "BERT-base", "roberta-base": "RoBERTa-base"}
PAPER_CEILING = 2 * math.log(384)


def paper_table(number: int, model: str) -> pd.DataFrame:
    """Means by condition and test set, in the paper's order. `model` is in `MODELS`, or "human" in Table 4."""
    return _printed(number, model, "mean").astype(float)


def untreated_table(number: int) -> pd.DataFrame:
    """Each model's row `none` as a column, and in Table 4 the people's too."""
    readers = MODELS | {"human": "people"} if number == 4 else MODELS
    return pd.DataFrame({name: paper_table(number, reader).loc["none"] for reader, name in readers.items()})


def printed_table(number: int, model: str) -> pd.DataFrame:
    """The cells as text, with no more digits than the paper gives."""
    return _printed(number, model, "mean") + " ± " + _printed(number, model, "std")


@cache
def _printed(number: int, model: str, value: str) -> pd.DataFrame:
    rows = pd.read_csv(Path(__file__).with_name("paper_tables.csv"), dtype=str)
    rows = rows[(rows["table"] == str(number)) & (rows["model"] == model)]
    cells = rows.pivot_table(value, "trained_on", "tested_on", aggfunc="first", sort=False)
    return cells.rename_axis("trained against")
