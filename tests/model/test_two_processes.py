"""Two gloo processes on loopback."""

import socket

import pytest
from support import finish, start

RUN = """
import datetime, gc, sys, weakref, torch, perturbqa
from safetensors.torch import save
from perturbqa.files import digest

torch.distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))  # a deadlock ends in an error
gc.disable()
config = perturbqa.load_config("paper", batch_size=2, epochs=1, precision="fp32", token_budget=4096)
reader, passes = perturbqa.Reader.load(sys.argv[1], config), []

def run_out(*_):
    passes.append(None)
    if torch.distributed.get_rank() == 1 and len(passes) in (1, 4):  # the first pass of each step
        raise torch.OutOfMemoryError

reader.model.register_forward_pre_hook(run_out)
steps = perturbqa.train(reader, perturbqa.read("sample_train").examples[:4], {}).steps
print(steps, reader.hardware.token_budget, digest(save(reader.model.state_dict()).hex()))
weight = weakref.ref(reader.model.qa_outputs.weight)
del reader
print("freed" if weight() is None else "kept")
torch.distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_both_go_on_when_one_runs_out_of_memory(tiny_model, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1], "WORLD_SIZE": 2}
    processes = []
    for rank in (0, 1):
        for name, value in (shared | {"RANK": rank, "LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": 2}).items():
            monkeypatch.setenv(name, str(value))
        processes.append(start(tiny_model("bert"), launcher=["-c", RUN]))
    try:
        roomy, tight = (finish(process)[0].split()[-4:] for process in processes)
    finally:
        for process in processes:
            process.kill()
    weights = roomy[2]
    assert (roomy, tight) == (["2", "4096", weights, "freed"], ["2", "1024", weights, "freed"])
