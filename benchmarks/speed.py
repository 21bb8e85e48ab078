"""How much faster perturbqa trains and evaluates than the plain baselines, measured in one run on real SQuAD.

All contenders get the same model, precision, dropout and examples. A timed step includes perturbing, tokenizing and
the optimizer. Each round draws new examples and rotates the order of the contenders.
"""

import copy
import json
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click
import torch
from baseline import Baseline

from perturbqa import Example, PerturbQAError, Reader, load_config, locate, read
from perturbqa.data.example import subsample
from perturbqa.metrics import f1
from perturbqa.model.hardware import Hardware, native_precision
from perturbqa.model.training import Trainer
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.progress import say
from perturbqa.study.evaluation import evaluate

Work = Callable[[Sequence[Example]], object]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def race(contenders: dict[str, Work], batches: list[list[Example]]) -> dict[str, list[float]]:
    for work in contenders.values():
        work(batches[0][:1])  # allocates the optimizer's state
    names = list(contenders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn, batch in enumerate(batches):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            times[name].append(seconds(partial(contenders[name], batch)))
            say(f"round {turn + 1}, {name}: {times[name][-1]:.1f} s")
    return times


def evaluate_views(reader: Reader, examples: Sequence[Example]) -> None:
    clean = evaluate(reader, examples, View(CLEAN))
    for name in reader.config.perturbations:
        evaluate(reader, examples, View(name), clean)


def evaluate_views_plainly(baseline: Baseline, examples: Sequence[Example]) -> list[float]:
    scores = []
    for name in (CLEAN, *baseline.config.perturbations):
        shown = [View(name)(example) for example in examples]
        answers = baseline.predict([Example(p.original.id, p.question, p.context) for p in shown])
        scores += [f1(text, example.answers) for (text, _), example in zip(answers, examples, strict=True)]
    return scores


def matmul_rate(hardware: Hardware) -> float:
    """The best of several large products, in floating-point operations a second."""
    size = 2048 if hardware.device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=hardware.device)
    with hardware.autocast(), hardware.kernels():
        return 2 * size**3 / min(seconds(lambda: torch.nn.functional.linear(matrix, matrix)) for _ in range(10))


def measure(data_dir: Path | None, model: str, rounds: int, batch_size: int, precision: str) -> dict[str, Any]:
    config = load_config("paper", precision=precision, batch_size=batch_size)
    lambdas = {name: config.stated_lambda(name) for name in config.perturbations}
    reader = Reader.load(model, config, new_head_seed=0)
    hardware = reader.hardware

    def batches(data: str) -> list[list[Example]]:
        examples = subsample(read(locate(data, data_dir)).examples, rounds * batch_size)
        return [examples[turn::rounds] for turn in range(rounds)]

    baselines = {
        name: Baseline(copy.deepcopy(reader.model), reader.tokenizer, config, padding, hardware.autocast)
        for name, padding in (("padded", "max_length"), ("dynamic", "longest"))
    }
    plain = {name: partial(evaluate_views_plainly, baseline) for name, baseline in baselines.items()}
    times = {"eval": race({"perturbqa": partial(evaluate_views, reader), **plain}, batches("squad_dev"))}

    tokens: list[int] = []

    def stepper(trainer: Trainer) -> Work:
        return lambda batch: tokens.append(trainer.step(batch, 0, 0, config.learning_rate)[1]["tokens"])

    training = batches("squad_train")
    plain = {name: partial(baseline.step, lambdas=lambdas) for name, baseline in baselines.items()}
    times["train"] = race({"perturbqa": stepper(Trainer(reader, lambdas, 0)), **plain}, training)

    result: dict[str, Any] = {"spread": {}}
    for task in ("train", "eval"):
        for name in baselines:
            ratios = [theirs / ours for theirs, ours in zip(times[task][name], times[task]["perturbqa"], strict=True)]
            result[f"{task}_vs_{name}"] = round(statistics.median(ratios), 2)
            result["spread"][f"{task}_vs_{name}"] = [round(min(ratios), 2), round(max(ratios), 2)]

    # Forward and backward make 6 operations per weight and real token. Attention and padding are not counted as work.
    weights = sum(m.weight.numel() for m in reader.model.modules() if isinstance(m, torch.nn.Linear))
    useful_rate, peak = 6 * weights * sum(tokens[1:]) / sum(times["train"]["perturbqa"]), matmul_rate(hardware)
    result |= {"matmul_share": round(useful_rate / peak, 2), "matmul_gflops": round(peak / 1e9)}

    result["mixed_precision"], result["mixed_precision_gain"] = native_precision(hardware.device), None
    if result["mixed_precision"] != "fp32":
        readers = {
            name: Reader.load(model, config, new_head_seed=0, hardware=replace(hardware, precision=name))
            for name in ("fp32", result["mixed_precision"])
        }
        exact, mixed = race({name: stepper(Trainer(r, lambdas, 0)) for name, r in readers.items()}, training).values()
        result["mixed_precision_gain"] = round(sum(exact) / sum(mixed), 2)
    setting = {"model": model, "hardware": hardware.describe(), "precision": hardware.precision}
    return result | setting | {"rounds": rounds, "batch_size": batch_size, "seconds": times}


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path))
@click.option("--model", default="sentence-transformers/all-MiniLM-L6-v2", show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=2, show_default=True)
@click.option("--batch-size", type=click.IntRange(1), default=32, show_default=True)
@click.option("--precision", default="fp32", show_default=True, help="Of all contenders alike.")
@click.option("--json", "as_json", is_flag=True)
def main(as_json: bool, **options: Any) -> None:
    try:
        result = measure(**options)
    except PerturbQAError as error:
        raise click.ClickException(str(error)) from error
    click.echo(json.dumps(result) if as_json else "\n".join(f"{name}: {value}" for name, value in result.items()))


if __name__ == "__main__":
    main()
