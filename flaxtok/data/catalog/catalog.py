"""The named datasets, as described by the files in `entries/`."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Literal

from flaxtok.config import Config, OneOrMore, RawSettings, merged, read_yaml
from flaxtok.errors import expanded_path, suggestion

FOLDER = Path(__file__).with_name("entries")


class About(Config):
    """What a dataset is, and whose work."""

    title: str
    citation: str
    source: str
    licence: str
    variety: str
    verified: bool = False
    """Whether the entry has been read from the real files."""
    request: str | None = None
    """How to get files that cannot be downloaded."""


class CorpusEntry(About):
    language: str
    """Its ISO 639 code, for model cards."""
    local: str
    """A pattern under $FLAXTOK_DATA. Files that match it are used instead of `remote`."""
    remote: OneOrMore[str]
    local_document: Literal["line", "block"] = "block"
    max_characters: int
    """The size cap: how much text is read, unless the study says otherwise."""


@dataclasses.dataclass(frozen=True)
class TaskEntry:
    name: str
    folder: str
    about: About
    settings: RawSettings
    """A task's keys, and the few that only the catalog may use."""
    paper: RawSettings | None
    """What the paper protocol lays over `settings`."""
    paper_name: str | None


@functools.cache
def tasks() -> dict[str, TaskEntry]:
    recipes = read_yaml(FOLDER / "recipes.yaml")
    entries = {}
    for path in sorted(FOLDER.glob("tasks_*.yaml")):
        for folder, dataset in read_yaml(path).items():
            for task, own in dataset.pop("tasks", {"": {}}).items():
                settings = merged(dataset, own)
                about = About.parse(settings.pop("about"), path)
                paper = settings.pop("paper", None)
                if paper is not None:
                    paper = dict(paper)
                    paper = merged({"finetune": recipes[paper.pop("recipe")]}, paper)
                name = f"{folder}:{task}" if task else folder
                row = settings.pop("paper_name", None)
                entries[name] = TaskEntry(name, folder, about, settings, paper, row)
    return entries


@functools.cache
def corpora() -> dict[str, CorpusEntry]:
    path = FOLDER / "corpora.yaml"
    return {name: CorpusEntry.parse(entry, path) for name, entry in read_yaml(path).items()}


def unknown_task(name: str) -> str:
    parts = [task for task, entry in tasks().items() if entry.folder == name.partition(":")[0]]
    if len(parts) > 1:
        return f"'{name}' is not one task. Choose from: {', '.join(parts)}."
    if name in corpora():
        return f"'{name}' is a pretraining corpus, not a task. List it under corpus.files."
    return f"Unknown task '{name}'. {suggestion(name, tasks())} See `flaxtok data list`."


def data_folder() -> Path | None:
    folder = os.environ.get("FLAXTOK_DATA")
    return expanded_path(folder) if folder else None


def local_corpus_files(name: str) -> list[str]:
    folder = data_folder()
    return sorted(map(str, folder.glob(corpora()[name].local))) if folder else []


def corpus_source(name: str) -> list[str] | None:
    """A catalog corpus's files under $FLAXTOK_DATA, else its `hf:` sources; None if not listed."""
    if name not in corpora():
        return None
    return local_corpus_files(name) or list(corpora()[name].remote)
