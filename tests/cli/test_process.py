"""The program tunes its process. The library leaves its host's as it found it."""

import json
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flaxtok.study.spec.files import SAMPLE
from tests.release.store_example import STUDY

pytestmark = pytest.mark.slow

AS_A_LIBRARY = """
import pkgutil, flaxtok
for module in pkgutil.walk_packages(flaxtok.__path__, "flaxtok."):
    importlib.import_module(module.name)
assert not flaxtok.run_study("study.yaml", "run").failures
"""
# Nothing is imported beforehand, since a thread that starts before the tuning would get an arena.
AS_A_PROGRAM = """
import contextlib, ctypes, importlib.util, json, platform, sys
find_spec = importlib.util.find_spec  # Most users have no PyTorch, and it is slow to import.
importlib.util.find_spec = lambda name, *rest: None if name == "torch" else find_spec(name, *rest)
calls = []
def note(event, arguments):
    if event == "ctypes.dlsym" and arguments[1] in ("mallopt", "malloc_trim"):
        calls.append(arguments[1])
sys.addaudithook(note)
from flaxtok.cli.main import main
with contextlib.suppress(SystemExit):
    main(["run", "study.yaml", "--out", "run", "--until", "pretrain"])
from absl import logging
print(json.dumps([calls, logging.get_verbosity() == logging.FATAL, sys.unraisablehook.__module__]))
if platform.libc_ver()[0] == "glibc":
    ctypes.CDLL(None).malloc_stats()
"""


def run_python(folder, *arguments):
    """In a folder with a study. Returns the JSON on the last line, and standard error."""
    for name in ("corpus.txt", "topics.csv"):
        shutil.copy(SAMPLE / name, folder)
    (folder / "study.yaml").write_text(STUDY)
    command = [sys.executable, *arguments]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "absl" not in finished.stderr
    return json.loads(finished.stdout.splitlines()[-1]), finished.stderr


def test_importing_every_module_and_running_a_study_change_nothing(tmp_path):
    changes, _ = run_python(tmp_path, Path(__file__).with_name("process_state.py"), AS_A_LIBRARY)
    assert changes == {}


def test_the_program_quiets_orbax_and_trains_in_one_tuned_arena(tmp_path):
    (allocator_calls, is_quiet, hook_module), log = run_python(tmp_path, "-c", AS_A_PROGRAM)
    assert is_quiet and hook_module == "flaxtok.cli.process"
    if platform.libc_ver()[0] == "glibc":
        assert allocator_calls == ["mallopt", "mallopt", "malloc_trim"]
        assert re.findall(r"^Arena (\d+):", log, re.MULTILINE) == ["0"], log
