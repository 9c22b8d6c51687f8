"""`flaxtok adapt`: a pretrained model with another vocabulary, exported before any training."""

import itertools
from pathlib import Path
from typing import Literal

import numpy as np

from flaxtok.artifacts import Manifest
from flaxtok.console import progress_bar
from flaxtok.data.corpus.corpus import Corpus
from flaxtok.errors import UserError
from flaxtok.hub.export import Adaptation, Change, build_export
from flaxtok.hub.load import require_pretrainable
from flaxtok.hub.source import source_facts
from flaxtok.model.lineage import NewRows
from flaxtok.model.model import Model
from flaxtok.model.shape import Head
from flaxtok.model.transplant import Usage, with_tokenizer
from flaxtok.tokenizer.extension import extended
from flaxtok.tokenizer.tokenizer import Tokenizer

Mode = Literal["replace", "extend"]
_MEASURED_CHARACTERS = 500_000
_FEWEST_HELD_OUT_CHARACTERS = 10_000


def adapt_model(
    source: str,
    tokenizer: Tokenizer,
    out: Path,
    *,
    mode: Mode = "replace",
    corpus: Corpus | None = None,
    new_rows: NewRows = "pieces",
    new_entries: int | None = None,
) -> Manifest:
    """`replace` takes `tokenizer` as it is. `extend` adds up to `new_entries` of its entries."""
    if new_rows == "similar" and corpus is None:
        raise UserError("Similar entries are found in text. Add --corpus FILE.")
    if new_entries and mode != "extend":
        raise UserError("--new-entries only applies to --mode extend.")
    require_pretrainable(source)

    def apply(model: Model) -> tuple[Model, Adaptation]:
        if model.head not in (None, Head()):
            raise UserError(
                f"{source} is fine-tuned, and its head would not fit another vocabulary. Adapt "
                "the pretrained model, and then fine-tune that."
            )
        lines, old = corpus.sample() if corpus else [], model.tokenizer
        with progress_bar("Adapting the vocabulary"):
            new = extended(old, tokenizer, lines, new_entries) if mode == "extend" else tokenizer
            usage = usage_in(lines, new, new_rows) if lines else None
            made = with_tokenizer(model, new, new_rows, usage)
        adaptation = Adaptation(source=source_facts(source, made, new_rows, is_moved=True))
        if corpus:
            adaptation["tokens_per_word"] = _tokens_per_word(corpus, before=old, after=new)
            corpus.require_unchanged()
        return made.model, adaptation

    settings = {"mode": mode, "new_rows": new_rows, "new_entries": new_entries}
    inputs = {"tokenizer": tokenizer.fingerprint, "corpus": corpus.fingerprint if corpus else ""}
    return build_export(source, out, change=Change("another vocabulary", apply, settings, inputs))


def usage_in(lines: list[str], tokenizer: Tokenizer, new_rows: NewRows) -> Usage:
    flat = tokenizer.encode_flat(lines)
    is_text = ~np.isin(flat.ids, tokenizer.special_ids)
    counts_V = np.bincount(flat.ids[is_text], minlength=tokenizer.vocab_size)
    if new_rows != "similar":
        return Usage(counts_V)
    from flaxtok.pretraining.cooccurrence import MOST_TOKENS, word_vectors

    line_numbers = np.repeat(np.arange(len(lines)), flat.lengths)
    text = flat.ids[is_text][:MOST_TOKENS], line_numbers[is_text][:MOST_TOKENS]
    return Usage(counts_V, word_vectors([text], tokenizer.vocab_size))


def _tokens_per_word(corpus: Corpus, **tokenizers: Tokenizer) -> dict[str, float]:
    """On held-out text, unless there is too little of it for a figure."""
    for read in (corpus.held_out_lines, corpus.lines_by_file):
        lines = list(itertools.chain.from_iterable(read(_MEASURED_CHARACTERS).values()))
        if sum(map(len, lines)) >= _FEWEST_HELD_OUT_CHARACTERS:
            break
    words = sum(len(line.split()) for line in lines)
    return {name: len(one.encode_flat(lines).ids) / words for name, one in tokenizers.items()}
