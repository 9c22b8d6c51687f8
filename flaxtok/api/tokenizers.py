"""Training a tokenizer, loading one, and seeing what it makes of a text."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flaxtok import artifacts
from flaxtok.analysis.segments import ShownChunk, readable, segmentation
from flaxtok.api import display
from flaxtok.api.arguments import Data, Keys, Source, chosen_settings, expand_user
from flaxtok.api.in_memory import NO_FILES, saved_corpus, temporary_files, with_saved_test_sets
from flaxtok.console import warn
from flaxtok.data.formats.columns import as_text
from flaxtok.errors import UserError, explaining_system_errors
from flaxtok.report.document import counted
from flaxtok.tokenizer import tokenizer as internal

_ENTRIES_SHOWN = 24


@dataclasses.dataclass(frozen=True)
class Encoding:
    """One text's tokens, without special ones around them."""

    text: str
    token_count: int
    unknown_count: int
    ids: list[int]
    pieces: list[str]
    """The vocabulary's entries, with their marks."""
    chunks: list[ShownChunk] = dataclasses.field(repr=False)
    """The stretches of `text` that the tokens cover."""

    def _repr_html_(self) -> str:
        counts = f"{counted(self.token_count, 'token')}, {self.unknown_count:,} unknown"
        return display.html(
            display.pieces(readable(self.pieces), self.text), display.paragraphs([counts])
        )


class Tokenizer:
    """From `train_tokenizer` or `load_tokenizer`. It may stand wherever its path would."""

    source: str
    """Its folder or hub name."""
    vocab_size: int
    summary: dict[str, Any]
    """What `flaxtok tokenizer train --json` prints. Empty for a tokenizer from anywhere else."""

    def __init__(self, source: str, summary: dict[str, Any]):
        self._tokenizer = internal.Tokenizer.load(source)
        self.source, self.vocab_size, self.summary = source, self._tokenizer.vocab_size, summary

    def encode(self, text: str) -> Encoding:
        """Split one text, as `flaxtok tokenizer show` does."""
        shown = segmentation(self._tokenizer, one_text(text))
        return Encoding(
            text, shown["tokens"], shown["unknown"], shown["ids"], shown["pieces"], shown["chunks"]
        )

    def __fspath__(self) -> str:
        return self.source

    def __repr__(self) -> str:
        return f"<flaxtok.Tokenizer {self.source!r}, {self.vocab_size:,} entries>"

    def _repr_html_(self) -> str:
        facts = [self.summary.get("algorithm"), f"{self.vocab_size:,} entries"]
        if tokens_per_word := self.summary.get("tokens_per_word"):
            facts.append(f"{tokens_per_word:.2f} tokens per word of {self.summary['checked_on']}")
        spacing = max(1, self.vocab_size // _ENTRIES_SHOWN)
        entries = self._tokenizer.pieces(range(spacing - 1, self.vocab_size, spacing))
        return display.html(
            display.title("Tokenizer", self.source),
            display.paragraphs([f"{', '.join(filter(None, facts))}. Some of the entries:"]),
            display.pieces(entries, "".join(entries)),
        )


def one_text(text: object) -> str:
    if not isinstance(text, str):
        raise UserError(f"`text` must be one string, not a {type(text).__name__}.")
    return as_text(text, "text", "The argument")


@explaining_system_errors()
def load_tokenizer(source: Source) -> Tokenizer:
    """The tokenizer in a tokenizer's or a model's folder, on the hub, or in a .model file."""
    source = expand_user(source)
    manifest = artifacts.peek(Path(source))
    if manifest and manifest.recipe.kind == "tokenizer":
        return Tokenizer(source, manifest.summary)
    return Tokenizer(source, {})


@explaining_system_errors()
def train_tokenizer(
    corpus: Data,
    out: Source,
    *,
    algorithm: str | None = None,
    vocab_size: int | None = None,
    prefix: bool | None = None,
    segmenter: Source | None = None,
    config: Keys | None = None,
    overrides: Sequence[str] = (),
) -> Tokenizer:
    """Train a tokenizer into `out`, as `flaxtok tokenizer train` does.

    An argument left at None comes from `config`, or else is that of WordPiece with 8,192 entries.
    """
    from flaxtok.data.corpus.corpus import Corpus
    from flaxtok.tokenizer import training

    flags: dict[str, Any] = {
        "tokenizer.algorithm": algorithm,
        "tokenizer.vocab_size": vocab_size,
        "tokenizer.prefix": prefix,
        "tokenizer.segmenter": None if segmenter is None else expand_user(segmenter),
    }
    folder = Path(expand_user(out))
    with temporary_files() as files:
        chosen = chosen_settings(with_saved_test_sets(config, files), overrides, NO_FILES | flags)
        existing = chosen.tokenizer.source or chosen.tokenizer.retrain
        if existing and "normalize" in chosen.model_fields_set:
            warn(f"`normalize` has no effect: {existing} keeps its own normalizer.")
        text = Corpus(saved_corpus(corpus, chosen.corpus, files))
        manifest = training.train_tokenizer(text, chosen.tokenizer, chosen.normalize, folder)
    return Tokenizer(str(folder), manifest.summary)
