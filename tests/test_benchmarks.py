import gzip
import json
import shutil
import subprocess
from importlib import import_module

import pytest
import speed
from click.testing import CliRunner
from shuffle import shuffle_times
from support import REAL_DATA, ROOT, needs_real_data

from perturbqa import locate, read


def test_the_speed_benchmark_reports_the_ratios_of_its_own_timings(tmp_path, tiny_model, monkeypatch):
    monkeypatch.setattr(speed, "native_precision", lambda _: "bf16")
    monkeypatch.setattr(speed, "matmul_rate", lambda *_: 1e9)
    shutil.copy(locate("sample_dev"), tmp_path / "dev-v1.1.json")
    (tmp_path / "train-v1.1.json.gz").write_bytes(gzip.compress(locate("sample_train").read_bytes()))
    options = ["--data-dir", tmp_path, "--model", tiny_model("roberta"), "--rounds", 1, "--batch-size", 2, "--json"]
    result = json.loads(CliRunner().invoke(speed.main, list(map(str, options)), catch_exceptions=False).stdout)
    for task, baseline in (("train", "padded"), ("train", "dynamic"), ("eval", "padded")):
        times = result["seconds"][task]
        assert result[f"{task}_vs_{baseline}"] == round(times[baseline][0] / times["perturbqa"][0], 2)
    steps = result["seconds"]["train"]
    assert result["sampled_vs_exact"] == round(steps["perturbqa"][0] / steps["sampled"][0], 2)
    assert 1 < result["eval_profile"]["computed_per_real_token"] < result["eval_profile"]["padded_per_real_token"]
    assert 0 < result["eval_profile"]["share_in_linear_layers"] < 1
    assert result["mixed_precision_gain"] is not None


@pytest.mark.parametrize("script", ["linear", "scale", "stand_ins"])
def test_the_other_benchmarks_find_what_they_import(script):
    assert "Usage" in CliRunner().invoke(import_module(script).main, ["--help"]).stdout


@needs_real_data
def test_shuf_word_gives_the_releases_text_and_map_on_squad():
    if subprocess.run(["git", "-C", ROOT, "cat-file", "-e", "a54b8a0"], capture_output=True).returncode:
        pytest.skip("needs the project's git history")
    times = shuffle_times("a54b8a0", read("squad_dev", REAL_DATA).examples[::5], rounds=1)  # raises if they differ
    assert [len(own) for own in times.values()] == [1, 1]
