"""How much faster perturbqa trains and evaluates than the plain baselines, measured in one run on real SQuAD.

All contenders get the same model, precision, dropout and examples. Each round draws new examples and rotates the order
of the contenders. On a CPU, a timed step includes perturbing, tokenizing and the optimizer. On a GPU, every contender's
steps are made and rehearsed beforehand, since any of them could use worker processes and compiles only once.
"""

import json
import math
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import click
import torch
from baseline import Baseline

from perturbqa import Example, PerturbQAError, Reader, load_config, locate, read, train
from perturbqa.data.example import subsample
from perturbqa.metrics import f1
from perturbqa.model.hardware import Hardware, native_precision
from perturbqa.model.training import Trainer
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.progress import say
from perturbqa.runs.by_name import trainer_for
from perturbqa.study.evaluation import evaluate
from perturbqa.study.spool import Spool
from perturbqa.writing.writer import Writer

T = TypeVar("T")
Work = Callable[[Sequence[Example]], object]
Clock = Callable[[], float]

SHARE = 0.25
RATIOS = {  # the task, our contender, and the one that it is held against
    "train_vs_padded": ("train", "perturbqa", "padded"),
    "train_vs_compiled": ("train", "perturbqa", "compiled"),
    "train_vs_dynamic": ("train", "perturbqa", "dynamic"),
    "sampled_vs_padded": ("train", "sampled", "padded"),
    "sampled_vs_exact": ("train", "sampled", "perturbqa"),
    "none_vs_padded": ("train", "none", "none_padded"),
    "eval_vs_padded": ("eval", "perturbqa", "padded"),
    "eval_vs_dynamic": ("eval", "perturbqa", "dynamic"),
    "eval_again_vs_padded": ("eval", "again", "padded"),
}


@dataclass(frozen=True)
class Scale:
    """How much each contender does in a round."""

    steps: int
    evaluation_batches: int
    compiles: bool  # whether training is rehearsed, and the padded baseline also runs under `torch.compile`


ON_A_CPU = Scale(steps=1, evaluation_batches=1, compiles=False)
ON_A_GPU = Scale(steps=14, evaluation_batches=64, compiles=True)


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


def evaluate_views(reader: Reader | Writer, examples: Sequence[Example], spool: Spool | None = None) -> None:
    """Score the five dev views. With a spool, a second call is like a study's second run."""
    clean = None
    for name in (CLEAN, *reader.config.perturbations):
        kept = (spool, f"{name} of {len(examples)} from {examples[0].id}") if spool else None
        rows = evaluate(reader, examples, View(name), clean, kept)
        clean = clean or rows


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


def waiting_times(trainer: Trainer, examples: Sequence[Example]) -> dict[str, list[float]]:
    """Seconds by the wall for which a step waits for its windows. The first is left out: nothing runs before it."""
    batches = in_steps(examples, trainer.reader.config.batch_size)
    steps = [(batch, 0, number) for number, batch in enumerate(batches)]
    ways = {"in_turn": (trainer.prepare(*step) for step in steps), "ahead": trainer.prepare_ahead(steps)}
    times: dict[str, list[float]] = {}
    for name, prepared in ways.items():
        waits = []
        started = time.perf_counter()
        for step in prepared:
            waits.append(time.perf_counter() - started)
            trainer.step(step, 0.0)
            trainer.reader.hardware.wait()
            started = time.perf_counter()
        times[name] = waits[1:]
    return times


def in_steps(examples: Sequence[Example], batch_size: int) -> list[tuple[Example, ...]]:
    return [tuple(examples[first : first + batch_size]) for first in range(0, len(examples), batch_size)]


def stepping(prepare: Callable[[Sequence[Example]], T], take: Callable[[T], object], batch_size: int) -> Work:
    """Trains on some examples. Steps that it has taken before, in a rehearsal, are not prepared again."""
    prepared = cache(prepare)

    def work(examples: Sequence[Example]) -> None:
        for batch in in_steps(examples, batch_size):
            take(prepared(batch))

    return work


def our_steps(trainer: Trainer) -> Work:
    config = trainer.reader.config
    take = partial(trainer.step, learning_rate=config.learning_rate)
    return stepping(partial(trainer.prepare, epoch=0, number=0), take, config.batch_size)


def plain_steps(baseline: Baseline, lambdas: dict[str, float]) -> Work:
    prepare = partial(baseline.prepare, lambdas=lambdas, seed=0, epoch=0)
    return stepping(prepare, baseline.update, baseline.config.batch_size)


def rehearse(contenders: Iterable[Work], batches: list[list[Example]]) -> None:
    """Do the work once untimed, so that the race finds its inputs made, its code compiled and its graphs recorded."""
    for work in contenders:
        for batch in batches:
            work(batch)


def whole_run(reader: Reader, examples: Sequence[Example], lambdas: dict[str, float]) -> dict[str, float]:
    """`train` as a user calls it on a GPU: with its workers, the check, compiling and recording."""
    torch.cuda.reset_peak_memory_stats()
    history = train(reader, examples, lambdas)
    gigabytes = torch.cuda.max_memory_reserved() / 1e9
    return {"steps": history.steps, "seconds": round(history.seconds, 1), "gigabytes": round(gigabytes, 1)}


