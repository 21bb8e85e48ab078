"""What a researcher would write from Hugging Face's QA example: padded batches, and the equations as printed.

It shares only the perturbations with the product, so it also serves the tests as an independent reference.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from transformers import BatchEncoding

from perturbqa import Config, Example
from perturbqa.perturbations.view import View

N_BEST = 20


@dataclass(frozen=True)
class Prepared:
    """One step's inputs. Each entropy term has its lambda and its batch."""

    clean: BatchEncoding
    labels: torch.Tensor
    terms: list[tuple[float, BatchEncoding]]


@dataclass
class Baseline:
    model: Any
    tokenizer: Any
    config: Config
    padding: str = "max_length"  # or "longest"
    autocast: Callable[[], AbstractContextManager[Any]] = nullcontext

    def __post_init__(self) -> None:
        self.optimizer = torch.optim.AdamW(self.model.parameters(), self.config.learning_rate, weight_decay=0.0)

    def encode(self, examples: Sequence[Example]) -> Any:
        return self.tokenizer(
            [example.question.strip() for example in examples],
            [example.context for example in examples],
            truncation="only_second",
            max_length=self.config.max_length,
            stride=self.config.overlap,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
            padding=self.padding,
            return_tensors="pt",
        )

    def logits(self, encoded: Any) -> tuple[torch.Tensor, torch.Tensor]:
        names = [name for name in self.tokenizer.model_input_names if name in encoded]
        if self.model.config.model_type == "distilbert":
            names = [name for name in names if name != "token_type_ids"]
        with self.autocast():
            output = self.model(**{name: encoded[name].to(self.model.device) for name in names})
        return output.start_logits.float(), output.end_logits.float()

    def prepare(self, examples: Sequence[Example], lambdas: Mapping[str, float], seed: int, epoch: int) -> Prepared:
        """Perturb and tokenize one step."""
        clean = self.encode(examples)
        terms = []
        for name, weight in lambdas.items():
            perturbed = [View(name)(example, seed, epoch) for example in examples]
            if changed := [Example(p.original.id, p.question, p.context) for p in perturbed if p.changed]:
                terms.append((weight, self.encode(changed)))
        return Prepared(clean, torch.tensor(_labels(clean, examples)), terms)

    def differentiate(self, step: Prepared) -> torch.Tensor:
        """Eq. 5, one batch per term. Each is differentiated at once, so that only one graph is in memory."""
        labels = step.labels.to(self.model.device)
        start, end = self.logits(step.clean)
        loss = cross_entropy(start, labels[:, 0]) + cross_entropy(end, labels[:, 1])
        loss.backward()
        total = loss.detach()
        for weight, encoded in step.terms:
            term = -weight * entropy(*self.logits(encoded)).mean()
            term.backward()
            total = total + term.detach()
        return total

    def update(self, step: Prepared) -> torch.Tensor:
        self.model.train()
        self.optimizer.zero_grad()
        loss = self.differentiate(step)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss

    def backward(self, examples: Sequence[Example], lambdas: Mapping[str, float], seed: int, epoch: int) -> float:
        return self.differentiate(self.prepare(examples, lambdas, seed, epoch)).item()

    def step(self, examples: Sequence[Example], lambdas: Mapping[str, float], seed: int = 0, epoch: int = 0) -> float:
        return self.update(self.prepare(examples, lambdas, seed, epoch)).item()

    @torch.inference_mode()
    def predict(self, examples: Sequence[Example]) -> list[tuple[str, float]]:
        """Each question's answer and the entropy of the window that holds it."""
        self.model.eval()
        results = []
        for first in range(0, len(examples), self.config.batch_size):
            batch = examples[first : first + self.config.batch_size]
            encoded = self.encode(batch)
            start, end = (logits.cpu() for logits in self.logits(encoded))
            best = [(-np.inf, "", 0.0)] * len(batch)
            for window, h in enumerate(entropy(start, end).tolist()):
                owner = int(encoded["overflow_to_sample_mapping"][window])
                offsets = encoded["offset_mapping"][window].tolist()
                inside = [
                    i
                    for i, part in enumerate(encoded.sequence_ids(window))
                    if part == 1 and offsets[i][0] < offsets[i][1]
                ]
                starts, ends = start[window].tolist(), end[window].tolist()
                for i in sorted(inside, key=starts.__getitem__)[-N_BEST:]:
                    for j in sorted(inside, key=ends.__getitem__)[-N_BEST:]:
                        if 0 <= j - i < self.config.max_answer_length and starts[i] + ends[j] > best[owner][0]:
                            best[owner] = (starts[i] + ends[j], batch[owner].context[offsets[i][0] : offsets[j][1]], h)
            results += [(text, h) for _, text, h in best]
        return results


def entropy(start: torch.Tensor, end: torch.Tensor) -> torch.Tensor:
    return (
        torch.distributions.Categorical(logits=start).entropy() + torch.distributions.Categorical(logits=end).entropy()
    )


def _labels(encoded: Any, examples: Sequence[Example]) -> list[tuple[int, int]]:
    labels = []
    for window, owner in enumerate(encoded["overflow_to_sample_mapping"].tolist()):
        start, end = examples[owner].spans[0]
        first, last = (encoded.char_to_token(window, character, sequence_index=1) for character in (start, end - 1))
        labels.append((0, 0) if first is None or last is None else (first, last))
    return labels
