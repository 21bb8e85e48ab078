"""Time `shuf_word` here and in an earlier commit. Each timing has a process of its own, and so empty caches."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from perturbqa import Example, PerturbQAError

ROOT = Path(__file__).parents[1]
TIME_IT = """
import hashlib, json, sys, time
from perturbqa import Example
from perturbqa.perturbations.view import View
examples = [Example(*row[:3], tuple(row[3]), tuple(map(tuple, row[4]))) for row in json.load(sys.stdin)]
view = View("shuf_word")  # one for all examples, as in training
view(examples[0])
started = time.process_time()
shuffled = [view(example) for example in examples]
seconds = time.process_time() - started
output = repr([(own.question, own.context, own.char_map.tolist()) for own in shuffled])
print(seconds, hashlib.sha256(output.encode()).hexdigest())
"""


def shuffle_times(commit: str, examples: Sequence[Example], rounds: int) -> dict[str, list[float]]:
    """CPU seconds for all the examples. It is an error if the two versions differ in any character or its map."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "perturbqa"], capture_output=True)
    if archive.returncode:
        raise PerturbQAError(f"Cannot get the commit {commit}: {archive.stderr.decode().strip()}")
    given = json.dumps([(e.id, e.question, e.context, e.answers, e.spans) for e in examples])
    times: dict[str, list[float]] = {"perturbqa": [], "released": []}
    outputs = set()
    with tempfile.TemporaryDirectory() as earlier:
        subprocess.run(["tar", "-xC", earlier], input=archive.stdout, check=True)
        for name, folder in [("perturbqa", str(ROOT)), ("released", earlier)] * rounds:
            environment = os.environ | {"PYTHONPATH": folder}
            command = [sys.executable, "-c", TIME_IT]
            seconds, output = subprocess.check_output(
                command, input=given, cwd=folder, env=environment, text=True
            ).split()
            times[name].append(float(seconds))
            outputs.add(output)
    if len(outputs) > 1:
        raise PerturbQAError(f"shuf_word gives other text than it did in {commit}")
    return times
