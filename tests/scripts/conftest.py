"""Runs the launch scripts against mock programs. No real cloud or cluster tool is reachable."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT

_ORDINARY_TOOLS = (
    "awk bash cat cksum cp cut date dirname env flock grep gzip id mkdir mktemp mv rm sed sh "
    "sleep sort tail tar touch true"
)
_RECORDER = """#!/bin/bash
{{ printf '%s\\0' {name} "$@"; printf '\\n\\0'; }} > "{folder}/calls/$EPOCHREALTIME-$$"
{body}
"""


class Machine:
    """A copy of the scripts in a path with a space, and a PATH of nothing but what is listed."""

    def __init__(self, folder):
        self.folder, self.clone, self.programs = folder, folder / "my clone", folder / "bin"
        shutil.copytree(ROOT / "scripts", self.clone / "scripts")
        for name in ("flaxtok", "configs"):
            (self.clone / name).mkdir()
        for name in ("pyproject.toml", "constraints.txt", "README.md"):
            (self.clone / name).touch()
        self.programs.mkdir()
        (folder / "calls").mkdir()
        for tool in _ORDINARY_TOOLS.split():
            if found := shutil.which(tool):
                (self.programs / tool).symlink_to(found)
        self.environment = {"PATH": str(self.programs), "LC_ALL": "C", "TMPDIR": str(folder)}

    def mock(self, name, body=""):
        path = self.programs / name
        path.write_text(_RECORDER.format(name=name, folder=self.folder, body=body))
        path.chmod(0o755)

    def mock_flaxtok(self, body="", arms=()):
        plan = self.folder / "plan.json"
        stages = {"tokenizer": False, "pack": False, "pretrain": True, "report": True}
        jobs = [
            {"arm": arm, "stage": stage, "accelerator": accelerator}
            for stage, accelerator in stages.items()
            for arm in arms
        ]
        plan.write_text(json.dumps({"jobs": jobs}))
        self.mock("flaxtok", f'[[ ${{*: -1}} != --json ]] || exec cat "{plan}"\n{body}')
        self.mock("python3", f'exec "{sys.executable}" -I -S "$@"')
        self.environment["FLAXTOK"] = "flaxtok"

    def run(self, script, *arguments, **environment):
        return subprocess.run(
            [self.clone / "scripts" / script, *arguments],
            env=self.environment | environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=60,
        )

    def calls(self, *start):
        """The arguments after `start` of each recorded call that begins with it, in order."""
        records = [path.read_text() for path in sorted((self.folder / "calls").iterdir())]
        calls = [record.split("\0")[:-2] for record in records]
        return [call[len(start) :] for call in calls if call[: len(start)] == list(start)]


@pytest.fixture
def machine(tmp_path):
    if sys.platform != "linux":
        pytest.skip("needs Linux's bash and flock")
    return Machine(tmp_path)


@pytest.fixture
def awkward():
    """An argument that any missing quotation would split, expand or run."""
    return 'a b\'c "d" $(touch ran) `touch ran` ;*&\\ %j نص'
