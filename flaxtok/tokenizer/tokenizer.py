"""The one form that every algorithm ends in. Nothing that uses it needs to know which it was."""

import copy
import functools
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from flaxtok.artifacts import digest, write_atomically, write_json
from flaxtok.tokenizer.boundaries import SPACE_MARK
from flaxtok.tokenizer.encoded import (
    Encoded,
    FlatTokens,
    flatten,
    in_groups,
    joined,
    raw_spans,
    tidy_spans,
)
from flaxtok.tokenizer.loading import GENERIC_CLASS, MERGES_WERE_PAIRS, read_pipeline
from flaxtok.tokenizer.pipeline import (
    Pipeline,
    as_backend,
    encodings_of,
    is_byte_level,
    matching_tokens,
    space_entry,
    splits_at_spaces,
    stages,
    template_processor,
    with_merges_as_text,
    with_special_tokens,
)
from flaxtok.tokenizer.word_cache import WordCache

__all__ = ["Encoded", "FlatTokens", "Tokenizer"]

# The library's encodings take some hundred bytes a token, so few are held at a time.
_TEXTS_PER_CALL = 2048
# GPT-2's spelling of bytes: printable ones as themselves, the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Tokenizer:
    """A `tokenizers` pipeline with BERT's five special tokens, which text itself never yields.

    Any additional special token, such as `[URL]`, is matched in text, as transformers matches it.
    """

    def __init__(self, pipeline: Pipeline, roles: Mapping[str, str]):
        self.pipeline, self.roles = with_special_tokens(pipeline, roles)
        running = matching_tokens(self.pipeline, self.roles)
        self._has_additional_tokens = running["added_tokens"] != self.pipeline["added_tokens"]
        self.backend = as_backend(running)
        vocabulary = self.backend.get_vocab()
        self.vocab_size: int = max(vocabulary.values()) + 1
        self.id_dtype = np.uint16 if self.vocab_size <= 2**16 else np.uint32
        ids = {role: vocabulary[token] for role, token in self.roles.items()}
        self.pad_id, self.unk_id, self.mask_id = ids["pad"], ids["unk"], ids["mask"]
        self.cls_id, self.sep_id = ids["cls"], ids["sep"]
        self.special_ids: tuple[int, ...] = tuple(
            sorted(token["id"] for token in self.pipeline["added_tokens"] if token["special"])
        )
        splitter = self.backend.pre_tokenizer
        self._has_words = bool(splitter) and len(splitter.pre_tokenize_str("a b")) > 1
        by_word = splits_at_spaces(running)
        self._cache = WordCache(self.backend, self.id_dtype) if by_word else None

    @classmethod
    def load(cls, source: str | Path) -> Self:
        """From a flaxtok output, a Hugging Face folder or hub name, or a SentencePiece .model."""
        return cls(*read_pipeline(source))

    def save(self, folder: Path, max_length: int | None = None) -> None:
        """Write the two files from which `AutoTokenizer` gives the same ids."""
        _write(folder, self.pipeline, self._config(max_length))

    def save_for_model(
        self, folder: Path, max_length: int, pair_separators: int, second_type: int
    ) -> None:
        """As `save`, with a model's template for pairs, and in a form that older libraries read."""
        template = template_processor(self.backend, self.roles, pair_separators, second_type)
        pipeline = self.pipeline | {"post_processor": json.loads(template.__getstate__())}
        config = self._config(max_length)
        if not second_type:
            config["model_input_names"].remove("token_type_ids")
        if older_form := with_merges_as_text(pipeline):
            pipeline, config[MERGES_WERE_PAIRS] = older_form, True
        _write(folder, pipeline, config)

    def _config(self, max_length: int | None) -> dict[str, Any]:
        config: dict[str, Any] = {
            # Any more specific class would replace the normalizer with its own.
            "tokenizer_class": GENERIC_CLASS,
            **{f"{role}_token": token for role, token in self.roles.items()},
            "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
            "clean_up_tokenization_spaces": False,
        }
        if any(stage.get("add_prefix_space") for stage in stages(self.pipeline, "pre_tokenizer")):
            config["add_prefix_space"] = True
        if max_length:
            config["model_max_length"] = max_length
        return config

    def with_prefix_space(self) -> Self:
        """A byte-level tokenizer that reads a space before the first word too; any other as it is.

        transformers needs this of RoBERTa's tokenizer before it takes text as a list of words.
        """
        if not (is_byte_level(self.pipeline) and self.reads_leading_space):
            return self
        pipeline = self.pipeline | {"pre_tokenizer": copy.deepcopy(self.pipeline["pre_tokenizer"])}
        first = stages(pipeline, "pre_tokenizer")[0]
        if first["type"] != "ByteLevel":  # A later stage would put a space before every part.
            return self
        first["add_prefix_space"] = True
        return type(self)(pipeline, self.roles)

    def __reduce__(self) -> tuple[Any, ...]:
        # Rebuilt from the pipeline, because pickling a backend loses `encode_special_tokens`.
        return type(self), (self.pipeline, self.roles)

    @functools.cached_property
    def fingerprint(self) -> str:
        if self._has_additional_tokens:
            return digest([self.earlier_fingerprint, "additional special tokens are matched"])
        return self.earlier_fingerprint

    @functools.cached_property
    def earlier_fingerprint(self) -> str:
        """As the first release stored it. That release split additional special tokens."""
        return digest([self.pipeline, self.roles])

    def normalize(self, text: str) -> str:
        normalizer = self.backend.normalizer
        return normalizer.normalize_str(text) if normalizer else text

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """Vocabulary entries as readable text; part of a character is shown as `<0xD8>`."""
        tokens = [self.backend.id_to_token(int(token_id)) or "" for token_id in ids]
        return list(map(_readable, tokens)) if is_byte_level(self.pipeline) else tokens

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        result = []
        for batch in in_groups(texts, _TEXTS_PER_CALL):
            encodings = encodings_of(self.backend, batch)
            flat = flatten(encodings, np.int32, has_words=self._has_words)
            spans = tidy_spans(batch, raw_spans(encodings), flat.lengths, self._is_space[flat.ids])
            ids = flat.ids.astype(np.int32, copy=False)
            for first, last in itertools.pairwise([0, *np.cumsum(flat.lengths).tolist()]):
                part = slice(first, last)
                result.append(Encoded(ids[part], flat.word_starts[part], spans[part]))
        return result

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Encoded]:
        """Sentences given as words, each with the ids that it has in running text.

        Each word has exactly one word start: one that normalization erases becomes [UNK].
        Spans count in the words joined by single spaces.
        """
        lead = " " if self.reads_leading_space else ""
        typed = [[*words[:1], *(lead + word for word in words[1:])] for words in sentences]
        distinct = list(dict.fromkeys(itertools.chain.from_iterable(typed)))
        known = dict(
            zip(distinct, map(self._as_rows, distinct, self.encode(distinct)), strict=True)
        )
        result = []
        for words, as_typed in zip(sentences, typed, strict=True):
            rows = np.concatenate([np.empty((0, 3), np.int64), *map(known.__getitem__, as_typed)])
            counts = np.array([len(known[word]) for word in as_typed], np.int64)
            ends = np.cumsum([len(word) + 1 for word in words], dtype=np.int64) - 1
            word_starts = np.zeros(len(rows), np.bool_)
            word_starts[np.cumsum(counts) - counts] = True
            spans = rows[:, 1:] + np.repeat(ends, counts)[:, None]
            result.append(Encoded(rows[:, 0].astype(np.int32), word_starts, spans))
        return result

    def _as_rows(self, word: str, encoded: Encoded) -> NDArray[np.int64]:
        """A row for each token: its id, and its span counted from the end of the word."""
        if self._is_space[encoded.ids].all():
            return np.array([[self.unk_id, -len(word.lstrip(" ")), 0]], np.int64)
        return np.column_stack([encoded.ids, encoded.spans - len(word)])

    def encode_flat(self, lines: Sequence[str]) -> FlatTokens:
        """What `encode_plainly` gives, but faster wherever words can be encoded one by one."""
        return self._cache.encode(lines) if self._cache and lines else self.encode_plainly(lines)

    def encode_plainly(self, lines: Sequence[str]) -> FlatTokens:
        return joined(
            flatten(encodings_of(self.backend, batch), self.id_dtype, has_words=self._has_words)
            for batch in (in_groups(lines, _TEXTS_PER_CALL) if lines else [[]])
        )

    @property
    def space_ids(self) -> list[int]:
        """The entry, if there is one, that stands for a space and nothing else."""
        token_id = self.backend.token_to_id(space_entry(self.pipeline))
        return [] if token_id is None else [token_id]

    @functools.cached_property
    def _is_space(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.vocab_size), self.space_ids)

    @functools.cached_property
    def reads_leading_space(self) -> bool:
        """Whether, as in RoBERTa's, a word needs its space in order to get its usual ids."""
        first, spaced, together = (e.ids.tolist() for e in self.encode(["a", " a", "a a"]))
        return first + first != together and first + spaced == together


def _write(folder: Path, pipeline: Pipeline, config: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "tokenizer.json", json.dumps(pipeline, ensure_ascii=False))
    write_json(folder / "tokenizer_config.json", config)


def _readable(token: str) -> str:
    if not all(character in _BYTE_OF for character in token):
        return token
    text = bytes(map(_BYTE_OF.__getitem__, token)).decode(errors="surrogateescape")
    unprintable = "[\x00-\x1f\x7f\udc80-\udcff]"
    text = re.sub(unprintable, lambda match: f"<0x{ord(match[0]) & 0xFF:02X}>", text)
    return text.replace(" ", SPACE_MARK)
