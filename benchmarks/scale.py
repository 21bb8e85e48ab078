"""How time and memory grow with the number of questions and the length of contexts.

The encoder is tiny and random, with a real tokenizer, so that what shows is perturbqa's own cost. Each measurement
has a process of its own. Time is its CPU time, and memory its peak above what it held once the model was loaded.
"""

import gzip
import json
import math
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import click
import transformers
from speed import evaluate_views

from perturbqa import Reader, load_config, locate, read, train
from perturbqa.data.example import subsample
from perturbqa.data.json_values import json_values
from perturbqa.data.text_file import TextFile
from perturbqa.model.loading import load_tokenizer
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.progress import say
from perturbqa.runs.by_name import trainer_for
from perturbqa.study.datasets import Datasets
from perturbqa.study.evaluation import evaluate
from perturbqa.study.spool import Spool

QUESTIONS = 100
SEARCHQA_QUESTIONS = 17_000


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def tiny_reader() -> Reader:
    tokenizer = load_tokenizer("FacebookAI/roberta-base")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    shape = transformers.RobertaConfig(vocab_size=len(tokenizer), max_position_embeddings=514, **sizes)
    return Reader(transformers.RobertaForQuestionAnswering(shape), tokenizer, load_config("paper", epochs=1))


def measure(task: str, data: Path | None, questions: int = 0, repeats: int = 1) -> dict[str, float]:
    reader = tiny_reader()
    lambdas = dict.fromkeys(reader.config.perturbations, 1.0)
    examples = subsample(read(locate("squad_dev", data)).examples, questions) if questions else []
    examples = [replace(example, context=" ".join([example.context] * repeats)) for example in examples]
    spool = Spool()
    if task == "evaluate again":
        evaluate_views(tiny_reader(), examples, spool)
    in_the_model: list[float] = []
    reader.model.register_forward_pre_hook(lambda *_: in_the_model.append(-time.thread_time()))
    reader.model.register_forward_hook(lambda *_: in_the_model.append(time.thread_time()))
    loaded, started = peak_megabytes(), time.process_time()
    if task == "prepare":
        datasets = Datasets(reader.config, data)
        datasets.sha256(reader.config.train_data)
        examples = datasets.for_training(reader.config)
        trainer = trainer_for(reader, lambdas, 0)
        trainer.step(trainer.prepare(examples[: reader.config.batch_size], 0, 0), 0.0)
    elif task == "train":
        train(reader, examples, lambdas)
    elif task in ("evaluate", "evaluate again"):
        evaluate_views(reader, examples, spool)
    else:
        examples = read(str(data)).examples
        evaluate(reader, examples, View(CLEAN))
    elapsed = time.process_time() - started
    return {
        "questions": len(examples),
        "seconds": round(elapsed, 1),
        "seconds_outside_forward": round(elapsed - math.fsum(in_the_model), 2),
        "megabytes": round(peak_megabytes() - loaded),
    }


def write_full_size_searchqa(source: Path, target: Path) -> None:
    """Repeat the file's lines, each with its own id and text, until it is as long as the official one."""
    rows = [row for _, row in json_values(TextFile.of(source)) if "qas" in row]
    with gzip.open(target, "wt", compresslevel=1, encoding="utf-8") as file:
        for number in range(SEARCHQA_QUESTIONS):
            row = rows[number % len(rows)]
            own = {"context": f"{row['context']} {number}", "qas": [row["qas"][0] | {"qid": str(number)}]}
            file.write(json.dumps(row | own) + "\n")


@click.command(help=__doc__)
@click.option("--data-dir", type=click.Path(path_type=Path))
def main(data_dir: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        searchqa = Path(folder, "searchqa.jsonl.gz")
        write_full_size_searchqa(locate("searchqa", data_dir), searchqa)
        cases: dict[str, tuple[object, ...]] = {"SQuAD train, up to the end of the first step": ("prepare", data_dir)}
        for task in ("train", "evaluate"):
            cases[f"{task}, 1x"] = (task, data_dir, QUESTIONS)
            cases[f"{task}, 10x questions"] = (task, data_dir, 10 * QUESTIONS)
            cases[f"{task}, 10x context"] = (task, data_dir, QUESTIONS, 10)
        cases["evaluate again, 10x questions"] = ("evaluate again", data_dir, 10 * QUESTIONS)
        cases["SearchQA at full size"] = ("read and evaluate", searchqa)
        results = {}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            for name, arguments in cases.items():
                results[name] = pool.submit(measure, *arguments).result()
                say(f"{name}: {results[name]}")
    click.echo(json.dumps(results))


if __name__ == "__main__":
    main()
