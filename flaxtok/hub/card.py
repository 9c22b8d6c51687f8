"""The model card: what the model is, how it was made, how it scored and how to load it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import yaml

from flaxtok import __version__, artifacts
from flaxtok.artifacts import layout
from flaxtok.config import flattened, merged
from flaxtok.data.catalog import catalog
from flaxtok.hub.architectures import HUB_ARCHITECTURES
from flaxtok.hub.config_json import is_multi_label
from flaxtok.hub.heads import auto_class, hub_head
from flaxtok.hub.source import Metadata, published_metadata
from flaxtok.hub.tagger_recipe import tagger_usage
from flaxtok.model.lineage import SourceFacts
from flaxtok.model.model import Model
from flaxtok.model.shape import DEFAULT_ARCHITECTURE
from flaxtok.tokenizer.hub_name import HubName

CARD = layout.CARD
NAME_PLACEHOLDER = "path/to/this/model"
_SECTIONS = ("Model", "Tokenizer", "Data", "Settings", "Scores")
# Markdown's punctuation, and any underscore that does not stand between two letters or digits.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#@:]|(?<![^\W_])_|_(?![^\W_])")

Section = dict[str, Any]
"""The rows of one table of the card: a name and its value, or a nested section."""


class CardFacts(TypedDict):
    """All that the card says, as an export's manifest stores it."""

    architecture: NotRequired[str]
    """Absent for the default architecture."""
    pipeline: str
    auto_class: str
    sections: dict[str, Section]
    metadata: NotRequired[Metadata]
    usage: NotRequired[str]
    """Markdown, for a model that takes more than loading."""


def card_facts(
    model: Model,
    source: str | Path,
    origin: artifacts.Manifest | None,
    step: int | None,
    change_name: str,
    adapted_from: SourceFacts | None = None,
) -> CardFacts:
    """The facts name no local path, since cards get published."""
    shape, head = model.shape, model.head
    sections: dict[str, Section] = {
        "Model": {
            "head": head.kind if head else "none",
            **({"labels": list(head.labels)} if head and head.labels else {}),
            "parameters": model.parameter_count,
            "layers": shape.layers,
            "width": shape.width,
            "attention heads": shape.heads,
            "longest input, in tokens": shape.max_length,
        },
        "Tokenizer": _tokenizer_facts(model),
    }
    if origin is None and HubName.parse(source):
        sections["Data"] = {"see the card of": str(source)}
    elif origin:
        history = _history(origin, step)
        if change_name:
            history.pop("Scores", None)  # They were measured before the change.
        sections = history | sections
    if change_name:
        sections["Model"]["converted, with no training since"] = change_name
    facts: CardFacts = {
        "pipeline": hub_head(head).pipeline,
        "auto_class": auto_class(head),
        "sections": sections,
    }
    if shape.architecture != DEFAULT_ARCHITECTURE:
        facts["architecture"] = shape.architecture
    if head and head.kind == "tag":
        facts["usage"] = tagger_usage(model)
    if is_multi_label(model.prediction_settings):
        sections["Model"]["head"] = "multilabel"
        facts["usage"] = _multi_label_usage(model)
    if origin is None:
        facts["metadata"] = published_metadata(str(source))
    elif origin.recipe.kind == "export":
        facts["metadata"] = origin.summary["card"].get("metadata", {})
    elif "source" in origin.summary:
        sections["Source"] = _source_section(origin.summary["source"])
        if base_model := origin.summary["source"]["base_model"]:
            facts["metadata"] = {"base_model": base_model}
    if adapted_from:
        sections["Source"] = _source_section(adapted_from)
        # The new vocabulary need not cover the source's languages.
        facts["metadata"] = facts.get("metadata", Metadata()).copy()
        facts["metadata"].pop("language", None)
    return facts


def _multi_label_usage(model: Model) -> str:
    length = int(model.prediction_settings.get("max_length") or model.shape.max_length)
    return (
        "## How to find labels\n\n"
        "A text has the labels that score above 0.5. If flaxtok trained the model, the threshold "
        "that it chose on dev is part of the bias, so the scores are not calibrated.\n\n"
        "```python\n"
        "from transformers import pipeline\n\n"
        'classify = pipeline("text-classification", model=model, tokenizer=tokenizer)\n\n\n'
        "def labels(text):\n"
        f"    scores = classify(text, top_k=None, truncation=True, max_length={length})\n"
        '    return [one["label"] for one in scores if one["score"] > 0.5]\n'
        "```"
    )


