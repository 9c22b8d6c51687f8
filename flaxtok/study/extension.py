"""Remembers the seeds with which scores were first shown, to tell when more were added.

Adding seeds until a result appears gives chance several tries, so the report must say so.
"""

import collections
import csv
from collections.abc import Iterable
from pathlib import Path

from flaxtok import artifacts
from flaxtok.study.results import Cell, Extension

FirstSeeds = dict[str, list[int]]
"""By a fine-tuning's key, its arm's numbers of pretraining and fine-tuning seeds on that task."""


def with_shown_seeds(
    earlier: FirstSeeds, folder: Path, documents: artifacts.Documents
) -> FirstSeeds:
    """`earlier`, and what the folder's tables add. Those of the first release serve as well."""
    seeds = collections.defaultdict(set)
    for row in _rows(folder, documents, "results.csv"):
        place = row.get("arm"), row.get("task")
        seeds[place].add((row.get("pretrain_seed"), row.get("finetune_seed")))
    shown: FirstSeeds = {}
    for row in _rows(folder, documents, "artifacts.csv"):
        if row.get("stage") == "finetune" and (place := (row.get("arm"), row.get("task"))) in seeds:
            # Arms with different numbers of seeds may share a fine-tuning.
            key, counts = Path(row.get("folder") or "").name, _counts(seeds[place])
            shown[key] = list(map(max, counts, shown.get(key, counts)))
    return shown | earlier


def find_extensions(first_seeds: FirstSeeds, cells: Iterable[Cell]) -> list[Extension]:
    """A study that kept none of the fine-tunings that were shown is a new one."""
    by_place = collections.defaultdict(list)
    for cell in cells:
        by_place[cell.arm, cell.task].append(cell)
    found = []
    for own in by_place.values():
        keys = [cell.folder.name for cell in own if cell.folder]
        now = _counts({(cell.pretrain_seed, cell.finetune_seed) for cell in own})
        for pretrainings, finetunings in filter(None, map(first_seeds.get, keys)):
            found.append(Extension("pretraining", pretrainings, now[0]))
            found.append(Extension("fine-tuning", finetunings, now[1]))
    grown = sorted((one for one in found if one.now > one.before), key=lambda o: o.now - o.before)
    return list({one.stage: one for one in grown}.values())


def _counts(seeds: Iterable[tuple[object, object]]) -> list[int]:
    return [len(set(column)) for column in zip(*seeds, strict=True)]


def _rows(folder: Path, documents: artifacts.Documents, name: str) -> Iterable[dict[str, str]]:
    path = folder / name
    content = documents.copy(name) or (path.read_bytes() if path.is_file() else b"")
    return csv.DictReader(content.decode(errors="replace").splitlines())