def ratios(times: dict[str, dict[str, list[float]]]) -> dict[str, Any]:
    """The median over the rounds of each ratio whose two sides were timed, and its range."""
    result: dict[str, Any] = {"spread": {}}
    for name, (task, ours, theirs) in RATIOS.items():
        if theirs in times[task]:
            rounds = [slow / fast for fast, slow in zip(times[task][ours], times[task][theirs], strict=True)]
            result[name] = round(statistics.median(rounds), 2)
            result["spread"][name] = [round(min(rounds), 2), round(max(rounds), 2)]
    return result


def measure(
    data_dir: Path | None,
    model: str,
    rounds: int,
    batch_size: int,
    precision: str,
    clock: Clock,
    scale: Scale | None = None,
) -> dict[str, Any]:
    config = load_config("paper", precision=precision, batch_size=batch_size, epochs=1)
    lambdas = dict.fromkeys(config.perturbations, 0.1)
    hardware = Hardware.detect(config)
    is_gpu = hardware.device.type == "cuda"
    scale = scale or (ON_A_GPU if is_gpu else ON_A_CPU)
    training_set, dev_set = (read(locate(name, data_dir)).examples for name in ("squad_train", "squad_dev"))

    def load(precision: str = hardware.precision, **settings: float) -> Reader:
        in_precision = replace(hardware, precision=precision)
        return Reader.load(model, config.changed(**settings), new_head_seed=0, hardware=in_precision)

    def each_round(examples: list[Example], steps: int) -> list[list[Example]]:
        return [subsample(examples, rounds * steps * batch_size)[turn::rounds] for turn in range(rounds)]

    result: dict[str, Any] = {}
    if is_gpu:  # first, while it has the GPU to itself
        result["sampled_run"] = whole_run(load(entropy_share=SHARE), training_set, lambdas)

    reader = load()
    baselines = {
        name: Baseline(load().model, reader.tokenizer, config, padding, hardware.autocast)
        for name, padding in (("padded", "max_length"), ("dynamic", "longest"))
    }
    questions = each_round(dev_set, scale.evaluation_batches)
    again = partial(evaluate_views, load(), spool=Spool())
    rehearse([again], questions)
    plain = {name: partial(evaluate_views_plainly, baseline) for name, baseline in baselines.items()}
    times = {"eval": race({"perturbqa": partial(evaluate_views, reader), "again": again, **plain}, questions, clock)}

    if scale.compiles:
        baselines["compiled"] = replace(baselines["padded"], model=torch.compile(load().model))
    trainers = {
        "perturbqa": trainer_for(reader, lambdas, 0),
        "sampled": trainer_for(load(entropy_share=SHARE), lambdas, 0),
        "none": trainer_for(load(), {}, 0),
    }
    training = each_round(training_set, scale.steps)

    def race_training(contenders: dict[str, Work]) -> dict[str, list[float]]:
        if scale.compiles:
            rehearse(contenders.values(), training)
        return race(contenders, training, clock)

    times["train"] = race_training(
        {name: our_steps(trainer) for name, trainer in trainers.items()}
        | {name: plain_steps(baseline, lambdas) for name, baseline in baselines.items()}
        | {"none_padded": plain_steps(baselines["padded"], {})}
    )
    result |= ratios(times)
    result["packed"] = all(trainer.engine.is_packed for trainer in trainers.values())

    waiting = subsample(training_set, (rounds * scale.steps + 1) * batch_size)
    waits = times["waiting"] = waiting_times(trainers["sampled"], waiting)
    result["wait_saved_ahead"] = round(1 - sum(waits["ahead"]) / sum(waits["in_turn"]), 3)
    for trainer in trainers.values():
        trainer.engine.close()

    # Forward and backward make 6 operations per weight and real token. Attention and padding are not counted as work.
    weights = sum(m.weight.numel() for m in reader.model.modules() if isinstance(m, torch.nn.Linear))
    batches = (batch for examples in training for batch in in_steps(examples, batch_size))
    tokens = sum(trainers["perturbqa"].prepare(batch, 0, 0).counts["tokens"] for batch in batches)
    useful_rate = 6 * weights * tokens / sum(times["train"]["perturbqa"])
    peak = matmul_rate(hardware, clock)
    result |= {"matmul_share": round(useful_rate / peak, 2), "matmul_gflops": round(peak / 1e9)}
    if hardware.device.type == "cpu":  # a GPU's layers return before they are done
        result["eval_profile"] = evaluation_profile(load(), subsample(dev_set, rounds * batch_size), clock)

    mixed_precision = native_precision(hardware.device)
    result |= {"mixed_precision": mixed_precision, "mixed_precision_gain": None}
    if mixed_precision != "fp32":
        contenders = {name: our_steps(trainer_for(load(name), lambdas, 0)) for name in ("fp32", mixed_precision)}
        exact, mixed = race_training(contenders).values()
        result["mixed_precision_gain"] = round(sum(exact) / sum(mixed), 2)
    setting = {"model": model, "hardware": hardware.describe(), "precision": hardware.precision}
    return result | setting | {"clock": clock.__name__, "rounds": rounds, "batch_size": batch_size, "seconds": times}


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path))
@click.option("--model", default="sentence-transformers/all-MiniLM-L6-v2", show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=2, show_default=True)
@click.option("--batch-size", type=click.IntRange(1), default=32, show_default=True)
@click.option("--precision", default="fp32", show_default=True, help="Of all contenders alike. Packing needs bf16.")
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