def _source_section(source: SourceFacts) -> Section:
    section: Section = {"model": source["model"]}
    if source["base_model"] not in (None, source["model"]):
        section["which was made from"] = source["base_model"]
    section["its licence"] = source["license"] or "not stated"
    section["entries that kept their rows"] = source["kept_entries"]
    if source["new_entries"]:
        section |= {"new entries": source["new_entries"], "new rows": source["new_rows"]}
    return section


def trained_metadata(corpus_files: Sequence[str], base: str | None) -> Metadata:
    """For a model pretrained here. Its licence is for its maker to choose, so none is given."""
    metadata, corpora = Metadata(), catalog.corpora()
    if corpus_files and all(name in corpora for name in corpus_files):
        metadata["language"] = sorted({corpora[name].language for name in corpus_files})
    if base and (hub_name := HubName.parse(base)):
        metadata["base_model"] = hub_name.repository
    return metadata


def extended(facts: CardFacts, sections: dict[str, Section], metadata: Metadata) -> CardFacts:
    """With what only a study knows, such as its "Data" and "Scores"."""
    result = facts.copy()
    result["sections"] = merged(facts["sections"], sections)
    result["metadata"] = facts.get("metadata", Metadata()) | metadata
    return result


def card_text(facts: CardFacts) -> str:
    record = HUB_ARCHITECTURES[facts.get("architecture", DEFAULT_ARCHITECTURE)]
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": facts["pipeline"],
        "tags": [record.architecture.name, "flaxtok"],
        **facts.get("metadata", {}),
    }
    lines = [
        f"---\n{yaml.safe_dump(metadata)}---",
        f"# {record.title} encoder",
        f"Exported by flaxtok {__version__}.",
        "## How to load",
        "```python\n"
        f"from transformers import {facts['auto_class']}, AutoTokenizer\n\n"
        f'name = "{NAME_PLACEHOLDER}"\n'
        "tokenizer = AutoTokenizer.from_pretrained(name)\n"
        f"model = {facts['auto_class']}.from_pretrained(name)\n"
        "```",
        "Give it raw text: normalization is part of the tokenizer. Use `AutoTokenizer`, because "
        f"`{record.class_prefix}Tokenizer` replaces that normalization and gives other ids.",
    ]
    if "usage" in facts:
        lines.append(facts["usage"])
    other_titles = [title for title in facts["sections"] if title not in _SECTIONS]
    for title in [*_SECTIONS, *other_titles]:
        values = facts["sections"].get(title)
        lines += [f"## {_text(title)}", _table(values) if values else "Not recorded."]
    return "\n\n".join(lines) + "\n"


def _history(origin: artifacts.Manifest, step: int | None) -> dict[str, Section]:
    recipe, summary = origin.recipe, origin.summary
    if recipe.kind == "export":
        return dict(summary["card"]["sections"])
    data: Section = {f"{name} fingerprint": value for name, value in recipe.inputs.items()}
    scores = summary.get("scores", {})
    settings = recipe.settings if step is None else {"checkpoint step": step} | recipe.settings
    # A run's totals and final loss do not describe an earlier checkpoint.
    if recipe.kind == "pretrain" and step in (None, summary.get("steps")):
        data |= {f"{key} seen": summary[key] for key in ("tokens", "characters") if key in summary}
        if summary.get("held_out_loss") is not None:
            name = "held-out masked-LM loss (not comparable between tokenizers)"
            scores = {name: summary["held_out_loss"]}
    return {"Data": data, "Settings": settings, "Scores": scores}


def _tokenizer_facts(model: Model) -> Section:
    backend = model.tokenizer.backend
    facts = {"model": type(backend.model).__name__, "entries": model.tokenizer.vocab_size}
    if facts["model"] == "WordPiece":
        facts["continuation prefix"] = backend.model.continuing_subword_prefix or "none"
    return facts | {"fingerprint": model.tokenizer.fingerprint}


def _table(values: Section) -> str:
    rows = [f"| {_text(key)} | {_text(value)} |" for key, value in flattened(values).items()]
    return "\n".join(["| | |", "|---|---|", *rows])


def _text(value: Any) -> str:
    """A value as Markdown that shows as itself, on one line."""
    if isinstance(value, list | tuple):
        return ", ".join(_text(item) for item in value)
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    line = " ".join(("none" if value in (None, {}) else str(value)).split())
    return _MARKDOWN_SPECIAL.sub(lambda match: "\\" + match[0], line)
