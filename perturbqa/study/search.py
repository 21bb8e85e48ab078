"""Which lambda the search of section 3.3 picks."""

import pandas as pd

from perturbqa.intervals import difference_interval
from perturbqa.perturbations.view import CLEAN

ENTROPY_MARGIN = 0.5  # nats
LEARNT = 50  # percent


def search_table(results: pd.DataFrame, rule: str) -> pd.DataFrame:
    """One row per lambda, from the results of one model's `search_jobs`. Lambda 0 is `none`.

    In the search of `all`, a row's "lambda" is the scale of the others' winners.
    """
    is_all = "scale" in results and results["scale"].notna().any()
    results = results.assign(weight=results["scale" if is_all else "weight"].fillna(0.0), f1=100 * results["f1"])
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
    table["spares_clean"] = (table["clean_entropy"] - table["clean_entropy"][0.0]).abs() <= ENTROPY_MARGIN
    if rule == "smallest":
        room = perturbed.groupby("weight")["ceiling"].mean() - table["clean_entropy"]
        gap = (table["perturbed_entropy"] - table["clean_entropy"]) / room
        table["learnt"] = 100 * (gap - gap[0.0]) / (1 - gap[0.0])  # as `results.learnt` has it
    else:
        table["spares_clean"] &= table["f1_change_high"] >= 0
    table["chosen"] = table.index == _winner(table.drop(index=0.0), "guarded" if is_all else rule)
    return table


def _winner(candidates: pd.DataFrame, rule: str) -> float:
    if rule == "f1":  # the paper's rule
        return candidates["clean_f1"].idxmax()
    # At small sizes F1 is noise, and it does not see a model grow unsure of everything.
    sparing = candidates.index[candidates["spares_clean"]]
    if rule == "smallest" and (learnt := candidates["learnt"][sparing] > LEARNT).any():
        return learnt.idxmax()  # the first
    return sparing.max() if len(sparing) else candidates.index.min()
