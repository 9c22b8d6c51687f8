"""What a model's own card says of it, which also holds for the models that are made from it."""

import contextlib
import re
from pathlib import Path
from typing import Any, TypedDict, cast

from flaxtok import artifacts
from flaxtok.artifacts.layout import CARD
from flaxtok.config import parse_yaml
from flaxtok.console import quiet_libraries
from flaxtok.errors import UserError
from flaxtok.model.lineage import NewRows, SourceFacts
from flaxtok.model.transplant import Transplanted
from flaxtok.tokenizer.hub_name import HubName

_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)


class Metadata(TypedDict, total=False):
    """What the hub reads from the top of a card. A key that is not known is left out."""

    language: list[str]
    license: str
    base_model: str


def source_facts(
    source: str | Path, made: Transplanted, new_rows: NewRows, is_moved: bool
) -> SourceFacts:
    """A local model goes by the name of its folder, since a card with its path gets published.

    A model that keeps its vocabulary also keeps the record of where that came from.
    """
    manifest = artifacts.peek(Path(source))
    summary = manifest.summary if manifest else {}
    earlier = summary.get("source", {})
    if earlier and not is_moved:
        return cast(SourceFacts, earlier)
    metadata = published_metadata(str(source))
    base_model = summary.get("card", {}).get("metadata", {}).get("base_model")
    return {
        "model": Path(source).resolve().name if Path(source).exists() else str(source),
        "base_model": metadata.get("base_model") or base_model or earlier.get("base_model"),
        "license": metadata.get("license") or earlier.get("license"),
        "kept_entries": made.kept_entries,
        "new_entries": made.model.tokenizer.vocab_size - made.kept_entries,
        "new_rows": new_rows,
    }


def published_metadata(source: str) -> Metadata:
    """An untrained copy of a model has the language and the licence that its own card states."""
    import huggingface_hub.errors

    metadata, card = Metadata(), Path(source, CARD)
    stated = {}
    # A model may have no card, or one that cannot be read.
    with contextlib.suppress(OSError, ValueError, UserError, huggingface_hub.errors.HTTPError):
        if name := HubName.parse(source):
            repository, revision = name
            metadata["base_model"] = repository
            with quiet_libraries():
                card = Path(huggingface_hub.hf_hub_download(repository, CARD, revision=revision))
        if top := _FRONT_MATTER.match(card.read_text(encoding="utf-8-sig")):
            stated = parse_yaml(top[1], card)
    if not isinstance(stated, dict):
        return metadata
    language = stated.get("language")
    codes: list[Any] = language if isinstance(language, list) else [language]
    if codes and all(isinstance(code, str) for code in codes):
        metadata["language"] = codes
    # "other" means nothing without the licence's text, which is not exported.
    if isinstance(stated.get("license"), str) and stated["license"] != "other":
        metadata["license"] = stated["license"]
    return metadata
