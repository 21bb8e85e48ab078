"""The lambda search of section 3.3: its runs, and which lambda wins. Later runs depend on it, so it stands here."""

from dataclasses import replace

import pandas as pd

from perturbqa.config import Config
from perturbqa.intervals import mean_interval
from perturbqa.perturbations.view import CLEAN
from perturbqa.study.job import Job, Kind, Questions, Run, Test, make_run

ENTROPY_MARGIN = 0.5  # nats
LEARNT = 50  # percent
SCALES = (1.0, 0.5, 0.25)  # what the rule `smallest` tries on the lambdas of `all`


def searched_terms(config: Config, run: Run) -> list[str]:
    """What a run's lambdas await. That may include `all`, since terms that are harmless alone can add up."""
    names = [
        name for name, given in run.terms if given is None and name in config.search and name not in config.lambdas
    ]
    is_scaled = names and run.condition == "all" and run.scale is None and config.search_rule == "smallest"
    return [*names, "all"] if is_scaled else names


def search_jobs(config: Config, model: str, name: str) -> list[Job]:
    """`none` and each lambda of the grid, on clean and perturbed questions. For `all`, each scale of its lambdas."""

    def run(condition: str, weight: float | None = None) -> Run:
        return make_run(config, condition, None, model, weight, {"train_size": short_size(config)})

    views = (CLEAN, *config.terms_of_all) if name == "all" else (CLEAN, name)
    kind: Kind = "familiar" if config.search_rule == "f1" else "held_out"
    tests = tuple(Questions.of(Test(config.dev_data, view, kind=kind), config) for view in views)
    if name == "all":
        tried = [Job(replace(run(name), scale=scale), tests, label=f"all, lambdas x {scale:g}") for scale in SCALES]
    else:
        tried = [Job(run(name, weight), tests) for weight in sorted(config.lambda_grid)]
    return [Job(run("none"), tests), *tried]


def short_size(config: Config) -> int | None:
    return min(filter(None, [config.search_train_size, config.train_size]), default=None)


def search_table(results: pd.DataFrame, rule: str, is_all: bool = False) -> pd.DataFrame:
    """One row per lambda, from the rows of `search_jobs` with the `weight` that each tried. Lambda 0 is `none`.

    In the search of `all`, a row's "lambda" is the scale of the others' winners.
    """
    clean, perturbed = results[results["view"] == CLEAN], results[results["view"] != CLEAN]
    f1s = clean.pivot(index="weight", columns="id", values="f1")
    differences = [mean_interval(f1s.loc[[w]].to_numpy() - f1s.loc[[0.0]].to_numpy()) for w in f1s.index]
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
