"""How much faster fp32 is on this CPU with linear layers from oneDNN than with torch's default, in one run."""

import json
from dataclasses import replace
from functools import partial

import click
from speed import Work, evaluate_views, our_steps, race

from perturbqa import Reader, load_config, locate, read
from perturbqa.model.hardware import Hardware
from perturbqa.runs.by_name import trainer_for


@click.command(help=__doc__)
@click.option("--model", default="deepset/tinyroberta-squad2", show_default=True)
@click.option("--rounds", type=click.IntRange(1, 8), default=3, show_default=True)
def main(model: str, rounds: int) -> None:
    config = load_config("cpu")
    hardware, size = Hardware.detect(config), config.batch_size
    examples = read(locate("sample_dev")).examples
    batches = [examples[turn::rounds][:size] for turn in range(rounds)]
    readers = {
        name: Reader.load(model, config, hardware=replace(hardware, avoids_mkl=name == "oneDNN"))
        for name in ("default", "oneDNN")
    }

    def stepper(reader: Reader) -> Work:
        return our_steps(trainer_for(reader, {"shuf_word": 1}, 0))

    result = {}
    for task, work in (("eval", lambda reader: partial(evaluate_views, reader)), ("train", stepper)):
        default, onednn = race({name: work(reader) for name, reader in readers.items()}, batches).values()
        result[task] = sorted(round(theirs / ours, 2) for theirs, ours in zip(default, onednn, strict=True))
    click.echo(json.dumps(result | {"hardware": hardware.describe(), "used_here": hardware.avoids_mkl}))


if __name__ == "__main__":
    main()
