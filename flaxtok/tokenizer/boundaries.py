"""Word boundaries: one pre-tokenizer, so that words are the same in every family."""

import re
from collections.abc import Iterable
from typing import Literal

from tokenizers import Regex, pre_tokenizers

from flaxtok.tokenizer.config import PreTokenizer

Spaces = Literal["dropped", "marked", "bytes"]
"""What becomes of the space before a word: nothing, `SPACE_MARK`, or a byte like any other."""

SPACE_MARK = "\u2581"
SPACE_BYTE = "\u0120"
"""How a byte-level vocabulary spells the space."""
SPECIAL_TOKENS = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}

# WordPiece gives up on long words, so a longer run counts as several words in every family.
_RUN = r"{1,100}\p{M}{0,20}"
LONGEST_WORD = 128
_SIGN = r"\p{P}\p{S}"
_LETTER_OR_MARK = r"[\p{L}\p{M}]"
_PATTERNS: dict[PreTokenizer, str] = {
    "whitespace": rf" ?[^ ]{_RUN}",
    "punctuation": rf" ?(?:[{_SIGN}]\p{{M}}{{0,20}}|[^ {_SIGN}]{_RUN})",
    "cjk": rf" ?(?:[{_SIGN}\p{{Han}}]\p{{M}}{{0,20}}|[^ {_SIGN}\p{{Han}}]{_RUN})",
    # GPT-2's own pattern has no \p{M}, and so cuts a word at each vowel mark.
    "gpt2": (
        rf"'(?:s|t|re|ve|m|ll|d)| ?\p{{L}}{_LETTER_OR_MARK}{{0,99}}\p{{M}}{{0,20}}"
        rf"| ?\p{{N}}{_RUN}| ?[^ \p{{L}}\p{{N}}]{_RUN}"
    ),
}
_BYTE_PIECE_START = r"<(?=0x[0-9A-F]{2}>)"


def build_pre_tokenizer(
    kind: PreTokenizer, spaces: Spaces, longest_stretch: int, *, keeps_zwnj: bool
) -> pre_tokenizers.PreTokenizer:
    """With `none`, a line is only cut after `longest_stretch` characters, at a space if any."""
    parts: list[pre_tokenizers.PreTokenizer] = []
    if kind == "none":
        pattern = rf".{{1,{longest_stretch}}}(?= |$)|.{{1,{longest_stretch}}}"
    else:
        pattern = _PATTERNS[kind]
        if keeps_zwnj:  # Only GPT-2's pattern lists what a word may hold.
            pattern = pattern.replace(_LETTER_OR_MARK, r"[\p{L}\p{M}\x{200C}]")
        parts.append(pre_tokenizers.WhitespaceSplit())
    if spaces != "dropped":
        # A space before every word, the first included, which thus has the same ids anywhere.
        parts.append(pre_tokenizers.Metaspace(" ", prepend_scheme="always", split=False))
    parts.append(pre_tokenizers.Split(Regex(pattern), "isolated"))
    if kind in ("whitespace", "none"):
        parts.append(literal_guard(SPECIAL_TOKENS.values()))
    if spaces == "marked":
        parts.append(pre_tokenizers.Metaspace(SPACE_MARK, prepend_scheme="never", split=False))
    elif spaces == "bytes":
        parts.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
    return pre_tokenizers.Sequence(parts)


def literal_guard(tokens: Iterable[str]) -> pre_tokenizers.PreTokenizer:
    """Cuts text that spells one of `tokens`, or a byte piece, so that no model can match it."""
    starts = [f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in tokens if token[1:]]
    pattern = Regex("|".join([*starts, _BYTE_PIECE_START]))
    return pre_tokenizers.Split(pattern, "merged_with_previous")
