"""The part of a study that needs torch: it makes the records that are missing."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from perturbqa.config import Config
from perturbqa.files import filling, remove_matching, remove_partials
from perturbqa.model.checkpoints import STEP_FILES
from perturbqa.model.engine import require_trackers
from perturbqa.model.hardware import Hardware
from perturbqa.model.loading import load_tokenizer
from perturbqa.model.reader import Reader
from perturbqa.model.training import train
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.progress import say
from perturbqa.study import evaluation
from perturbqa.study.datasets import Datasets
from perturbqa.study.jobs import Job, Run, Test
from perturbqa.study.keys import DISTRIBUTIONS_TEST, Key, Keys
from perturbqa.study.ledger import Ledger, weights_digest
from perturbqa.study.locks import claim
from perturbqa.study.processes import from_main
from perturbqa.study.provenance import provenance
from perturbqa.study.records import (
    CueRecord,
    DataUsed,
    DistractorRecord,
    DistributionsRecord,
    EvaluationRecord,
    Provenance,
    TrainingRecord,
)


class Worker:
    def __init__(self, config: Config, datasets: Datasets, keys: Keys, ledger: Ledger) -> None:
        self.config, self.datasets, self.keys, self.ledger = config, datasets, keys, ledger
        self.hardware = Hardware.detect(config)
        self._checked: set[object] = set()
        say(f"Running on {self.hardware.describe()} in {self.hardware.precision}")

    def check(self, jobs: Iterable[Job]) -> None:
        """Open every file and model that the jobs need, so that a bad one stops the study before it trains."""
        require_trackers(self.config.report_to)
        for job in jobs:
            is_trained = job.run.is_trained
            if is_trained and self._first_time("training data"):
                self.datasets.for_training(self.config)
            for test in filter(self._first_time, job.tests):
                self.datasets.for_test(test)
                self.keys.evaluation(Key("", {}), test)  # which tries a user's function on these questions
            if self._first_time((job.run.model, is_trained)):
                reader = self.load_initial(job.run)
                if is_trained:
                    reader.freeze_lower_layers()

    def load_initial(self, run: Run) -> Reader:
        seed = run.seed if run.is_trained else None
        source, revision = self.keys.source(run.model)
        config = run.settings(self.config)
        return Reader.load(source, config, revision=revision, new_head_seed=seed, hardware=self.hardware)

    def complete(self, job: Job, lambdas: Mapping[str, float], keep_weights: bool = False) -> None:
        """Train and evaluate what the job still lacks. Each record is stored as soon as it is made."""
        ledger, key = self.ledger, self.keys.training(job.run, lambdas)
        with claim(ledger.out, key.folder, str(job.run)):
            if ledger.is_done(job, key) and not keep_weights:  # another command did it while we waited
                return
            is_trained, reader = job.run.is_trained, None
            if is_trained and not ledger.has_weights(key):
                reader = self._train(job.run, lambdas, key)
            if not ledger.is_done(job, key):
                if not is_trained:
                    reader = self.load_initial(job.run)
                reader = reader or Reader.load(ledger.weights_folder(key), self.config, hardware=self.hardware)
                say(f"Evaluating {job.run if is_trained else job.run.model}")
                for test in job.tests:
                    self._evaluate(reader, key, test)
                if job.distributions and not ledger.distributions(key):
                    self._record_distributions(reader, key)
            if is_trained:  # last, which gives Drive time to upload the weights
                from_main(lambda: remove_matching(ledger.resume_folder(key), STEP_FILES))

    def record_cue(self, tokenizer: str, test: Test) -> None:
        key, examples, started = self.keys.cue(tokenizer, test), self.datasets.for_test(test), time.perf_counter()
        columns = evaluation.token_cue(load_tokenizer(*self.keys.source(tokenizer)), examples, test.view)
        self._record_of_data(CueRecord, key, self.datasets.describe(test.data, len(examples)), started, **columns)

    def record_distractors(self, test: Test) -> None:
        key, examples, started = self.keys.distractors(test), self.datasets.for_test(test), time.perf_counter()
        data, starts = self.datasets.describe(test.data, len(examples)), evaluation.distractor_starts(examples)
        self._record_of_data(DistractorRecord, key, data, started, starts=starts)

    def _record_of_data(
        self, kind: type[CueRecord | DistractorRecord], key: Key, data: DataUsed, started: float, **fields: Any
    ) -> None:
        with claim(self.ledger.out, key.name, key.name):
            record = kind(inputs=key.inputs, provenance=self._since(started), data=data, **fields)
            self.ledger.store.write(key.name, record)

    def _train(self, run: Run, lambdas: Mapping[str, float], key: Key) -> Reader:
        say(f"Training {run}" + "".join(f", {name} x {weight:g}" for name, weight in lambdas.items()))
        reader, examples = self.load_initial(run), self.datasets.for_training(run.settings(self.config))
        logged = partial(train, log_folder=self.ledger.log_folder(key)) if self.config.report_to else train
        history = logged(reader, examples, lambdas, run.seed, self.ledger.resume_folder(key))
        if lost := history.counts["answers_in_no_window"]:
            say(f"{lost} times an answer fitted in no window, and was labelled as absent; a larger overlap helps")
        folder = self.ledger.weights_folder(key)

        def save() -> str:
            remove_partials(folder)
            with filling(folder) as temporary:
                reader.save(temporary)
            return weights_digest(folder)

        record = TrainingRecord(
            inputs=key.inputs,
            provenance=provenance(self.hardware.describe(), self.hardware.precision, history.seconds),
            weights=from_main(save),
            settings=reader.config.model_dump(mode="json") | {"models": [run.model], "lambdas": dict(lambdas)},
            data=self.datasets.describe(self.config.train_data, len(examples)),
            curves=history.curves,
            counts=history.counts,
        )
        self.ledger.store.write(key.name, record)
        reader.model.zero_grad()  # frees their memory for evaluation
        return reader

    def _evaluate(self, reader: Reader, training: Key, test: Test) -> EvaluationRecord:
        if stored := self.ledger.evaluation(training, test):
            return stored
        is_clean = test.view.name == CLEAN
        clean = None if is_clean else self._evaluate(reader, training, replace(test, view=View(CLEAN))).rows
        key, examples, started = self.keys.evaluation(training, test), self.datasets.for_test(test), time.perf_counter()
        record = EvaluationRecord(
            rows=evaluation.evaluate(reader, examples, self.datasets.view_of(test), clean),
            inputs=key.inputs,
            provenance=self._since(started),
            weights=self.ledger.weights_of(training),
            data=self.datasets.describe(test.data, len(examples)),
        )
        self.ledger.store.write(key.name, record)
        return record

    def _record_distributions(self, reader: Reader, training: Key) -> None:
        key, started = self.keys.distributions(training), time.perf_counter()
        views = [self.datasets.view_of(replace(DISTRIBUTIONS_TEST, view=v)) for v in self.keys.distribution_views()]
        record = DistributionsRecord(
            distributions=evaluation.distributions(reader, self.datasets.for_test(DISTRIBUTIONS_TEST), views),
            inputs=key.inputs,
            provenance=self._since(started),
            weights=self.ledger.weights_of(training),
        )
        self.ledger.store.write(key.name, record)

    def _since(self, started: float) -> Provenance:
        return provenance(self.hardware.describe(), self.hardware.precision, time.perf_counter() - started)

    def _first_time(self, what: object) -> bool:
        is_new = what not in self._checked
        self._checked.add(what)
        return is_new
