"""Which lambda the search of section 3.3 picks."""

import pandas as pd

from perturbqa.intervals import difference_interval
from perturbqa.perturbations.view import CLEAN

ENTROPY_MARGIN = 0.5  # nats


def search_table(results: pd.DataFrame, rule: str) -> pd.DataFrame:
    """One row per lambda, from the results of one model's `search_jobs`. Lambda 0 is `none`."""
    results = results.assign(weight=results["weight"].fillna(0.0), f1=100 * results["f1"])
    clean, perturbed = results[results["view"] == CLEAN], results[results["view"] != CLEAN]
    f1s = clean.pivot(index="weight", columns="id", values="f1")
    differences = [difference_interval(f1s.loc[[w]].to_numpy(), f1s.loc[[0.0]].to_numpy()) for w in f1s.index]
    table = pd.concat(
        [
            clean.groupby("weight")[["f1", "entropy"]].mean().add_prefix("clean_"),
            perturbed.groupby("weight")[["f1", "entropy"]].mean().add_prefix("perturbed_"),
            pd.DataFrame(differences, index=f1s.index).add_prefix("f1_change_"),
        ],
        axis=1,
    ).rename_axis("lambda")
    table["spares_clean"] = ((table["clean_entropy"] - table["clean_entropy"][0.0]).abs() <= ENTROPY_MARGIN) & (
        table["f1_change_high"] >= 0
    )
    table["chosen"] = table.index == _winner(table.drop(index=0.0), rule)
    return table


def _winner(candidates: pd.DataFrame, rule: str) -> float:
    if rule == "f1":  # the paper's rule
        return candidates["clean_f1"].idxmax()
    # At small sizes F1 is noise, and it does not see a model grow unsure of everything.
    sparing = candidates.index[candidates["spares_clean"]]
    return sparing.max() if len(sparing) else candidates.index.min()
