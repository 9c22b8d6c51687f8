"""The example notebook, in a real Jupyter kernel that is reached through sockets on disk."""

import json
import tempfile
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

from tests.api.conftest import TOPICS
from tests.conftest import ROOT

EXAMPLE = ROOT / "examples/from_text_to_prediction.ipynb"
TEXTS = ["سجل اللاعب هدفا في المباراة", "يطبخ الأرز مع الدجاج"]
# Jupyter's stop button sends SIGINT to the kernel. Here the sixth step's progress does.
AFTERWARDS = {
    "results": f"""
import json
print(json.dumps([ranking.first_choice, ranking.arms, model.summary, model.predict({TEXTS})]))
""",
    "interrupted": """
import os, signal
from unittest import mock
from flaxtok.console import Bar

def advance(bar, *arguments, real=Bar.advance, **options):
    real(bar, *arguments, **options)
    if bar._label == "Pretraining" and bar._live.tasks[0].completed == 6:
        os.kill(os.getpid(), signal.SIGINT)

with mock.patch.object(Bar, "advance", advance):
    flaxtok.pretrain(df, "out/stopped", tokenizer=chosen, config=toy)
""",
    "resumed": """
resumed = flaxtok.pretrain(df, "out/stopped", tokenizer=chosen, config=toy)
resumed.summary["loss"] == encoder.summary["loss"]
""",
    "mistake": 'flaxtok.train_tokenizer(df, "out/typo", algorithm="unigarm")',
}


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_the_example_is_short_and_has_no_outputs():
    cells = code_cells(nbformat.read(EXAMPLE, as_version=4))
    assert len([line for cell in cells for line in cell.source.splitlines() if line]) <= 20
    assert not any(cell.outputs or cell.execution_count for cell in cells)


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    """The folder that it ran in, and its cells by id, with those of `AFTERWARDS` too."""
    folder, notebook = tmp_path_factory.mktemp("notebook"), nbformat.read(EXAMPLE, as_version=4)
    for name, code in AFTERWARDS.items():
        tags = ["raises-exception"] if name in ("interrupted", "mistake") else []
        notebook.cells.append(nbformat.v4.new_code_cell(code, id=name, metadata={"tags": tags}))
    # A socket's path must be short, and without other kernels' folders this Python is the one run.
    with tempfile.TemporaryDirectory() as sockets, pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", sockets)
        patch.setenv("PYTHONPATH", str(ROOT))
        manager = AsyncKernelManager(
            transport="ipc",
            ip=str(Path(sockets, "kernel")),
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        )
        NotebookClient(notebook, manager).execute(cwd=str(folder), cleanup_kc=True)
    return folder, {cell.id: cell for cell in code_cells(notebook)}


def printed(cell, stream):
    return "".join(output.text for output in cell.outputs if output.get("name") == stream)


def left_on_screen(cell):
    """The lines under a cell, each as it was last overwritten."""
    lines = filter(None, printed(cell, "stderr").split("\n"))
    return [line.rstrip("\r").rpartition("\r")[2].strip() for line in lines]


@pytest.mark.slow
def test_it_gives_the_commands_results(executed, cli, tmp_path, monkeypatch):
    folder, cells = executed
    choice, arms, tuned, predictions = json.loads(printed(cells["results"], "stdout"))
    monkeypatch.chdir(tmp_path)
    task = {"name": "topics", "kind": "classify", "train": str(TOPICS)}
    study = {
        "corpus": {"files": [str(TOPICS)]},
        "tokenizers": {name: {"source": name} for name in arms},
        "tasks": [task],
    }
    toy = {
        "model": {"layers": 1, "width": 32},
        "pretrain": {"steps": 30, "batch_size": 4},
        "finetune": {"learning_rate": 3e-3, "epochs": 40, "batch_size": 8},
    }
    Path("toy.yaml").write_text(json.dumps(toy))
    Path("study.yaml").write_text(json.dumps(study))
    Path("task.yaml").write_text(json.dumps(task))
    Path("texts.txt").write_text("\n".join(TEXTS), encoding="utf-8")

    def command(line, *more):
        return cli(*line.split(), *more, "--json").json

    for name in arms:
        command(f"tokenizer train --algorithm {name} --vocab-size 400 --out {name}", TOPICS)
    screened = command("screen study.yaml")
    assert (screened["first_choice"], screened["arms"]) == (choice, arms)
    command(f"pack --tokenizer {choice} --out packed", TOPICS)
    command("pretrain packed --config toy.yaml --out encoder")
    scores = command("finetune encoder --task task.yaml --config toy.yaml --out topics")["scores"]
    assert scores == tuned["scores"]
    assert command("predict topics texts.txt") == predictions
    command("export topics --out exported")
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        assert Path("exported", name).read_bytes() == (folder / "out/exported" / name).read_bytes()


@pytest.mark.slow
def test_results_show_themselves_and_progress_is_one_line(executed):
    cells = list(executed[1].values())
    pages = [output.get("data", {}).get("text/html", "") for c in cells for output in c.outputs]
    assert any('dir="rtl"' in page for page in pages)
    assert any("first choice" in page and "<table>" in page for page in pages)
    progress = "".join(printed(cell, "stderr") for cell in cells)
    assert "\rPretraining: 0%, compiling" in progress
    assert "\x1b" not in progress
    for cell in cells:
        lines = left_on_screen(cell)
        assert all(lines)
        assert not any("Pretraining:" in line for line in lines[:-1])


@pytest.mark.slow
def test_an_interrupt_saves_and_the_same_cell_resumes(executed):
    cells = executed[1]
    assert cells["interrupted"].outputs[-1].ename == "KeyboardInterrupt"
    assert "Interrupted, and saved at step 6." in left_on_screen(cells["interrupted"])[-1]
    assert left_on_screen(cells["resumed"])[-1] == "Pretraining: done"
    assert "\rPretraining: 20%" in printed(cells["resumed"], "stderr")
    assert cells["resumed"].outputs[-1].data["text/plain"] == "True"


@pytest.mark.slow
def test_a_mistake_shows_its_message_alone(executed):
    (line,) = executed[1]["mistake"].outputs[-1].traceback
    assert line.startswith("UserError: ")
    assert line.endswith("Did you mean 'unigram'?")
