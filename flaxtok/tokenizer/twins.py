"""Finds the entries of one vocabulary in another, whatever marks the two families use.

Two entries are twins if they have the same text, and both start a word or both continue one. So
`the`, `▁the` and `Ġthe` are twins, and so are WordPiece's `##ing` and SentencePiece's `ing`.
"""

import functools
import re
import unicodedata

import tokenizers

from flaxtok.tokenizer.boundaries import SPACE_MARK
from flaxtok.tokenizer.entries import Entry, continuing_prefix, ending_suffix, entries
from flaxtok.tokenizer.pipeline import space_entry
from flaxtok.tokenizer.tokenizer import Tokenizer

_PART_OF_A_CHARACTER = re.compile(r"<0x[0-9A-F]{2}>")
# Unicode's categories for the punctuation that is usually written with no space before it.
_UNSPACED = ("Po", "Pe", "Pf", "Pd", "Pc")


def twins(old: Tokenizer, new: Tokenizer) -> dict[int, int]:
    """The old id of each new id that has one. Special tokens go by their role, or their name."""
    old_ids, new_ids = old.backend.get_vocab(), new.backend.get_vocab()
    if old.roles == new.roles and old_ids.items() <= new_ids.items():
        return {token: token for token in sorted(old_ids.values())}
    old_entries, new_entries, speller = entries(old), entries(new), Speller(old)
    by_piece = {(entry.piece, entry.continues): entry.id for entry in old_entries}
    # `the` and `the</w>` have one text. Most tokens end their word, so the marked one wins.
    marked_last = sorted(old_entries, key=lambda entry: len(entry.piece))
    by_text = {(entry.text, entry.continues): entry.id for entry in marked_last}
    ending = ending_suffix(new)
    found = {}
    for entry in new_entries:
        places = [speller.continues(entry), entry.continues, None]
        if entry.continues is None:  # A vocabulary without marks uses one entry in both places.
            places.append(True)
        matches = [by_text[entry.text, one] for one in places if (entry.text, one) in by_text]
        # `ing</w>` may be a word or a word's ending. The lower id tends to be the commoner one.
        if ending and entry.text.isalpha():
            matches.sort()
        if (entry.piece, entry.continues) in by_piece:
            found[entry.id] = by_piece[entry.piece, entry.continues]
        elif matches:
            found[entry.id] = matches[0]
    ordinary = {entry.id for entry in new_entries}
    for name, new_id in new_ids.items():
        if new_id not in ordinary and name in old_ids:
            found[new_id] = old_ids[name]
    found |= {new_ids[name]: old_ids[old.roles[role]] for role, name in new.roles.items()}
    return dict(sorted(found.items()))


def has_whole_characters(entry: Entry) -> bool:
    return not _PART_OF_A_CHARACTER.search(entry.text)


class Speller:
    """Spells other vocabularies' entries as one tokenizer would, at their place in a word."""

    def __init__(self, tokenizer: Tokenizer):
        self._tokenizer = tokenizer
        self._space = space_entry(tokenizer.pipeline)
        self._prefix = continuing_prefix(tokenizer)

    def continues(self, entry: Entry) -> bool:
        """In running text a comma continues a word for SentencePiece, and starts one for BERT."""
        if self._prefix:
            return bool(entry.continues) and len(self._words(f"a{entry.text[0]}")) == 1
        # An entry that was given a space mark starts with that, and not with punctuation.
        return entry.continues or unicodedata.category(entry.piece[0]) in _UNSPACED

    def words(self, entry: Entry) -> list[str]:
        """The entry's text as this tokenizer's model gets it. There are none without any text."""
        text = _PART_OF_A_CHARACTER.sub("", entry.text).replace(SPACE_MARK, " ").strip()
        if not text:
            return []
        words = self._words(f" {text}" if self._tokenizer.reads_leading_space else text)
        if words and self.continues(entry):
            words[0] = words[0].removeprefix(self._space)
        return [word for word in words if word]

    def ids(self, entry: Entry) -> list[int]:
        model = self._tokenizer.backend.model
        first_model = self._continuing_model if self.continues(entry) else model
        return [
            token.id
            for place, word in enumerate(self.words(entry))
            for token in (model if place else first_model).tokenize(word)
        ]

    def _words(self, text: str) -> list[str]:
        text, splitter = self._tokenizer.normalize(text), self._tokenizer.backend.pre_tokenizer
        return [word for word, _ in splitter.pre_tokenize_str(text)] if splitter else [text]

    @functools.cached_property
    def _continuing_model(self) -> tokenizers.models.Model:
        """WordPiece would start any text with a starting piece, so this one has none of those."""
        settings = self._tokenizer.pipeline["model"]
        if settings["type"] != "WordPiece" or not self._prefix:
            return self._tokenizer.backend.model
        vocabulary = {
            name.removeprefix(self._prefix): token
            for name, token in settings["vocab"].items()
            if name.startswith(self._prefix) or name == settings["unk_token"]
        }
        return tokenizers.models.WordPiece(
            vocabulary, unk_token=settings["unk_token"], continuing_subword_prefix=""
        )
