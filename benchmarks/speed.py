"""How much faster perturbqa trains and evaluates than the plain baselines, measured in one run on real SQuAD.

All contenders get the same model, precision, dropout and examples. A timed step includes perturbing, tokenizing and
the optimizer. Each round draws new examples and rotates the order of the contenders.
"""

import copy
import json
import math
import os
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
from perturbqa.writing.writer import Writer

Work = Callable[[Sequence[Example]], object]
Clock = Callable[[], float]

SHARE = 0.25


def seconds(work: Callable[[], object], clock: Clock = time.perf_counter) -> float:
    started = clock()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return clock() - started


def race(
    contenders: dict[str, Work], batches: list[list[Example]], clock: Clock = time.perf_counter
) -> dict[str, list[float]]:
    for work in contenders.values():
        work(batches[0][:1])  # allocates the optimizer's state
    names = list(contenders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn, batch in enumerate(batches):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            times[name].append(seconds(partial(contenders[name], batch), clock))
            say(f"round {turn + 1}, {name}: {times[name][-1]:.1f} s")
    return times


def evaluate_views(reader: Reader | Writer, examples: Sequence[Example]) -> None:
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


def matmul_rate(hardware: Hardware, clock: Clock) -> float:
    """The best of several large products, in floating-point operations a second."""
    size = 2048 if hardware.device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=hardware.device)
    with hardware.autocast(), hardware.kernels():
        return 2 * size**3 / min(seconds(lambda: torch.nn.functional.linear(matrix, matrix), clock) for _ in range(10))


def evaluation_profile(reader: Reader, examples: Sequence[Example], clock: Clock) -> dict[str, float]:
    """What bounds the gain: the time in linear layers, whose cost is the same for every token, and the tokens."""
    inputs, linear = [], []
    hooks = [reader.model.register_forward_pre_hook(lambda _, __, given: inputs.append(given), with_kwargs=True)]
    for layer in (module for module in reader.model.modules() if isinstance(module, torch.nn.Linear)):
        hooks.append(layer.register_forward_pre_hook(lambda *_: linear.append(-clock())))
        hooks.append(layer.register_forward_hook(lambda *_: linear.append(clock())))
    total = seconds(partial(evaluate_views, reader, examples), clock)
    for hook in hooks:
        hook.remove()
    masks = [given["attention_mask"] for given in inputs]
    real = sum(int(mask.sum()) for mask in masks)
    return {
        "share_in_linear_layers": round(math.fsum(linear) / total, 2),
        "padded_per_real_token": round(sum(map(len, masks)) * reader.config.max_length / real, 2),
        "computed_per_real_token": round(sum(mask.numel() for mask in masks) / real, 2),
    }


def waiting_times(trainer: Trainer, batches: list[list[Example]]) -> dict[str, list[float]]:
    """Seconds by the wall for which a step waits for its windows. The first is left out: nothing runs before it."""
    times: dict[str, list[float]] = {}
    steps = [(batch, 0, number) for number, batch in enumerate(batches)]
    for name, prepared in (
        ("in_turn", (trainer.prepare(*step) for step in steps)),
        ("ahead", trainer.prepare_ahead(steps)),
    ):
        waits, started = [], time.perf_counter()
        for step in prepared:
            waits.append(time.perf_counter() - started)
            trainer.step(step, 0.0)
            started = time.perf_counter()
        times[name] = waits[1:]
    return times


