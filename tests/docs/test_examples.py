"""Runs each page's examples, in order, in a new folder that holds the sample.

A comment on the line above a block changes that: `<!-- file: NAME -->` saves the block under that
name, and `<!-- not run: WHY -->` passes it over.
"""

import re
import shlex
import subprocess

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
REASONS = {"accelerator", "account", "benchmark", "set-up"}
_BLOCK = re.compile(r"^(?:<!-- ([\w ]+): (.+) -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def blocks(page):
    return _BLOCK.findall(page.read_text(encoding="utf-8"))


def examples(page):
    found = [block for block in blocks(page) if block[0] != "not run"]
    return [block for block in found if block[0] == "file" or block[2] in ("bash", "python")]


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, cli, tmp_path, monkeypatch, request):
    text = "".join(code for *_, code in examples(page))
    for name in set(re.findall(r"\b(?:google-bert|dslim)/[\w-]+", text)):
        request.getfixturevalue("hub_model")(name)
    if re.search("anercorp|conll2003|arabic-cpu", text):
        request.getfixturevalue("real_data")
    if "AutoModel" in text or "pipeline(" in text:
        request.getfixturevalue("torch")
    monkeypatch.chdir(tmp_path)
    if "flaxtok init" not in text:
        assert cli("init", "--sample").status == 0
    names = {}
    for mark, value, language, code in examples(page):
        if mark == "file":
            (tmp_path / value).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, names)
        else:
            for line in filter(None, code.replace("\\\n", "").splitlines()):
                program, *arguments = shlex.split(line, comments=True)
                if program == "flaxtok":  # In this process, which spares each command its imports.
                    finished = cli(*arguments)
                    assert finished.status == 0, f"{line}\n{finished.err}"
                else:
                    subprocess.run(["bash", "-ec", line], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_marks_and_links_are_sound(page):
    for mark, value, *_ in blocks(page):
        assert mark in ("", "file") or (mark == "not run" and value in REASONS)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
