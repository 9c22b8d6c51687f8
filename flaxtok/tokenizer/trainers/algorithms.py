"""Each algorithm, from lines of text to a `Tokenizer`."""

import heapq
from collections.abc import Iterable, Sequence

import tokenizers
from tokenizers import decoders, models

from flaxtok.console import progress_bar
from flaxtok.errors import UserError
from flaxtok.tokenizer.boundaries import (
    LONGEST_WORD,
    SPACE_MARK,
    SPECIAL_TOKENS,
    Spaces,
    build_pre_tokenizer,
)
from flaxtok.tokenizer.config import SENTENCEPIECES, WORDPIECES, Step, TokenizerConfig
from flaxtok.tokenizer.normalization import build_normalizer
from flaxtok.tokenizer.pipeline import as_pipeline
from flaxtok.tokenizer.segmenters.segment_counts import Segmentations, cut_words, segment_counts
from flaxtok.tokenizer.sentencepiece_model import space_mark_decoder
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.tokenizer.trainers.frequency_merges import (
    GAP,
    continuing_characters,
    merge_by_frequency,
)
from flaxtok.tokenizer.trainers.likelihood_merges import merge_by_likelihood
from flaxtok.tokenizer.trainers.sentencepiece_training import train_sentencepiece
from flaxtok.tokenizer.trainers.word_counts import (
    WordCounts,
    choose_alphabet,
    count_words,
    within_alphabet,
)

PREFIX = "##"
_SUFFIX = "</w>"
_SPECIALS = list(SPECIAL_TOKENS.values())
_UNKNOWN = SPECIAL_TOKENS["unk"]
_BYTES = 256
# Without word boundaries a line is cut here, under the 4,192 bytes at which sentencepiece skips it.
_LONGEST_STRETCH = 1000


class NoTextError(UserError):
    def __init__(self) -> None:
        super().__init__("No text is left after normalization to train on.")


def train_on_lines(
    lines: Sequence[str], config: TokenizerConfig, normalize: Iterable[Step]
) -> Tokenizer:
    backend = _untrained_backend(config, normalize)
    counts = count_words(lines, backend)
    if not counts:
        raise NoTextError
    cuts: Segmentations = {}
    if config.segmenter:
        cuts = cut_words(counts, config, _spaces(config), backend.normalizer)
    with progress_bar(f"Training {config.algorithm}"):
        backend.model = _model(counts, cuts, config, backend)
    backend.decoder = _decoder(config)
    return Tokenizer(as_pipeline(backend), SPECIAL_TOKENS)


def require_room(size: int, needed: int, remedy: str = "") -> None:
    if size < needed:
        raise UserError(
            f"vocab_size {size:,} is too small: the special tokens and single characters alone "
            f"take {needed:,} entries. Raise vocab_size{remedy}."
        )


def _spaces(config: TokenizerConfig) -> Spaces:
    if config.algorithm == "byte-bpe":
        return "bytes"
    # WordPiece drops spaces even without its prefix: a mark on starting pieces would bring
    # back the distinction that prefix-free WordPiece removes.
    is_marked = config.algorithm in (*SENTENCEPIECES, "char") or config.pre_tokenizer == "none"
    return "marked" if is_marked else "dropped"


def _untrained_backend(config: TokenizerConfig, normalize: Iterable[Step]) -> tokenizers.Tokenizer:
    """The pipeline before the model."""
    backend, steps = tokenizers.Tokenizer(models.BPE()), set(normalize)
    backend.normalizer = build_normalizer(steps, single_spaces=config.pre_tokenizer == "none")
    stretch = LONGEST_WORD if config.algorithm in WORDPIECES else _LONGEST_STRETCH
    backend.pre_tokenizer = build_pre_tokenizer(
        config.pre_tokenizer, _spaces(config), stretch, keeps_zwnj="keep-zwnj" in steps
    )
    return backend


def _model(
    counts: WordCounts, cuts: Segmentations, config: TokenizerConfig, backend: tokenizers.Tokenizer
) -> models.Model:
    algorithm, size = config.algorithm, config.vocab_size
    if algorithm == "word":
        words = heapq.nlargest(size - len(_SPECIALS), counts, key=counts.__getitem__)
        return models.WordLevel(_numbered([*_SPECIALS, *words]), _UNKNOWN)
    if algorithm == "byte-bpe":
        first = [*_SPECIALS, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
        require_room(size, len(first))
        merged = merge_by_frequency(segment_counts(counts, cuts), first, size)
        return models.BPE(merged.vocabulary, merged.merges)

    mark = SPACE_MARK if _spaces(config) == "marked" else ""
    alphabet = choose_alphabet(counts, config.character_coverage, mark)
    counts = within_alphabet(counts, alphabet)
    prefix = PREFIX if algorithm in WORDPIECES and config.prefix else ""
    first = [*_SPECIALS, *alphabet]
    if prefix:
        first += [prefix + character for character in _can_continue(alphabet, counts, backend)]
    if algorithm == "bpe":
        first += [character + _SUFFIX for character in alphabet]
    require_room(size, len(first) + _BYTES * config.byte_fallback, ", or lower character_coverage")
    counts = segment_counts(counts, cuts, GAP if prefix else "", GAP if algorithm == "bpe" else "")

    if algorithm in SENTENCEPIECES:
        return train_sentencepiece(counts, config)
    if algorithm == "char":
        return models.BPE(_numbered(first), [], unk_token=_UNKNOWN, fuse_unk=True)
    if algorithm == "bpe":
        merged = merge_by_frequency(counts, first, size, suffix=_SUFFIX)
        return models.BPE(
            merged.vocabulary,
            merged.merges,
            unk_token=_UNKNOWN,
            fuse_unk=True,
            end_of_word_suffix=_SUFFIX,
        )
    if algorithm == "wordpiece":
        merged = merge_by_frequency(counts, first, size, prefix)
    else:
        merged = merge_by_likelihood(counts, first, size, prefix, config.min_gain)
    return models.WordPiece(
        merged.vocabulary,
        unk_token=_UNKNOWN,
        continuing_subword_prefix=prefix,
        max_input_chars_per_word=LONGEST_WORD,
    )


def _can_continue(
    alphabet: Sequence[str], counts: WordCounts, backend: tokenizers.Tokenizer
) -> list[str]:
    """The characters that may come inside a word, seen there or not: each needs its `##` entry."""
    seen, split = continuing_characters(counts), backend.pre_tokenizer.pre_tokenize_str
    return [letter for letter in alphabet if letter in seen or len(split(letter * 2)) == 1]


def _decoder(config: TokenizerConfig) -> decoders.Decoder | None:
    has_prefix = config.algorithm in WORDPIECES and config.prefix
    suffix = _SUFFIX if config.algorithm == "bpe" else ""
    affix = PREFIX if has_prefix else suffix
    spaces = _spaces(config)
    if spaces == "bytes":
        return decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    if spaces == "marked":
        return space_mark_decoder(*([decoders.Replace(affix, "")] if affix else []))
    if has_prefix:
        return decoders.WordPiece(PREFIX, cleanup=False)
    # With no decoder, the library puts a space between all tokens.
    return decoders.BPEDecoder(_SUFFIX) if affix else None


def _numbered(entries: Iterable[str]) -> dict[str, int]:
    return {entry: token_id for token_id, entry in enumerate(entries)}
