"""Writes a model as a Hugging Face folder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from flaxtok import artifacts
from flaxtok.console import progress_bar
from flaxtok.errors import UserError
from flaxtok.hub.card import CARD, CardFacts, Section, card_facts, card_text, extended
from flaxtok.hub.card_file import card_to_copy, put_card, remove_card
from flaxtok.hub.check import Checks, check_export
from flaxtok.hub.files import CONFIG, WEIGHTS
from flaxtok.hub.load import load_model, model_fingerprint, source_manifest
from flaxtok.hub.save import save_model
from flaxtok.hub.source import Metadata
from flaxtok.model.lineage import SourceFacts
from flaxtok.model.model import Model
from flaxtok.model.shape import HeadKind
from flaxtok.model.transplant import prefix_free_model
from flaxtok.tokenizer.hub_name import hub_commits

_ALGORITHM_VERSION = 1


class Adaptation(TypedDict, total=False):
    """What the manifest of a model with a new vocabulary adds."""

    source: SourceFacts
    tokens_per_word: dict[str, float]
    """`before` and `after`, if there was a corpus."""


class ExportSummary(Adaptation):
    """What an export's manifest records."""

    head: HeadKind | None
    parameters: int
    vocab_size: int
    max_length: int
    checks: Checks
    card: CardFacts
    files: dict[str, str]
    """The digest of each checked file. Only these files are uploaded."""


class Change(NamedTuple):
    """What is done to a model on its way out, and all that the result depends on."""

    name: str
    apply: Callable[[Model], tuple[Model, Adaptation]]
    settings: Mapping[str, Any] = {}
    inputs: Mapping[str, str] = {}


PREFIX_FREE = Change("prefix-free", lambda model: (prefix_free_model(model), {}))


def export_recipe(fingerprint: str, change: Change | None = None) -> artifacts.Recipe:
    settings = {"change": change.name, **change.settings} if change else {}
    inputs = {"model": fingerprint, **(change.inputs if change else {})}
    return artifacts.Recipe("export", _ALGORITHM_VERSION, settings, inputs)


def export_model(source: str | Path, out: Path, step: int | None = None) -> artifacts.Manifest:
    """Save a model with its card, and check it. An export given as its own `out` is left as is."""
    found = artifacts.peek(out) if Path(source).resolve() == out.resolve() else None
    if found is None or found.recipe.kind != "export":
        return build_export(source, out, step)
    if manifest := source_manifest(source, step):
        return manifest
    changed = artifacts.changed_files(out, found)[0]
    raise UserError(f"{out / changed} changed after it was checked. Export into a new folder.")


def export_prefix_free(source: str | Path, out: Path) -> artifacts.Manifest:
    return build_export(source, out, change=PREFIX_FREE)


def build_export(
    source: str | Path, out: Path, step: int | None = None, *, change: Change | None = None
) -> artifacts.Manifest:
    """The export artifact of `source`, after `change` where one is given."""
    origin = source_manifest(source, step)
    fingerprint = model_fingerprint(source, step)

    def make() -> dict[str, Any]:
        model = load_model(source, step)
        artifacts.require_same_input(source, fingerprint, model_fingerprint(source, step))
        model, adaptation = change.apply(model) if change else (model, Adaptation())
        with progress_bar("Exporting and checking"):
            save_model(model, out)
            checks = check_export(model, out)
        change_name = change.name if change else ""
        summary: ExportSummary = {
            **adaptation,
            "head": model.head.kind if model.head else None,
            "parameters": model.parameter_count,
            "vocab_size": model.shape.vocab_size,
            "max_length": model.shape.max_length,
            "checks": checks,
            "card": card_facts(model, source, origin, step, change_name, adaptation.get("source")),
            "files": {path.name: artifacts.file_digest(path) for path in _model_files(out)},
        }
        return dict(summary)

    recipe = export_recipe(fingerprint, change)
    manifest = artifacts.build(out, recipe, make, commits=hub_commits(source))
    card_state = artifacts.Documents(out).state(CARD)
    if card_state == "missing" or (card_state != "as written" and manifest.files is not None):
        card = Path(source, CARD)
        is_copy = origin and origin.recipe.kind == "export" and not change and card.exists()
        own_card = card_text(manifest.summary["card"]).encode()
        put_card(out, card_to_copy(Path(source)) if is_copy else own_card)
    return manifest


def update_card(folder: Path, sections: dict[str, Section], metadata: Metadata) -> None:
    """Give an export's card more facts, such as a study's "Data" and "Scores"."""
    facts = artifacts.read(folder, "export").summary["card"]
    put_card(folder, card_text(extended(facts, sections, metadata)).encode())


def discard_export(folder: Path) -> None:
    """Remove the model and its card. A user's files stay, and so does a card that was edited."""
    remove_card(folder)
    found = artifacts.readable_manifest(folder)
    if found is None or found.recipe.kind != "export":
        artifacts.reclaim(folder, export_recipe("unknown"))
    artifacts.discard(folder)


def _model_files(folder: Path) -> list[Path]:
    names = (CONFIG, WEIGHTS, "tokenizer.json", "tokenizer_config.json")
    return [folder / name for name in names]
