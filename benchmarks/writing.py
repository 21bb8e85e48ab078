"""How much faster an audit of a model that writes is than asking it one question at a time, on real SQuAD.

All contenders get the same prompts, clean and through the four perturbations, and decode greedily in fp32.
"""

import json
import statistics
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import torch
from speed import evaluate_views, race

from perturbqa import Example, PerturbQAError, load_config, locate, read
from perturbqa.data.example import subsample
from perturbqa.model.writer import Writer
from perturbqa.perturbations.view import CLEAN, View

BATCH = 16


@torch.inference_mode()
def generate(writer: Writer, size: int, examples: Sequence[Example]) -> None:
    """With transformers' `generate`, on batches of prompts of similar length."""
    tokenizer = writer.tokenizer
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    side = "right" if writer.model.config.is_encoder_decoder else "left"
    for name in (CLEAN, *writer.config.perturbations):
        prompts = sorted((writer.prompt(View(name)(example).example).ids for example in examples), key=len)
        for start in range(0, len(prompts), size):
            batch = tokenizer.pad({"input_ids": prompts[start : start + size]}, padding_side=side, return_tensors="pt")
            with writer.hardware.kernels():
                writer.model.generate(
                    **batch.to(writer.hardware.device),
                    do_sample=False,
                    max_new_tokens=writer.config.max_answer_length + 1,
                    output_logits=True,
                    return_dict_in_generate=True,
                )


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path))
@click.option("--model", default="google/flan-t5-small", show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=2, show_default=True)
@click.option("--questions", type=click.IntRange(1), default=128, show_default=True, help="In each round.")
@click.option("--cpu-time", is_flag=True, help="Use one thread and count its CPU time, for cores that are shared.")
def main(data_dir: Path | None, model: str, rounds: int, questions: int, cpu_time: bool) -> None:
    if cpu_time:
        torch.set_num_threads(1)
    try:
        writer = Writer.load(model, load_config("paper"))
        examples = subsample(read(locate("squad_dev", data_dir)).examples, rounds * questions)
    except PerturbQAError as error:
        raise click.ClickException(str(error)) from error
    if cpu_time and writer.hardware.device.type != "cpu":
        raise click.ClickException("--cpu-time would not count the work of this machine's GPU")
    others = {"one_at_a_time": partial(generate, writer, 1), "batched_generate": partial(generate, writer, BATCH)}
    batches = [examples[turn::rounds] for turn in range(rounds)]
    clock = time.process_time if cpu_time else time.perf_counter
    times = race({"perturbqa": partial(evaluate_views, writer), **others}, batches, clock)
    ratios = {
        f"audit_vs_{name}": [slow / fast for fast, slow in zip(times["perturbqa"], times[name], strict=True)]
        for name in others
    }
    result = {name: round(statistics.median(own), 2) for name, own in ratios.items()}
    spread = {name: [round(min(own), 2), round(max(own), 2)] for name, own in ratios.items()}
    click.echo(
        json.dumps(
            result | {"spread": spread, "model": model, "hardware": writer.hardware.describe(), "seconds": times}
        )
    )


if __name__ == "__main__":
    main()
