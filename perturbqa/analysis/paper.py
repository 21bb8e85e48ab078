"""The numbers of the paper's Tables 3 to 6."""

from pathlib import Path

import pandas as pd

MODELS = {"bert-base": "BERT-base", "roberta-base": "RoBERTa-base"}


def paper_table(number: int, model: str, value: str = "mean") -> pd.DataFrame:
    """Conditions by test sets, in the paper's order. `model` is in `MODELS`, or "human" in Table 4."""
    rows = pd.read_csv(Path(__file__).with_name("paper_tables.csv"))
    rows = rows[(rows["table"] == number) & (rows["model"] == model)]
    return rows.pivot_table(value, "trained_on", "tested_on", sort=False)
