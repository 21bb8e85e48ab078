"""Does a BERT that is trained with stand-ins end where one trained with full padding does?

Both runs share their seed, examples and shuffles, and both are evaluated with full padding on the same questions.
"""

import json
from pathlib import Path

import click
import numpy as np

from perturbqa import Reader, load_config, locate, read, train
from perturbqa.data.example import subsample
from perturbqa.intervals import mean_interval
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.study.evaluation import evaluate

PERTURBATION = "del_func"


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path))
@click.option("--model", default="google/bert_uncased_L-2_H-128_A-2", show_default=True)
@click.option("--train-size", default=2000, show_default=True)
@click.option("--eval-size", default=500, show_default=True)
@click.option("--learning-rate", default=5e-4, show_default=True)
def main(data_dir: Path | None, model: str, train_size: int, eval_size: int, learning_rate: float) -> None:
    training = subsample(read(locate("squad_train", data_dir)).examples, train_size)
    dev = subsample(read(locate("squad_dev", data_dir)).examples, eval_size)
    recipe = {"epochs": 1, "batch_size": 8, "learning_rate": learning_rate, "precision": "fp32"}
    estimated, padded = load_config("paper", **recipe), load_config("paper", **recipe, pad_stand_ins=None)
    rows = {}
    for name, config in (("stand_ins", estimated), ("padded", padded)):
        reader = Reader.load(model, config, new_head_seed=0)
        train(reader, training, {PERTURBATION: 1.0})
        reader = Reader(reader.model, reader.tokenizer, padded)
        rows[name] = {view: evaluate(reader, dev, View(view)) for view in (CLEAN, PERTURBATION)}
    result = {}
    for view in (CLEAN, PERTURBATION):
        for metric, scale in (("entropy", 1), ("f1", 100)):
            values = {name: scale * np.array([getattr(own[view], metric)]) for name, own in rows.items()}
            means = {name: round(own.mean(), 3) for name, own in values.items()}
            difference = [round(bound, 3) for bound in mean_interval(np.subtract(*values.values()))]
            result[f"{view} {metric}"] = means | {"difference, low, high": difference}
    click.echo(json.dumps(result))


if __name__ == "__main__":
    main()
