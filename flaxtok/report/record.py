"""The sections that say what was run: what differs, and how to do it again."""

import collections
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from flaxtok.artifacts import digest
from flaxtok.config import RawSettings, flattened
from flaxtok.data.corpus.files import shown
from flaxtok.report.document import (
    MISSING,
    Block,
    Code,
    Folded,
    Links,
    Row,
    Table,
    Text,
    listed,
)
from flaxtok.report.findings import Findings
from flaxtok.study.portable import with_paths_from
from flaxtok.tokenizer.config import ALGORITHMS_BY_OWN_KEY

_MOST_ITEMS = 20
_KEYS_OF_ORIGIN = ("model.from", "tokenizer.source", "tokenizer.retrain")
_NEW_ROWS = {
    "pieces": "start from their old pieces",
    "similar": "start from their old pieces and from entries that are used alike",
    "random": "start at random",
}
_FILES = (
    ("results.csv", "every score of every run"),
    ("baselines.csv", "the scores to be had without an encoder"),
    ("verdict.json", "the verdict, for programs"),
    ("artifacts.csv", "the folder of each tokenizer, pretraining and fine-tuning"),
    ("study.yaml", "every setting"),
)


def difference_blocks(findings: Findings) -> Iterator[Block]:
    arms = findings.contenders
    settings = [flattened(with_paths_from(findings.results.folder, arm.settings)) for arm in arms]
    keys = dict.fromkeys(key for tree in settings for key in tree)
    differing = [
        key
        for key in keys
        if len({digest(tree.get(key)) for tree in settings if _has_effect(tree, key)}) > 1
    ]
    if differing:
        grid = [["Arm", *differing]] + [
            [arm.name, *(_setting(tree, key) for key in differing)]
            for arm, tree in zip(arms, settings, strict=True)
        ]
        if len(differing) > len(arms):
            grid = [list(column) for column in zip(*grid, strict=True)]
            grid[0][0] = "Setting"
        caption = "Every other setting is the same in all of these arms."
        yield Table("arms", "Settings that differ", grid[0], grid[1:], caption, len(grid[0]))
    elif len(arms) > 1:
        yield Text("These arms have the same settings.")
    yield from map(Text, _origins(findings))
    if controls := [arm.name for arm in findings.arms if arm.is_control]:
        yield Text(
            f"Fine-tuned from its starting weights, as a floor and never as a contender: "
            f"{listed(controls)}."
        )


def _origins(findings: Findings) -> Iterator[str]:
    """For each arm that starts from an existing model: which, and what it kept of it."""
    for arm in findings.arms:
        name = arm.settings.get("model", {}).get("from")
        if not name:
            continue
        name = Path(name).name if Path(name).is_absolute() else name
        source = next((one.get("source") for one in findings.pretrain_summaries(arm)), None)
        name = source["model"] if source and source["new_entries"] else name
        export = findings.manifest(arm.exported)
        stated: Mapping[str, Any] = source or (
            export.summary["card"].get("metadata", {}) if export else {}
        )
        model = f"{name} (licence: {stated.get('license') or 'not stated'})"
        if arm.is_published:
            yield f"{listed([arm.name])} is {model}, with no further pretraining."
        elif source and source["new_entries"]:
            yield (
                f"{listed([arm.name])} starts from {model}, with another vocabulary. It keeps all "
                f"layers and the rows of {source['kept_entries']:,} entries. The other "
                f"{source['new_entries']:,} {_NEW_ROWS[source['new_rows']]}."
            )
        else:
            yield f"{listed([arm.name])} starts from {model}."


def _has_effect(settings: RawSettings, key: str) -> bool:
    """An arm takes no part in the keys of a stage that it skips, or of another algorithm."""
    section, _, name = key.partition(".")
    if key in _KEYS_OF_ORIGIN:
        return True
    if section == "tokenizer":
        owners, algorithm = ALGORITHMS_BY_OWN_KEY.get(name), settings.get("tokenizer.algorithm")
        if not algorithm:
            return key in settings
        # A segmenter is a difference even from an algorithm that could not have one.
        return not owners or algorithm in owners or name == "segmenter"
    if section == "model":
        return "model.from" not in settings
    return section != "pretrain" or key in settings


def _setting(settings: RawSettings, key: str) -> str:
    return _value(settings.get(key)) if _has_effect(settings, key) else MISSING


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        rest = f", … ({len(value):,} in all)" if len(value) > _MOST_ITEMS else ""
        first = ", ".join(_value(item) for item in value[:_MOST_ITEMS])
        return f"{first}{rest}" or "none"
    if value is None:
        return MISSING
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return shown(value) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _without_signatures(value: Any) -> Any:
    """A report is made to be shared, and an address in the settings may grant access."""
    if isinstance(value, dict):
        return {key: _without_signatures(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_signatures, value))
    return shown(value) if isinstance(value, str) else value


def reproduction_blocks(findings: Findings) -> Iterator[Block]:
    yield Links(_FILES)
    yield Text(
        "Each table and figure links to its own file. The paths in study.yaml start from this "
        "folder, so copy the folder together with the data. To run it again, from here:"
    )
    yield Code("flaxtok run study.yaml --out again")
    versions: dict[str, dict[str, None]] = collections.defaultdict(dict)
    folders = [cell.folder for cell in findings.results.cells]
    rows: list[Row] = []
    for arm in findings.arms:
        stages = {"tokenizer": arm.tokenizer, "packed text": arm.packed}
        stages |= {f"pretraining, seed {seed}": folder for seed, folder in arm.pretrained.items()}
        folders += stages.values()
        for stage, folder in stages.items():
            if manifest := findings.manifest(folder):
                rows.append([arm.name, stage, manifest.recipe.key])
    for manifest in filter(None, map(findings.manifest, folders)):
        for library, version in manifest.libraries.items():
            versions[library][version] = None
    if versions:
        used = (f"{library} {' and '.join(found)}" for library, found in versions.items())
        yield Text(f"Made with {', '.join(used)}.")
    rows += [
        [name, "task data", task.data.fingerprint[:16]] for name, task in findings.tasks.items()
    ]
    if rows:
        caption = "A run with the same inputs and settings has the same fingerprints."
        table = Table("", "", ["Name", "What", "Fingerprint"], rows, caption, text_columns=3)
        yield Folded("Fingerprints of the inputs and stages", [table])
    for arm in findings.arms[:1]:
        settings = with_paths_from(findings.results.folder, arm.settings)
        text = yaml.safe_dump(_without_signatures(settings), allow_unicode=True, sort_keys=False)
        yield Folded(f"All settings of {listed([arm.name])}", [Code(text)])
