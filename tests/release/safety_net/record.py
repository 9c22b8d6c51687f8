"""Records what the first release makes of a tiny study. It runs that release's own code.

python -m tests.release.safety_net.record
"""

import csv
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.conftest import ROOT
from tests.release.store_example import without_owner

RELEASE = "1ef2d70"
ARCHIVE = Path(__file__).with_name(f"{RELEASE}.tar.xz")
STOPPED_AT = 4
_RUN_UNTIL_SIGTERM = f"""
import signal
from flaxtok.cli.main import main
from flaxtok.train.trainer import Trainer

def step(trainer, batch, take_step=Trainer.step):
    if trainer.step_count == {STOPPED_AT - 1}:
        signal.raise_signal(signal.SIGTERM)
    return take_step(trainer, batch)

Trainer.step = step
main(["run", "study.yaml", "--out", "interrupted"])
"""


def check_out_release(folder):
    """Raises CalledProcessError in a copy of the project that lacks the release's commit."""
    command = ["git", "archive", RELEASE, "flaxtok"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")


def write_inputs(sample, folder):
    lines = (sample / "corpus.txt").read_text("utf-8").splitlines(keepends=True)
    (folder / "corpus.txt").write_text("".join(lines[:40]), "utf-8")
    for name in ("topics.csv", "entities.conll", "questions.json"):
        shutil.copy(sample / name, folder)
    with (sample / "topics.csv").open(encoding="utf-8") as topics:
        rows = [(row["text"], len(row["text"])) for row in csv.DictReader(topics)]
    with (folder / "lengths.csv").open("w", encoding="utf-8", newline="") as lengths:
        csv.writer(lengths).writerows([("text", "label"), *rows])
    shutil.copy(Path(__file__).with_name("study.yaml"), folder)


def record(code, folder):
    """Leaves a finished run in `run`, and one that SIGTERM stopped half way in `interrupted`."""
    write_inputs(code / "flaxtok" / "sample", folder)
    run_python(code, folder, "-m", "flaxtok", "run", "study.yaml", "--out", "run")
    run_python(code, folder, "-c", _RUN_UNTIL_SIGTERM, status=143)


def run_python(code, folder, *arguments, status=0):
    """Returns standard error."""
    finished = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(code)},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == status, finished.stderr
    return finished.stderr


def _stored(member):
    """TensorBoard's files carry the host's name, and the figures are large."""
    is_left_out = Path(member.name).name == "tensorboard" or member.name.endswith((".pdf", ".png"))
    return None if is_left_out else without_owner(member)


if __name__ == "__main__":
    os.environ["XLA_FLAGS"] = ""  # The stored run is compiled as users' runs are.
    with tempfile.TemporaryDirectory() as code, tempfile.TemporaryDirectory() as folder:
        check_out_release(code)
        record(Path(code), Path(folder))
        with tarfile.open(ARCHIVE, "x:xz") as tar:
            tar.add(folder, ".", filter=_stored)
