"""Time EntropyTrainer beside a plain Trainer that pads every window, on the same examples and the same loss."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import torch
import transformers
from baseline import Baseline
from speed import Clock, race

from perturbqa import EntropyTrainer, Example, Reader, load_config, read
from perturbqa.data.example import subsample
from perturbqa.perturbations.registry import PAPER

LAMBDAS = dict.fromkeys(PAPER, 0.1)


class PaddedTrainer(transformers.Trainer):
    """What a user of `run_qa` would write: one padded batch for each term."""

    def __init__(self, baseline: Baseline, lambdas: Mapping[str, float], **options: Any) -> None:
        super().__init__(baseline.model, data_collator=lambda examples: {"examples": examples}, **options)
        self.baseline = baseline
        self.lambdas = lambdas

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> torch.Tensor:
        model.train()
        loss = self.baseline.backward(inputs["examples"], self.lambdas, self.args.seed, epoch=0)
        return torch.tensor(loss, device=self.args.device)


def measure(
    data_dir: Path | None, model: str, rounds: int, steps: int, batch_size: int, clock: Clock
) -> dict[str, Any]:
    """Each round is one whole `train()` of each, from making the trainer to its last step, in fp32."""
    size = steps * batch_size
    examples = subsample([example for example in read("squad_dev", data_dir).examples if example.spans], rounds * size)
    config = load_config("paper", precision="fp32")
    ours, theirs = (Reader.load(model, config, new_head_seed=0) for _ in range(2))
    baseline = Baseline(theirs.model, theirs.tokenizer, config)
    with TemporaryDirectory() as out:
        args = transformers.TrainingArguments(
            out,
            per_device_train_batch_size=batch_size,
            num_train_epochs=1,
            save_strategy="no",
            dataloader_pin_memory=False,
        )

        def train_ours(batch: list[Example]) -> None:
            tokenizer = ours.tokenizer
            EntropyTrainer(ours.model, args, processing_class=tokenizer, train_dataset=batch, lambdas=LAMBDAS).train()

        def train_padded(batch: list[Example]) -> None:
            PaddedTrainer(baseline, LAMBDAS, args=args, train_dataset=batch).train()

        batches = [examples[first : first + size] for first in range(0, len(examples), size)]
        times = race({"EntropyTrainer": train_ours, "padded": train_padded}, batches, clock)
    ratios = [round(padded / entropy, 2) for entropy, padded in zip(*times.values(), strict=True)]
    overall = round(sum(times["padded"]) / sum(times["EntropyTrainer"]), 2)
    return {"trainer_vs_padded": overall, "by_round": ratios, "hardware": ours.hardware.describe(), "seconds": times}


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path))
@click.option("--model", default="sentence-transformers/all-MiniLM-L6-v2", show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--steps", type=click.IntRange(1), default=2, show_default=True, help="In each round.")
@click.option("--batch-size", type=click.IntRange(1), default=8, show_default=True)
@click.option("--cpu-time", is_flag=True, help="Use one thread and count its CPU time, for cores that are shared.")
def main(cpu_time: bool, **options: Any) -> None:
    if cpu_time:
        os.environ |= {"TOKENIZERS_PARALLELISM": "false", "CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "true"}
        torch.set_num_threads(1)
    click.echo(json.dumps(measure(**options, clock=time.process_time if cpu_time else time.perf_counter)))


if __name__ == "__main__":
    main()
