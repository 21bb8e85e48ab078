"""A study's per-question rows, by experiment, in a form on which a plain `groupby` is right."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from perturbqa.config import Config
from perturbqa.data.sources import title_of
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.perturbations.registry import is_natural
from perturbqa.perturbations.view import CLEAN
from perturbqa.study.jobs import (
    READINGS,
    Job,
    Run,
    Test,
    adversarial_tests,
    all_search_jobs,
    curve_jobs,
    dev_tests,
    grid_jobs,
    ood_tests,
    pilot_jobs,
    reference_jobs,
    share_jobs,
    spacing_jobs,
)
from perturbqa.study.keys import EVALUATION_SEED
from perturbqa.study.study import Study


def _headline_jobs(config: Config) -> list[Job]:
    jobs = grid_jobs(config, (dev_tests(config)[0], *ood_tests(config), *adversarial_tests(config)))
    treated = "all" if "all" in config.conditions else config.conditions[-1]
    return [job for job in jobs if job.run.condition in ("none", treated, *config.headline)]


EXPERIMENTS: dict[str, Callable[[Config], list[Job]]] = {
    "cross_perturbation": lambda config: grid_jobs(config, dev_tests(config)),
    "other_domains": lambda config: grid_jobs(config, ood_tests(config)),
    "adversarial": lambda config: grid_jobs(config, adversarial_tests(config)),  # each question's worst variant
    "adversarial_variants": lambda config: grid_jobs(config, adversarial_tests(config)),
    "headline": _headline_jobs,  # `none` and `all`, which a study may ask more questions than the others
    "lambda_search": all_search_jobs,
    "entropy_share": share_jobs,
    "pilot": pilot_jobs,
    "learning_curve": curve_jobs,
    "kept_answer": reference_jobs,
    "spacing": spacing_jobs,
}
_LABELS = [
    "experiment",
    "model",
    "condition",
    "seed",
    "train_size",
    "test",
    "data",
    "view",
    "reading",
    "part",
    "id",
    "unit",
]
_MEASURES = ["f1", "em", "entropy", "ceiling", "confidence", "first_position", "effect", "changed", "start", "end"]
_TEXTS = ["question", "context", "gold", "prediction"]


def frame(study: Study, experiment: str | None, text: bool, extra: bool = False) -> pd.DataFrame:
    """Within an experiment, every condition has the same questions, unless `extra` is set."""
    if experiment is None:
        parts = [frame(study, name, text, extra) for name in EXPERIMENTS]
        return pd.concat([part for part in parts if len(part)], ignore_index=True)
    rows = rows_of(study, jobs_of(study.config, experiment), text).assign(experiment=experiment)
    if experiment != "adversarial_variants":
        rows = rows[rows["counted"].astype(bool)]
    if not extra:
        asked = rows.groupby(["model", "test", "unit"])["condition"].transform("nunique")
        rows = rows[asked == rows.groupby(["model", "test"])["condition"].transform("nunique")]
    lambdas = [name for name in rows if name.startswith("lambda")]
    return rows[[*_LABELS, *_MEASURES, *lambdas, *(_TEXTS if text else [])]].reset_index(drop=True)


def jobs_of(config: Config, experiment: str) -> list[Job]:
    if experiment not in EXPERIMENTS:
        raise PerturbQAError(f"Unknown experiment {experiment!r}; {suggestion(str(experiment), EXPERIMENTS)}")
    return [job for job in EXPERIMENTS[experiment](config) if job.tests]


def rows_of(study: Study, jobs: Sequence[Job], text: bool = False) -> pd.DataFrame:
    """`Study.results` with the labels of the book's tables, the lambdas in use, and F1 and EM in points."""
    study.complete(jobs)
    pairs = dict.fromkeys((job.run, test) for job in jobs for test in job.tests)
    labels, models = _labels([test for _, test in pairs], study.config.dev_data), model_names(study.config)
    lambdas = {run: _lambdas(study, run) for run in dict.fromkeys(job.run for job in jobs)}
    sizes = {run: study.training(run).data.used if run.is_trained else 0 for run in lambdas}
    parts = []
    for run, test in pairs:
        rows = study.results([Job(run, (test,))])
        own: dict[str, object] = {
            "model": models.get(run.model, run.model),
            "condition": _condition(run),
            "train_size": sizes[run],
            "test": labels[test],
            "reading": READINGS[test.view.keep_answer] if test.view.name == "shuf_word" else "",
            "part": test.part,
        }
        own |= lambdas[run] | (_texts(study, run, test, rows) if text else {})
        parts.append(pd.concat([rows.drop(columns=list(own), errors="ignore"), pd.DataFrame(own, rows.index)], axis=1))
    if not parts:
        return pd.DataFrame(columns=[*_LABELS, *_MEASURES, "counted", "lambda", *_TEXTS])
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(f1=100 * rows["f1"], em=100 * rows["em"])


def model_names(config: Config) -> dict[str, str]:
    return _distinct([*config.models, *config.reference_models], lambda model: Path(model).name)


def _condition(run: Run) -> str:
    """With whatever sets the run apart from the others of its experiment."""
    variants = [run.scale and f"lambdas x {run.scale:g}", run.entropy_share and "every example", run.spacing]
    return ", ".join([run.condition, *(variant for variant in variants if variant)])


def _lambdas(study: Study, run: Run) -> dict[str, float]:
    """Each term's weight, and as `lambda` the one that they share: 0 with no term, and NaN if they differ."""
    used = study.lambdas(run)
    shared = float("nan") if len(set(used.values())) > 1 else max(used.values(), default=0.0)
    return {"lambda": shared} | {f"lambda_{name}": used.get(name, 0.0) for name in study.config.perturbations}


def _texts(study: Study, run: Run, test: Test, rows: pd.DataFrame) -> dict[str, list[str]]:
    """Records hold no text, so the questions are read and perturbed again."""
    if study.datasets.sha256(test.data) != study.evaluation(run, test).data.sha256:
        raise PerturbQAError(f"{study.datasets.path(test.data)} is not the file that these records were made from")
    examples = {example.id: example for example in study.datasets.for_test(test)}
    view = study.datasets.view_of(test)
    view.prepare(list(examples.values()), EVALUATION_SEED)
    shown = [view(examples[name], EVALUATION_SEED) for name in rows["id"]]
    spans = zip(rows["start"], rows["end"], strict=True)
    return {
        "question": [own.question for own in shown],
        "context": [own.context for own in shown],
        "gold": [own.original.answers[0] for own in shown],
        "prediction": [own.answer_text(span) for own, span in zip(shown, spans, strict=True)],
    }


def _labels(tests: Sequence[Test], dev_data: str) -> dict[Test, str]:
    """Tests of the dev set go by their view, and others by their data."""
    titles = _distinct([test.data for test in tests], title_of)
    readings = {test.view.keep_answer for test in tests if test.view.name == "shuf_word"}

    def label(test: Test) -> str:
        name = test.view.name
        if name == "shuf_word" and len(readings) > 1:
            name += f", {READINGS[test.view.keep_answer]}"
        if is_natural(name, test.view.plugins):
            name += ", old answer"  # a high F1 is the error here
        if test.data == dev_data:
            return name
        return titles[test.data] if name == CLEAN else f"{titles[test.data]}, {name}"

    return {test: label(test) for test in tests}


def _distinct(names: Sequence[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """Short names, unless two would be the same."""
    short = {name: shorten(name) for name in names}
    return short if len(set(short.values())) == len(short) else {name: name for name in names}
