"""A study's arms: each entry of `tokenizers`, at each point of the `grid`."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from flaxtok.config import Tree, flattened, merged, nested
from flaxtok.errors import UserError, suggestion
from flaxtok.study.settings import Settings, layered
from flaxtok.tokenizer.config import TokenizerConfig

MOST_ARMS = 1000
_NAME = re.compile(r"\w[\w.+=-]{0,199}")
_SECTIONS = ("corpus", "normalize", "packing", "model", "pretrain", "finetune")
_ARM_KEYS = (*TokenizerConfig.model_fields, *_SECTIONS, "from")
_SHARED_BY_ALL_ARMS = ("corpus.held_out", "corpus.seed", "corpus.document")


@dataclasses.dataclass(frozen=True)
class Arm:
    name: str
    settings: Settings
    own: Tree
    """What the study file, with its grid, says of this arm alone."""
    existing_model: str | None = None
    pretrains: bool = True

    @property
    def pretrain_seeds(self) -> tuple[int, ...]:
        seeds = self.settings.pretrain.seeds
        return seeds if self.pretrains else seeds[:1]

    @property
    def is_control(self) -> bool:
        return self.existing_model is None and self.settings.pretrain.steps == 0

    def result_settings(self) -> Tree:
        """All that bears on this arm's results, for the report's list of what differs."""
        settings = self.settings
        tree = settings.tree(exclude=["hardware"])
        if settings.tokenizer.source or settings.tokenizer.retrain:
            tree["normalize"] = [
                f"that of {settings.tokenizer.source or settings.tokenizer.retrain}"
            ]
            tree["tokenizer"] = settings.tokenizer.model_dump(exclude_unset=True)
        else:
            tree["normalize"] = sorted(set(settings.normalize))
        tree["model"] = (
            {"from": self.existing_model} if self.existing_model else settings.model.resolved()
        )
        tree["pretrain"] = settings.pretrain.keyed_settings() if self.pretrains else {"steps": 0}
        tree["finetune"] = settings.finetune.result_settings("keep_model")
        return tree


def expand_arms(
    shared: Tree, entries: Mapping[str, Tree | None], grid: Mapping[str, Sequence[Any]], origin: str
) -> list[Arm]:
    """`shared` holds the study's own settings. Without entries, they are the one arm."""
    if not entries:
        entries = {"" if grid else shared.get("tokenizer", {}).get("algorithm", "wordpiece"): {}}
    arms: dict[str, Arm] = {}
    for (base_name, entry), (labels, point) in (
        (entry, point) for entry in entries.items() for point in _points(grid, origin)
    ):
        name = ".".join(filter(None, [base_name, *labels]))
        if not _NAME.fullmatch(name):
            raise UserError(
                f"{origin}: the arm name '{name}' becomes a folder, so it may hold only letters, "
                "digits and _ . + = -"
            )
        if name.casefold() in arms:
            raise UserError(f"{origin}: two arms are named '{name}'. Name each once.")
        if len(arms) == MOST_ARMS:
            raise UserError(f"{origin}: a study has at most {MOST_ARMS:,} arms. Shrink the grid.")
        own = layered(entry or {}, point)
        arms[name.casefold()] = _arm(name, shared, own, f"{origin}: arm {name}")
    return list(arms.values())


def _points(grid: Mapping[str, Sequence[Any]], origin: str) -> Iterator[tuple[list[str], Tree]]:
    for key, values in grid.items():
        if not values:
            raise UserError(f"{origin}: grid.{key} lists no value.")
    for values in itertools.product(*grid.values()):
        point: Tree = {}
        for key, value in zip(grid, values, strict=True):
            point = merged(point, nested(key.removeprefix("tokenizer."), value))
        labels = [f"{key.split('.')[-1]}={_label(v)}" for key, v in zip(grid, values, strict=True)]
        yield labels, point


def _label(value: Any) -> str:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return "+".join(map(_label, items)) or "none"
    return re.sub(r"[^\w.+-]+", "-", str(value).lower())


def _arm(name: str, shared: Tree, own: Tree, origin: str) -> Arm:
    for key in own:
        if key not in _ARM_KEYS:
            raise UserError(f"{origin}: unknown key '{key}'. {suggestion(key, _ARM_KEYS)}")
    for key in _SHARED_BY_ALL_ARMS:
        if key in flattened(own):
            raise UserError(f"{origin}: all arms must hold out the same text, so they share {key}.")
    sections = {key: own[key] for key in _SECTIONS if key in own}
    tokenizer = {key: own[key] for key in TokenizerConfig.model_fields if key in own}
    as_it_is = sections.pop("model") if isinstance(own.get("model"), str) else None
    existing_model = as_it_is or own.get("from")
    if existing_model:
        _refuse_unused_keys(own, bool(as_it_is), origin)
        if not tokenizer.keys() - {"prefix"}:
            tokenizer["source"] = str(existing_model)
        else:
            sections = merged(sections, {"pretrain": {"new_vocabulary": True}})
    tree = layered(shared, sections)
    tree["tokenizer"] = _inherited(shared.get("tokenizer", {}), tokenizer) | tokenizer
    settings = Settings.parse(tree, origin)
    if "normalize" in own and (settings.tokenizer.source or settings.tokenizer.retrain):
        raise UserError(
            f"{origin}: an existing tokenizer keeps its normalizer. Remove `normalize`."
        )
    return Arm(name, settings, own, existing_model and str(existing_model), not as_it_is)


def _inherited(defaults: Tree, tokenizer: Tree) -> Tree:
    """An existing tokenizer has no use for the study's defaults, and a retrained one for a size."""
    if tokenizer.get("source"):
        return {}
    if tokenizer.get("retrain"):
        return {key: value for key, value in defaults.items() if key == "vocab_size"}
    return defaults


def _refuse_unused_keys(own: Tree, is_used_as_it_is: bool, origin: str) -> None:
    if is_used_as_it_is:
        for key in own.keys() - {"model", "prefix", "finetune", "packing"}:
            raise UserError(
                f"{origin}: `model: NAME` is fine-tuned as it is, so `{key}` has no effect. "
                "To pretrain it further, write `from: NAME`."
            )
    elif isinstance(own.get("model"), dict) and own["model"].keys() - {"max_length"}:
        raise UserError(f"{origin}: `from` fixes the model's sizes. Only model.max_length applies.")