def measure(
    data_dir: Path | None, model: str, rounds: int, batch_size: int, precision: str, clock: Clock
) -> dict[str, Any]:
    config = load_config("paper", precision=precision, batch_size=batch_size)
    lambdas = dict.fromkeys(config.perturbations, 0.1)
    reader = Reader.load(model, config, new_head_seed=0)
    hardware = reader.hardware
    training_set, dev_set = (read(locate(name, data_dir)).examples for name in ("squad_train", "squad_dev"))

    def batches(examples: list[Example], count: int = rounds) -> list[list[Example]]:
        return [subsample(examples, count * batch_size)[turn::count] for turn in range(count)]

    baselines = {
        name: Baseline(copy.deepcopy(reader.model), reader.tokenizer, config, padding, hardware.autocast)
        for name, padding in (("padded", "max_length"), ("dynamic", "longest"))
    }
    plain = {name: partial(evaluate_views_plainly, baseline) for name, baseline in baselines.items()}
    times = {"eval": race({"perturbqa": partial(evaluate_views, reader), **plain}, batches(dev_set), clock)}

    tokens: list[int] = []

    def stepper(trainer: Trainer, counted: list[int]) -> Work:
        return lambda batch: counted.append(
            trainer.step(trainer.prepare(batch, 0, len(counted)), config.learning_rate).counts["tokens"]
        )

    training = batches(training_set)
    sampled = Trainer(
        Reader.load(model, config.model_copy(update={"entropy_share": SHARE}), new_head_seed=0), lambdas, 0
    )
    ours = {"perturbqa": stepper(Trainer(reader, lambdas, 0), tokens), "sampled": stepper(sampled, [])}
    plain = {name: partial(baseline.step, lambdas=lambdas) for name, baseline in baselines.items()}
    times["train"] = race(ours | plain, training, clock)

    pairs = {f"{task}_vs_{name}": (own["perturbqa"], own[name]) for task, own in times.items() for name in own}
    pairs = {name: pair for name, pair in pairs.items() if not name.endswith(("perturbqa", "sampled"))}
    pairs["sampled_vs_exact"] = times["train"]["sampled"], times["train"]["perturbqa"]
    result: dict[str, Any] = {"spread": {}}
    for name, pair in pairs.items():
        ratios = [slow / fast for fast, slow in zip(*pair, strict=True)]
        result[name] = round(statistics.median(ratios), 2)
        result["spread"][name] = [round(min(ratios), 2), round(max(ratios), 2)]

    waits = times["waiting"] = waiting_times(sampled, batches(training_set, rounds + 1))
    result["wait_saved_ahead"] = round(1 - sum(waits["ahead"]) / sum(waits["in_turn"]), 3)

    # Forward and backward make 6 operations per weight and real token. Attention and padding are not counted as work.
    weights = sum(m.weight.numel() for m in reader.model.modules() if isinstance(m, torch.nn.Linear))
    useful_rate, peak = 6 * weights * sum(tokens[1:]) / sum(times["train"]["perturbqa"]), matmul_rate(hardware, clock)
    result |= {"matmul_share": round(useful_rate / peak, 2), "matmul_gflops": round(peak / 1e9)}
    if hardware.device.type == "cpu":  # a GPU's layers return before they are done
        result["eval_profile"] = evaluation_profile(reader, subsample(dev_set, rounds * batch_size), clock)

    result["mixed_precision"], result["mixed_precision_gain"] = native_precision(hardware.device), None
    if result["mixed_precision"] != "fp32":
        readers = {
            name: Reader.load(model, config, new_head_seed=0, hardware=replace(hardware, precision=name))
            for name in ("fp32", result["mixed_precision"])
        }
        steppers = {name: stepper(Trainer(own, lambdas, 0), []) for name, own in readers.items()}
        exact, mixed = race(steppers, training, clock).values()
        result["mixed_precision_gain"] = round(sum(exact) / sum(mixed), 2)
    setting = {"model": model, "hardware": hardware.describe(), "precision": hardware.precision}
    return result | setting | {"clock": clock.__name__, "rounds": rounds, "batch_size": batch_size, "seconds": times}


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path))
@click.option("--model", default="sentence-transformers/all-MiniLM-L6-v2", show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=2, show_default=True)
@click.option("--batch-size", type=click.IntRange(1), default=32, show_default=True)
@click.option("--precision", default="fp32", show_default=True, help="Of all contenders alike.")
@click.option("--cpu-time", is_flag=True, help="Use one thread and count its CPU time, for cores that are shared.")
@click.option("--json", "as_json", is_flag=True)
def main(cpu_time: bool, as_json: bool, **options: Any) -> None:
    if cpu_time:
        if torch.cuda.is_available() or torch.backends.mps.is_available():
            raise click.ClickException("--cpu-time would not count the work of this machine's GPU")
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        torch.set_num_threads(1)
    try:
        result = measure(**options, clock=time.process_time if cpu_time else time.perf_counter)
    except PerturbQAError as error:
        raise click.ClickException(str(error)) from error
    click.echo(json.dumps(result) if as_json else "\n".join(f"{name}: {value}" for name, value in result.items()))


if __name__ == "__main__":
    main()
