"""The method for a script that already uses transformers' `Trainer`.

`Trainer` keeps the order of the examples, the optimizer, the schedule, checkpoints and callbacks. The perturbing, the
windows and Eq. 5 are those of our own loop, in `model/training.py`.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
import transformers
from accelerate.utils import gather_object
from torch import Tensor
from torch.utils.data import DataLoader
from transformers.trainer_utils import EvalLoopOutput, TrainOutput

from perturbqa import api
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.model.checks import require_positions
from perturbqa.model.curves import Tally, Values
from perturbqa.model.hardware import Hardware
from perturbqa.model.reader import Reader
from perturbqa.model.steps import Step, StepCutter, require_changes, require_spans
from perturbqa.model.training import loss, perturb
from perturbqa.presets import load_config
from perturbqa.runs.by_name import entropy_terms

# What a script passes in order to tokenize, pad or score by itself.
_REPLACED_OPTIONS = ("data_collator", "compute_loss_func", "compute_metrics", "eval_examples", "post_process_function")
# Those of our settings that the trainer's arguments and the model decide here.
_DECIDED_SETTINGS = ("epochs", "batch_size", "learning_rate", "precision", "trainable_layers", "train_size", "lambdas")


class EntropyTrainer(transformers.Trainer):
    """A `Trainer` that minimizes Eq. 5, with one entropy term for each name in `lambdas`.

    Its data sets are SQuAD-style rows, not tokens. `settings` are ours, such as `max_length` or `entropy_share`.
    """

    def __init__(
        self,
        model: transformers.PreTrainedModel,
        args: transformers.TrainingArguments | None = None,
        *,
        processing_class: transformers.PreTrainedTokenizerBase,
        lambdas: Mapping[str, float],
        train_dataset: "api.Data | None" = None,
        settings: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        settings = settings or {}
        _require_usable(model, options, settings)
        examples = [] if train_dataset is None else list(api.training_examples(train_dataset))
        options = {name: value for name, value in options.items() if name not in _REPLACED_OPTIONS}
        super().__init__(model, args, _collate, examples or None, processing_class=processing_class, **options)
        self.args.remove_unused_columns = False  # the model takes none of the columns as they are

        precision = "fp32" if self.accelerator.mixed_precision == "no" else self.accelerator.mixed_precision
        config = load_config("paper", precision=precision, **settings)
        require_positions(model, config)
        hardware = replace(Hardware.detect(config), accelerator=self.accelerator)
        # The script's batch size was chosen to fit the memory, so no pass is larger than one of its padded batches.
        hardware.token_budget = min(hardware.token_budget, self.args.train_batch_size * config.max_length)
        self.reader = Reader(model, processing_class, config, hardware)

        self.lambdas = dict(lambdas)
        self._terms = entropy_terms(config, lambdas, examples)
        self._penalty = config.users_penalty
        if train_dataset is not None:
            require_spans(examples)
            for name in lambdas:
                config.view(name).drawing_on(examples).require_repeatable(examples)
            require_changes(self._terms, examples, config.epochs, self.args.seed)
        self._cutter = StepCutter(self.reader, list(lambdas), self.args.seed)
        self._accumulated: list[Example] = []  # the examples of the step so far
        self._unlogged: list[Values] = []  # the steps since the last log

    def train(self, *arguments: Any, **options: Any) -> TrainOutput:
        """Train as `Trainer` does, forgetting any step that an interruption left half done."""
        self._accumulated = []
        self._unlogged = []
        return super().train(*arguments, **options)

    def training_step(
        self, model: torch.nn.Module, inputs: dict[str, Any], num_items_in_batch: Tensor | int | None = None
    ) -> Tensor:
        """Wait for the last batch of a step, then add the whole step's gradient.

        Each term is a mean over all of the step's windows, and no earlier batch knows how many there will be.
        """
        self._accumulated += inputs["examples"]
        if not self.accelerator.sync_gradients:
            return torch.zeros((), device=self.args.device)
        examples = gather_object(self._accumulated)  # those of all processes; the cutter deals them out again
        self._accumulated = []
        epoch = int(self.state.epoch or 0)
        clean = self._cutter.share_of(examples)
        perturbed = [perturb(clean, term, self.args.seed, epoch) for term in self._terms]
        step = self._cutter.cut(examples, perturbed, epoch, self.state.global_step)
        tally = self._backward(model, step)
        values = tally.values(self.lambdas, self._penalty)
        self._unlogged.append(values)
        return torch.tensor(values["loss"], device=self.args.device)

    def _backward(self, model: torch.nn.Module, step: Step) -> Tally:
        """Leave the gradient of Eq. 5 in the parameters, and return each term's mean over all processes."""
        model.train()
        tally = Tally(step, self.accelerator)
        lambdas = tally.term_sizes.new_tensor(list(self.lambdas.values()))
        entropy_over = self.reader.config.entropy_over
        # accelerate divides by this to get an average, and our shares are to be added up.
        divisor = self.accelerator.num_processes * self.accelerator.gradient_accumulation_steps
        batches = [batch for _, batch in self.reader.batches(step.rows)]
        for batch in batches:
            # Processes differ in their number of passes, so they exchange gradients only in the last.
            is_last = batch is batches[-1]
            with nullcontext() if is_last else self.accelerator.no_sync(model):
                output = model(**batch.inputs, return_dict=True)
                logits = torch.stack([output.start_logits, output.end_logits], dim=1)
                share, measures = loss(logits, batch, tally.term_sizes, lambdas, entropy_over, self._penalty)
                self.accelerator.backward(share * divisor)
            tally.add(batch.terms, measures)
        tally.join_processes()
        return tally

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """Beside the loss, log each term's mean over the same steps."""
        if "loss" in logs and self._unlogged:
            for name in self._unlogged[0]:
                curve = [values[name] for values in self._unlogged]
                measured = [value for value in curve if value is not None]
                if measured and name != "loss":
                    logs[name] = fmean(measured)
            self._unlogged = []
        super().log(logs, start_time)

    def evaluation_loop(
        self,
        dataloader: DataLoader,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> EvalLoopOutput:
        """Answer each question, for `evaluate` and `predict`. Rows that have answers give exact match and F1."""
        examples = api.each_example(dataloader.dataset)
        answers = {}
        for example, prediction in zip(examples, api.predict(self.reader, examples), strict=True):
            start, end = prediction.span
            answers[example.id] = example.context[start:end]
        metrics = {}
        if description == "Evaluation" or any(example.answers for example in examples):
            score = api.score(dataloader.dataset, answers)
            metrics = {f"{metric_key_prefix}_exact_match": score.exact_match, f"{metric_key_prefix}_f1": score.f1}
        # transformers declares arrays here, but only hands them on. These are as SQuAD's metric takes them.
        predictions: Any = [{"id": question_id, "prediction_text": text} for question_id, text in answers.items()]
        return EvalLoopOutput(predictions, None, metrics, len(examples))


def _collate(examples: list[Example]) -> dict[str, list[Example]]:
    return {"examples": examples}


def _require_usable(
    model: transformers.PreTrainedModel, options: Mapping[str, object], settings: Mapping[str, object]
) -> None:
    if given := [name for name in (*_REPLACED_OPTIONS, "model_init") if options.get(name) is not None]:
        raise PerturbQAError(
            f"EntropyTrainer cuts, pads and scores the rows for its one model itself; leave out {', '.join(given)}"
        )
    for name in _DECIDED_SETTINGS:
        if name in settings:
            raise PerturbQAError(f"{name!r} is no setting of an EntropyTrainer: its own arguments decide that")
    if model.dtype != torch.float32:
        raise PerturbQAError(
            f"The model's weights are {model.dtype}; load it with dtype='float32', and set bf16 or fp16 in "
            "TrainingArguments"
        )
