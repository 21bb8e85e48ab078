"""The part of a study that needs torch: it trains, evaluates, and stores the records."""

import time
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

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
from perturbqa.study.job import Job, Measurement, Questions, Run
from perturbqa.study.keys import DISTRIBUTIONS_TEST, RunKey
from perturbqa.study.locks import claim
from perturbqa.study.output import OutputFolder
from perturbqa.study.processes import from_main
from perturbqa.study.provenance import provenance
from perturbqa.study.records import DistributionsRecord, EvaluationRecord, MeasurementRecord, Provenance, TrainingRecord
from perturbqa.study.spool import Spool
from perturbqa.study.weights import WEIGHT_FILES, Weights, weights_digest
from perturbqa.writing.writer import Writer


class Worker:
    """Makes the records that an output folder asks for. Each is stored as soon as it is made."""

    def __init__(self, folder: OutputFolder) -> None:
        self._folder = folder
        self._config = folder.config
        self._datasets = folder.datasets
        self._keys = folder.keys
        self._hardware = Hardware.detect(folder.config)
        self._checked: set[Hashable] = set()
        self._spool = Spool()
        self._has_writing_head = cache(writes)  # it asks the hub
        say(f"Running on {self._hardware.describe()} in {self._hardware.precision}")

    def check(self, jobs: Iterable[Job]) -> None:
        """Open every file and model that the jobs need, so that a bad one stops the study before it trains."""
        for job in jobs:
            require_trackers(job.run.settings(self._config).report_to)
            if job.run.is_trained:
                self._check_terms(job.run)
            self._check_tests(job)
            self._check_model(job.run)

    def complete(self, job: Job, run_key: RunKey, weights: Weights) -> None:
        """Train and evaluate what a job still lacks."""
        folder = self._folder
        with claim(folder.out, run_key.folder, str(job.run)):
            if folder.has_records(job, run_key) and weights is not Weights.REQUIRE:
                return  # another command did it while we waited
            needs_training = job.run.is_trained and not self._has_weights(run_key)
            reader = self._train(run_key) if needs_training else None
            if not folder.has_records(job, run_key):
                self._evaluate_job(reader or self._load_for_evaluation(run_key), job, run_key)
            if job.run.is_trained:  # last, which gives Drive time to upload the weights
                from_main(lambda: remove_matching(folder.resume_folder(run_key), STEP_FILES))
            if needs_training and weights is Weights.DROP:
                from_main(lambda: remove_matching(folder.weights_folder(run_key), WEIGHT_FILES))

    def measure(self, measurement: Measurement) -> None:
        """Call a measurement's function, and store what it finds."""
        key = self._keys.measurement(measurement)
        test = measurement.test
        started = time.perf_counter()
        tokenizer = load_tokenizer(*self._keys.source(measurement.tokenizer)) if measurement.tokenizer else None
        self._keys.require_unchanged()
        examples = self._datasets.for_test(test)
        found: dict[str, Any] = dict(measurement.function(examples, self._datasets.view_of(test), tokenizer))
        record = MeasurementRecord(
            inputs=key.inputs,
            provenance=_made_on(self._hardware, started),
            data=self._datasets.describe(test.data, len(examples)),
            **found,
        )
        with claim(self._folder.out, key.name, key.name):
            self._folder.store.write(key.name, record)

    def is_of_writer(self, run: Run) -> bool:
        """Return whether a run asks a model that writes. Only an untrained one can, since we train no such model."""
        return not run.is_trained and self._has_writing_head(*self._keys.source(run.model))

    def load_initial(self, run: Run) -> Reader | Writer:
        """Load a run's model as it is before any training."""
        if not self.is_of_writer(run):
            return self._load_initial_reader(run)
        source, revision = self._keys.source(run.model)
        writer = Writer.load(source, run.settings(self._config), revision)
        self._keys.require_unchanged()
        return writer

    # Checking

    def _check_terms(self, run: Run) -> None:
        config = run.settings(self._config)
        examples = self._datasets.for_training(config)
        terms = entropy_terms(config, {name: 1.0 for name, _ in run.terms}, examples)
        require_changes(terms, examples, config.epochs, run.seed)

    def _check_tests(self, job: Job) -> None:
        for test in job.tests:
            if self._is_first_check(test):
                self._datasets.for_test(test)
                self._keys.shown_questions(test)
        if not self.is_of_writer(job.run):
            for test in job.tests:
                self._datasets.refuse_options(test.data)

    def _check_model(self, run: Run) -> None:
        config = run.settings(self._config)
        if not self._is_first_check((run.model, run.is_trained, config.max_length, config.trainable_layers)):
            return
        if run.is_trained:
            self._load_initial_reader(run).freeze_lower_layers()
        else:
            self.load_initial(run)

    def _is_first_check(self, subject: Hashable) -> bool:
        is_first = subject not in self._checked
        self._checked.add(subject)
        return is_first

    # Loading

    def _load_initial_reader(self, run: Run) -> Reader:
        source, revision = self._keys.source(run.model)
        reader = self._load_reader(run, source, revision, new_head_seed=run.seed if run.is_trained else None)
        self._keys.require_unchanged()
        return reader

    def _load_for_evaluation(self, run_key: RunKey) -> Reader | Writer:
        self._keys.require_unchanged()
        if run_key.run.is_trained:
            return self._load_reader(run_key.run, self._folder.weights_folder(run_key))
        return self.load_initial(run_key.run)

    def _load_reader(
        self, run: Run, source: str | Path, revision: str | None = None, new_head_seed: int | None = None
    ) -> Reader:
        config = run.settings(self._config)
        # Runs share the study's hardware, so that a token budget which had to be lowered stays lowered.
        is_alike = config.precision == self._config.precision and config.token_budget == self._config.token_budget
        hardware = self._hardware if is_alike else None
        return Reader.load(source, config, hardware=hardware, revision=revision, new_head_seed=new_head_seed)

    def _has_weights(self, run_key: RunKey) -> bool:
        """Return whether the checkpoint is the one that the run's record names."""
        expected = self._folder.weights_of(run_key)
        if not expected:
            return False
        checkpoint = self._folder.weights_folder(run_key)
        if from_main(lambda: weights_digest(checkpoint)) != expected:
            say(f"{checkpoint} is missing or damaged, so its run is trained again")
            return False
        return True

    # Making records

    def _train(self, run_key: RunKey) -> Reader:
        run = run_key.run
        lambdas = dict(run_key.lambdas)
        config = run.settings(self._config)
        say(f"Training {run}" + "".join(f", {name} x {weight:g}" for name, weight in lambdas.items()))
        reader = self._load_initial_reader(run)
        examples = self._datasets.for_training(config)
        resume = self._folder.resume_folder(run_key)
        logs = self._folder.log_folder(run_key)
        history = train(reader, examples, lambdas, run.seed, resume, logs)
        if lost := history.counts["answers_in_no_window"]:
            say(f"{lost} times an answer fitted in no window, and was labelled as absent; a larger overlap helps")

        data = self._datasets.describe(config.train_data, len(examples))
        settings = config.model_dump(mode="json", exclude={"parameters"})
        record = TrainingRecord(
            inputs=run_key.inputs,
            provenance=provenance(reader.hardware.describe(), reader.hardware.precision, history.seconds),
            weights=from_main(lambda: _save(reader, self._folder.weights_folder(run_key), data.name)),
            settings=public(settings | {"models": [run.model], "lambdas": lambdas}),
            data=data,
            curves=history.curves,
            counts=history.counts,
        )
        self._folder.store.write(run_key.name, record)
        reader.model.zero_grad()  # frees the gradients' memory for evaluation
        return reader

    def _evaluate_job(self, model: Reader | Writer, job: Job, run_key: RunKey) -> None:
        message = f"Evaluating {job.run if job.run.is_trained else job.run.model}"
        if model.hardware.precision != self._hardware.precision:
            message += f", in {model.hardware.precision}"
        say(message)
        for test in job.tests:
            self._evaluate(model, run_key, test)
        if job.distributions and not self._folder.distributions(run_key):
            self._record_distributions(model, run_key)

    def _evaluate(self, model: Reader | Writer, run_key: RunKey, test: Questions) -> EvaluationRecord:
        if stored := self._folder.evaluation(run_key, test):
            return stored
        clean_rows = None
        if test.view.name != CLEAN:  # Eq. 6 compares with the prediction on the clean text
            clean_rows = self._evaluate(model, run_key, replace(test, view=View(CLEAN))).rows
        key = self._keys.evaluation(run_key, test)
        examples = self._datasets.for_test(test)
        started = time.perf_counter()
        kept = (self._spool, self._keys.shown_questions(test))
        rows = evaluation.evaluate(model, examples, self._datasets.view_of(test), clean_rows, kept)
        record = EvaluationRecord(
            inputs=key.inputs,
            provenance=_made_on(model.hardware, started),
            weights=self._folder.weights_of(run_key),
            data=self._datasets.describe(test.data, len(examples)),
            rows=rows,
        )
        self._folder.store.write(key.name, record)
        return record

    def _record_distributions(self, model: Reader | Writer, run_key: RunKey) -> None:
        if isinstance(model, Writer):
            raise PerturbQAError("A model that writes has no distributions over a passage; leave them out of its job")
        key = self._keys.distributions(run_key)
        started = time.perf_counter()
        tests = [replace(DISTRIBUTIONS_TEST, view=view) for view in self._keys.distribution_views()]
        views = [self._datasets.view_of(test) for test in tests]
        distributions = evaluation.distributions(model, self._datasets.for_test(DISTRIBUTIONS_TEST), views)
        record = DistributionsRecord(
            inputs=key.inputs,
            provenance=_made_on(model.hardware, started),
            weights=self._folder.weights_of(run_key),
            distributions=distributions,
        )
        self._folder.store.write(key.name, record)


def _save(reader: Reader, folder: Path, data_name: str) -> str:
    """Write a checkpoint, and return its digest."""
    remove_partials(folder)
    with filling(folder) as temporary:
        reader.save(temporary, data_name)
    return weights_digest(folder)


def _made_on(hardware: Hardware, started: float) -> Provenance:
    return provenance(hardware.describe(), hardware.precision, time.perf_counter() - started)
