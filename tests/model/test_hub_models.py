"""Repositories on a stand-in for the hub that hold something else than plain safetensors weights."""

import shutil
from unittest.mock import Mock

import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from safetensors.torch import load_file
from study.test_hub import MODEL, OLD, hub  # noqa: F401

from perturbqa import PerturbQAError, Reader, load_config
from perturbqa.revisions import revision_of


@pytest.fixture
def repository(hub, tmp_path):  # noqa: F811
    hub.commits[OLD] = shutil.copytree(hub.commits[OLD], tmp_path / "repository")
    return hub.commits[OLD]


@pytest.mark.parametrize("with_base", [True, False])
@pytest.mark.parametrize("is_offline", [False, True])
def test_an_adapter_is_to_be_merged_first(repository, monkeypatch, with_base, is_offline):
    for file in [] if with_base else repository.iterdir():
        file.unlink()
    (repository / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    if is_offline:
        for file in repository.iterdir():
            hf_hub_download(MODEL, file.name)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for use in (revision_of, lambda name: Reader.load(name, load_config("paper"))):
        with pytest.raises(PerturbQAError, match=f"{MODEL} holds an adapter .* merge it"):
            use(MODEL)


def test_nobody_is_asked_to_convert_bin_weights(repository, monkeypatch):
    weights = load_file(repository / "model.safetensors")
    torch.save(weights, repository / "pytorch_model.bin")
    (repository / "model.safetensors").unlink()
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr("transformers.modeling_utils.Thread", conversion := Mock())
    assert Reader.load(MODEL, load_config("paper")).model.qa_outputs.weight.equal(weights["qa_outputs.weight"])
    conversion.assert_not_called()
