"""The part of a study that needs torch: it makes the records that are missing."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError
from perturbqa.files import filling, remove_matching, remove_partials
from perturbqa.model.hardware import Hardware
from perturbqa.model.loading import load_tokenizer, writes
from perturbqa.model.reader import Reader
from perturbqa.model.steps import require_changes
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.privacy import public
from perturbqa.progress import say
from perturbqa.runs.by_name import entropy_terms, train
from perturbqa.runs.checkpoints import STEP_FILES
from perturbqa.runs.trackers import require_trackers
from perturbqa.study import evaluation
from perturbqa.study.datasets import Datasets
from perturbqa.study.job import Job, Measurement, Questions, Run
from perturbqa.study.keys import DISTRIBUTIONS_TEST, Key, Keys
from perturbqa.study.ledger import WEIGHT_FILES, Ledger, weights_digest
from perturbqa.study.locks import claim
from perturbqa.study.processes import from_main
from perturbqa.study.provenance import provenance
from perturbqa.study.records import DistributionsRecord, EvaluationRecord, MeasurementRecord, TrainingRecord
from perturbqa.study.spool import Spool
from perturbqa.writing.writer import Writer

Weights = Literal["wanted", "kept", "dropped"]  # "wanted" trains again if they are gone

_NO_RUN = Key("", {})  # with it, the key of an evaluation tells only of the test


class Worker:
    def __init__(self, config: Config, datasets: Datasets, keys: Keys, ledger: Ledger) -> None:
        self.config, self.datasets, self.keys, self.ledger = config, datasets, keys, ledger
        self.hardware = Hardware.detect(config)
        self._checked: set[object] = set()
        self._spool = Spool()
        self._writes = cache(writes)  # it asks the hub
        say(f"Running on {self.hardware.describe()} in {self.hardware.precision}")

    def check(self, jobs: Iterable[Job]) -> None:
        """Open every file and model that the jobs need, so that a bad one stops the study before it trains."""
        for job in jobs:
            config, is_trained = job.run.settings(self.config), job.run.is_trained
            require_trackers(config.report_to)
            if is_trained:
                self._check_training(job.run, config)
            for test in filter(self._first_time, job.tests):
                self.datasets.for_test(test)
                self.keys.evaluation(_NO_RUN, test)  # which tries a user's function on these questions
            if not self.writes(job.run):
                for test in job.tests:
                    self.datasets.refuse_options(test.data)
            if self._first_time((job.run.model, is_trained, config.max_length, config.trainable_layers)):
                reader = self.load_initial(job.run)
                if is_trained:
                    reader.freeze_lower_layers()
                del reader  # before the next is loaded

    def load_initial(self, run: Run) -> Any:
        """A `Writer` if the run `writes`, and else a `Reader`."""
        source, revision = self.keys.source(run.model)
        if self.writes(run):
            model: Reader | Writer = Writer.load(source, run.settings(self.config), revision)
        else:
            model = self._load(run, source, revision=revision, new_head_seed=run.seed if run.is_trained else None)
        self.keys.require_unchanged()
        return model

    def writes(self, run: Run) -> bool:
        """Only as it is: loading it to be trained refuses it."""
        return not run.is_trained and self._writes(*self.keys.source(run.model))

    def complete(self, job: Job, lambdas: Mapping[str, float], weights: Weights = "kept") -> None:
        """Train and evaluate what the job still lacks. Each record is stored as soon as it is made."""
        ledger, key, run = self.ledger, self.keys.training(job.run, lambdas), job.run
        with claim(ledger.out, key.folder, str(run)):
            if ledger.is_done(job, key) and weights != "wanted":  # another command did it while we waited
                return
            is_new = run.is_trained and not ledger.has_weights(key)
            reader: Reader | Writer | None = self._train(run, lambdas, key) if is_new else None
            if not ledger.is_done(job, key):
                if not is_new:
                    self.keys.require_unchanged()
                reader = reader or (
                    self._load(run, ledger.weights_folder(key)) if run.is_trained else self.load_initial(run)
                )
                own = f", in {reader.hardware.precision}" * (reader.hardware.precision != self.hardware.precision)
                say(f"Evaluating {run if run.is_trained else run.model}{own}")
                for test in job.tests:
                    self._evaluate(reader, key, test)
                if job.distributions and not ledger.distributions(key):
                    self._record_distributions(reader, key)
            if run.is_trained:  # last, which gives Drive time to upload the weights
                from_main(lambda: remove_matching(ledger.resume_folder(key), STEP_FILES))
            if is_new and weights == "dropped":
                from_main(lambda: remove_matching(ledger.weights_folder(key), WEIGHT_FILES))

    def measure(self, measurement: Measurement) -> None:
        key, test, started = self.keys.measurement(measurement), measurement.test, time.perf_counter()
        tokenizer = load_tokenizer(*self.keys.source(measurement.tokenizer)) if measurement.tokenizer else None
        self.keys.require_unchanged()
        examples = self.datasets.for_test(test)
        found = measurement.function(examples, self.datasets.view_of(test), tokenizer)
        data, made = self.datasets.describe(test.data, len(examples)), _made(key, self.hardware, started)
        with claim(self.ledger.out, key.name, key.name):
            self.ledger.store.write(key.name, MeasurementRecord(data=data, **made, **found))

    def _check_training(self, run: Run, config: Config) -> None:
        examples = self.datasets.for_training(config)
        terms = entropy_terms(config, {name: 1.0 for name, _ in run.terms}, examples)
        require_changes(terms, examples, config.epochs, run.seed)

    def _load(self, run: Run, source: str | Path, **options: Any) -> Reader:
        config = run.settings(self.config)
        is_alike = config.select("precision", "token_budget") == self.config.select("precision", "token_budget")
        return Reader.load(source, config, hardware=self.hardware if is_alike else None, **options)

    def _train(self, run: Run, lambdas: Mapping[str, float], key: Key) -> Reader:
        say(f"Training {run}" + "".join(f", {name} x {weight:g}" for name, weight in lambdas.items()))
        reader, examples = self.load_initial(run), self.datasets.for_training(run.settings(self.config))
        resume, logs = self.ledger.resume_folder(key), self.ledger.log_folder(key)
        history = train(reader, examples, lambdas, run.seed, resume, logs)
        if lost := history.counts["answers_in_no_window"]:
            say(f"{lost} times an answer fitted in no window, and was labelled as absent; a larger overlap helps")
        folder = self.ledger.weights_folder(key)
        data = self.datasets.describe(run.settings(self.config).train_data, len(examples))

        def save() -> str:
            remove_partials(folder)
            with filling(folder) as temporary:
                reader.save(temporary, data.name)
            return weights_digest(folder)

        settings = reader.config.model_dump(mode="json", exclude={"parameters"})
        record = TrainingRecord(
            inputs=key.inputs,
            provenance=provenance(reader.hardware.describe(), reader.hardware.precision, history.seconds),
            weights=from_main(save),
            settings=public(settings | {"models": [run.model], "lambdas": dict(lambdas)}),
            data=data,
            curves=history.curves,
            counts=history.counts,
        )
        self.ledger.store.write(key.name, record)
        reader.model.zero_grad()  # frees their memory for evaluation
        return reader

    def _evaluate(self, reader: Reader | Writer, training: Key, test: Questions) -> EvaluationRecord:
        if stored := self.ledger.evaluation(training, test):
            return stored
        is_clean = test.view.name == CLEAN
        clean = None if is_clean else self._evaluate(reader, training, replace(test, view=View(CLEAN))).rows
        key, examples, started = self.keys.evaluation(training, test), self.datasets.for_test(test), time.perf_counter()
        kept = self._spool, self.keys.evaluation(_NO_RUN, test).name
        rows = evaluation.evaluate(reader, examples, self.datasets.view_of(test), clean, kept)
        data, made = self.datasets.describe(test.data, len(examples)), _made(key, reader.hardware, started)
        record = EvaluationRecord(rows=rows, data=data, weights=self.ledger.weights_of(training), **made)
        self.ledger.store.write(key.name, record)
        return record

    def _record_distributions(self, reader: Reader | Writer, training: Key) -> None:
        if isinstance(reader, Writer):
            raise PerturbQAError("A model that writes has no distributions over a passage; leave them out of its job")
        key, started = self.keys.distributions(training), time.perf_counter()
        views = [self.datasets.view_of(replace(DISTRIBUTIONS_TEST, view=v)) for v in self.keys.distribution_views()]
        found = evaluation.distributions(reader, self.datasets.for_test(DISTRIBUTIONS_TEST), views)
        weights, made = self.ledger.weights_of(training), _made(key, reader.hardware, started)
        self.ledger.store.write(key.name, DistributionsRecord(distributions=found, weights=weights, **made))

    def _first_time(self, what: object) -> bool:
        is_new = what not in self._checked
        self._checked.add(what)
        return is_new


def _made(key: Key, hardware: Hardware, started: float) -> dict[str, Any]:
    """What every record holds."""
    seconds = time.perf_counter() - started
    return {"inputs": key.inputs, "provenance": provenance(hardware.describe(), hardware.precision, seconds)}
