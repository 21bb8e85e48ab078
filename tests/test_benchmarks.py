import gzip
import json
import shutil

import speed
from click.testing import CliRunner

from perturbqa import locate


def test_the_speed_benchmark_reports_the_ratios_of_its_own_timings(tmp_path, tiny_model, monkeypatch):
    monkeypatch.setattr(speed, "native_precision", lambda _: "bf16")
    monkeypatch.setattr(speed, "matmul_rate", lambda _: 1e9)
    shutil.copy(locate("sample_dev"), tmp_path / "dev-v1.1.json")
    (tmp_path / "train-v1.1.json.gz").write_bytes(gzip.compress(locate("sample_train").read_bytes()))
    options = ["--data-dir", tmp_path, "--model", tiny_model("roberta"), "--rounds", 1, "--batch-size", 2, "--json"]
    result = json.loads(CliRunner().invoke(speed.main, list(map(str, options)), catch_exceptions=False).stdout)
    for task, baseline in (("train", "padded"), ("train", "dynamic"), ("eval", "padded")):
        times = result["seconds"][task]
        assert result[f"{task}_vs_{baseline}"] == round(times[baseline][0] / times["perturbqa"][0], 2)
    assert result["mixed_precision_gain"] is not None
