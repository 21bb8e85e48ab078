"""A study's per-question rows, by experiment."""

import pandas as pd

from perturbqa.errors import PerturbQAError
from perturbqa.study.jobs import adversarial_tests, dev_tests, grid_jobs, ood_tests
from perturbqa.study.study import Study

_TESTS = {"cross_perturbation": dev_tests, "other_domains": ood_tests, "adversarial": adversarial_tests}


def frame(study: Study, experiment: str | None, text: bool, extra: bool = False) -> pd.DataFrame:
    if text:
        raise PerturbQAError("Records hold no text")
    config, names = study.config, [experiment] if experiment else _TESTS
    parts = [study.results(grid_jobs(config, _TESTS[name](config))).assign(experiment=name) for name in names]
    return pd.concat(parts, ignore_index=True)
