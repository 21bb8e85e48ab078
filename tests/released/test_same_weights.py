"""Records stay valid only while training gives what the release gave."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

TRAIN = """
import hashlib, sys, perturbqa
from safetensors.torch import save
print(perturbqa.__file__)
for model, layers in zip(sys.argv[1:], (None, 1, None)):
    settings = dict(batch_size=3, learning_rate=1e-3, token_budget=500, precision="fp32", trainable_layers=layers)
    reader = perturbqa.Reader.load(model, perturbqa.load_config("paper", **settings))
    lambdas = {"del_func": 5.0, "del_que": 0.1, "shuf_word": 5.0, "shuf_sent": 0.1}
    history = perturbqa.train(reader, perturbqa.read("sample_train").examples[:8], lambdas, seed=1)
    print(hashlib.sha256(save(reader.model.state_dict())).hexdigest(), history.curves, history.counts)
"""


@pytest.mark.slow
def test_on_one_cpu_process_in_fp32_the_weights_are_the_releases_bit_for_bit(from_history, tiny_model):
    command = [sys.executable, "-c", TRAIN, *map(tiny_model, ("bert", "distilbert", "roberta"))]
    results = []
    for folder in (from_history("a54b8a0", "perturbqa"), ROOT):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        source, *lines = subprocess.check_output(command, cwd=folder, env=environment, text=True).splitlines()
        assert Path(source).is_relative_to(folder) and len(lines) == 3
        results.append(lines)
    assert results[0] == results[1]
