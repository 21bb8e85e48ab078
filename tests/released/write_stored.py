"""Write `698afae.zip` with that release: PYTHONPATH=ITS_CHECKOUT python tests/released/write_stored.py

The archive holds what a user of the release would have on disk, and `expected.json`, what the release read from it.
Its model is a random one of a few kB, and its human answers are scripted. `a54b8a0.zip` was written likewise by that
release. It had no frames, so those of its study are noted here too, as 698afae read them.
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
from perturbqa.study.provenance import current_commit

HERE = Path(__file__).resolve().parent
PLUGIN = """import perturbqa


@perturbqa.register
def backwards(example, rng):
    return " ".join(reversed(example.context.split()))
"""
SETTINGS = {
    "models": "model",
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
EVERY_EXPERIMENT = {
    "models": "model,second",
    "conditions": "none,del_func,shuf_sent,backwards,all",
    "seeds": "0,1",
    "follow_up": "none,shuf_sent",
    "headline": "none,all",
    "ood_size": 2,
    "adversarial_size": 9,
    "reference_models": "model",
    "tokenizers": "model",
    "curve_sizes": "4,20",
    "pilot": "near_miss",
    "check_share": True,
    "entropy_share": 0.5,
    "search_train_size": 6,
}
LAMBDAS = {"del_func": 1.0, "shuf_word": 0.5}
EXPERIMENTS = ["cross_perturbation", "other_domains", "adversarial", "adversarial_variants", "headline"]
EXPERIMENTS += ["lambda_search", "entropy_share", "pilot", "learning_curve", "kept_answer", "spacing"]
LABELS = ["model", "condition", "seed", "train_size", "lambda", "test", "data", "view", "reading", "part", "id", "unit"]
MEASURES = ["f1", "em", "entropy", "ceiling", "confidence", "first_position", "effect", "changed", "start", "end"]


def frame_digests(preset):
    """For each experiment, the number of its rows and a checksum of them."""
    study = perturbqa.Study(preset)
    frames = {name: study.frame(name, extra=True)[LABELS + MEASURES] for name in EXPERIMENTS}
    lines = {name: sorted(frame.to_csv(index=False).splitlines()) for name, frame in frames.items()}
    return {name: [len(own) - 1, hashlib.sha256("".join(own).encode()).hexdigest()] for name, own in lines.items()}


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
    shutil.copytree("model", "second")
    Path("second/notes.txt").write_text("so that it is another model")
    _interrupt_a_run()
    expected = {"human": _score_scripted_answers(), "curves": train_directly(Path("half_done")).curves}
    Path("mine.py").write_text(PLUGIN, encoding="utf-8")
    perturbqa.Study(out="study", plugins="mine.py", **SETTINGS | EVERY_EXPERIMENT).complete_all()
    for folder in ("study/checkpoints", "study/resume", "study/.locks", "interrupted/.locks"):
        shutil.rmtree(folder)
    expected["frames"] = {name: frame_digests(name) for name in ("published", "published/minilm", "published/natural")}
    expected["frames"]["698afae"] = frame_digests("study/records")
    with tempfile.TemporaryDirectory() as earlier, contextlib.chdir(earlier):
        shutil.unpack_archive(HERE / "a54b8a0.zip")
        expected["frames"]["a54b8a0"] = frame_digests("study/records")
    Path("expected.json").write_text(json.dumps(expected), encoding="utf-8")


if __name__ == "__main__":
    if not current_commit().startswith("698afae"):
        sys.exit("Put a checkout of 698afae on PYTHONPATH")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        _write()
        shutil.make_archive(str(HERE / "698afae"), "zip")
