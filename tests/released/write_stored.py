"""Write `stored.zip` with the release a54b8a0: PYTHONPATH=ITS_CHECKOUT python tests/released/write_stored.py

The archive holds what a user of that release would have on disk, and `expected.json`, what the release read from it.
Its model is a random one of a few kB, and its human answers are scripted.
"""

import contextlib
import hashlib
import json
import shutil
import string
import sys
import tempfile
from pathlib import Path

import perturbqa
from perturbqa.config import sources_folder
from perturbqa.study import jobs
from perturbqa.study.provenance import current_commit

PLUGIN = """import perturbqa


@perturbqa.register
def backwards(example, rng):
    return " ".join(reversed(example.context.split()))
"""
SETTINGS = {
    "models": "model",
    "reference_models": "model",
    "tokenizers": "model",
    "trainable_layers": "null",
    "train_size": 12,
    "eval_size": 4,
    "search_size": 4,
    "batch_size": 2,
    "precision": "fp32",
    "entropy_over": "padded",
    "pad_stand_ins": 4,
    "max_length": 256,
    "overlap": 16,
    "checkpoint_steps": 4,
}
LAMBDAS = {"del_func": 1.0, "shuf_word": 0.5}
COLUMNS = ["model", "condition", "seed", "weight", "spacing", "data", "view", "keep_answer", "id", "unit", "counted"]
COLUMNS += ["start", "end", "em", "f1", "entropy", "ceiling", "confidence", "first_position", "effect", "changed"]


def row_digests(study):
    """For each experiment, the number of its rows and a checksum of them."""
    config = study.config
    experiments = {
        tests.__name__: jobs.grid_jobs(config, tests(config))
        for tests in (jobs.dev_tests, jobs.ood_tests, jobs.adversarial_tests)
    }
    experiments |= {own.__name__: own(config) for own in (jobs.reference_jobs, jobs.spacing_jobs)}
    experiments |= {name: jobs.search_jobs(config, config.models[0], name) for name in config.search}
    frames = {name: study.results(own)[COLUMNS] for name, own in experiments.items()}
    return {
        name: [len(frame), hashlib.sha256(frame.to_csv(lineterminator="\n").encode()).hexdigest()]
        for name, frame in frames.items()
    }


def train_directly(folder):
    config = perturbqa.load_config("demo", **SETTINGS)
    reader = perturbqa.Reader.load("model", config)
    return perturbqa.train(reader, perturbqa.read("sample_train").examples[:12], LAMBDAS, 3, folder)


def _save_model():
    import torch
    import transformers

    signs = string.ascii_lowercase + string.digits + ".,?'-"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *signs, *(f"##{sign}" for sign in signs)]
    transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained("model")
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    config = transformers.BertConfig(
        vocab_size=len(pieces), **sizes, max_position_embeddings=256, initializer_range=0.5
    )
    torch.manual_seed(0)
    transformers.BertForQuestionAnswering(config).save_pretrained("model")


def _interrupt_a_run():
    from unittest.mock import patch

    study = perturbqa.Study(out="interrupted", **SETTINGS)
    with patch.object(perturbqa.Reader, "save", side_effect=KeyboardInterrupt), contextlib.suppress(KeyboardInterrupt):
        study.training(study.run("del_func"))


def _score_scripted_answers():
    from click.testing import CliRunner

    from perturbqa.cli import main

    CliRunner().invoke(main, ["human", "export", "sample_dev", "--out", "human", "--per-perturbation", "2"])
    lines = ["task_id,person,span,text"]
    for task in json.loads(Path("human/answer_key.json").read_bytes())["tasks"]:
        start = task["context"].find(task["gold"][0])
        span = f"chars[{start}:{start + len(task['gold'][0])}]" if start >= 0 else "no_answer"
        lines += [f"{task['id']},script-a,{span},", f"{task['id']},script-b,no_answer,"]
    Path("human/answers.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return json.loads(CliRunner().invoke(main, ["human", "score", "human", "human/answers.csv", "--json"]).stdout)


def _write():
    _save_model()
    _interrupt_a_run()
    expected = {"published": row_digests(perturbqa.Study("published")), "human": _score_scripted_answers()}
    expected["curves"] = train_directly(Path("half_done")).curves
    Path("mine.py").write_text(PLUGIN, encoding="utf-8")
    study = perturbqa.Study(out="study", plugins="mine.py", **SETTINGS)
    study.complete_all()
    expected["study"] = row_digests(study)
    for folder in ("study/checkpoints", "study/resume", "study/.locks", "interrupted/.locks"):
        shutil.rmtree(folder)
    shutil.copytree(sources_folder() / "notebooks", "notebooks")
    Path("expected.json").write_text(json.dumps(expected), encoding="utf-8")


if __name__ == "__main__":
    if not current_commit().startswith("a54b8a0"):
        sys.exit("Put a checkout of a54b8a0 on PYTHONPATH")
    archive = Path(__file__).resolve().with_name("stored")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _write()
        shutil.make_archive(str(archive), "zip")
