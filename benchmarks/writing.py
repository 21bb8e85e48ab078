"""How much faster an audit of a model that writes is than asking it one question at a time, on real SQuAD.

Both contenders get the same prompts, clean and through the four perturbations, and decode greedily in fp32.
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
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.writing.writer import Writer


@torch.inference_mode()
def one_at_a_time(writer: Writer, examples: Sequence[Example]) -> None:
    """With transformers' `generate`, which the audit calls on batches of prompts of similar length."""
    for name in (CLEAN, *writer.config.perturbations):
        for example in examples:
            ids = torch.tensor([writer.prompt(View(name)(example).example).ids], device=writer.hardware.device)
            with writer.hardware.kernels():
                writer.model.generate(
                    ids,
                    attention_mask=torch.ones_like(ids),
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
    contenders = {"perturbqa": evaluate_views, "one_at_a_time": one_at_a_time}
    batches = [examples[turn::rounds] for turn in range(rounds)]
    clock = time.process_time if cpu_time else time.perf_counter
    times = race({name: partial(work, writer) for name, work in contenders.items()}, batches, clock)
    ratios = [alone / ours for ours, alone in zip(times["perturbqa"], times["one_at_a_time"], strict=True)]
    result = {
        "audit_vs_one_at_a_time": round(statistics.median(ratios), 2),
        "spread": [round(min(ratios), 2), round(max(ratios), 2)],
        "model": model,
        "hardware": writer.hardware.describe(),
        "seconds": times,
    }
    click.echo(json.dumps(result))


if __name__ == "__main__":
    main()
