"""Where a tokenizer cuts a text, in characters of the original."""

import dataclasses
import re
from collections.abc import Iterable
from typing import TypedDict

from flaxtok.tokenizer.tokenizer import Encoded, Tokenizer

_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")


@dataclasses.dataclass
class Chunk:
    """The span of one token, or of several that share a character, as byte pieces can."""

    start: int
    end: int
    ids: list[int]
    word_start: bool


class ShownChunk(TypedDict):
    text: str
    start: int
    end: int
    tokens: int
    word_start: bool
    unknown: bool


class Segmentation(TypedDict):
    tokens: int
    unknown: int
    ids: list[int]
    pieces: list[str]
    chunks: list[ShownChunk]


def chunks(encoded: Encoded) -> list[Chunk]:
    """The text's chunks, in order. A token that stands only for a space is in none."""
    found: list[Chunk] = []
    word_start = False
    for token, starts_word, (start, end) in zip(
        encoded.ids.tolist(), encoded.word_starts.tolist(), encoded.spans.tolist(), strict=True
    ):
        word_start = word_start or bool(starts_word)
        if start == end:
            continue
        if found and start < found[-1].end:
            found[-1].end = max(found[-1].end, end)
            found[-1].ids.append(token)
        else:
            found.append(Chunk(start, end, [token], word_start))
        word_start = False
    return found


def printable(text: str) -> str:
    """With each line break, escape or invisible character as its code point: "<U+000A>"."""
    return "".join(each if each.isprintable() else f"<U+{ord(each):04X}>" for each in text)


def readable(pieces: Iterable[str]) -> list[str]:
    """Pieces that hold parts of a character, joined until it is whole and counted: "😀×4"."""
    shown: list[str] = []
    waiting: list[str] = []
    for piece in pieces:
        waiting.append(piece)
        spelled = "".join(waiting).encode()
        try:
            text = _BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), spelled).decode()
        except UnicodeDecodeError:
            continue
        text = printable(text)
        shown.append(text if len(waiting) == 1 else f"{text}×{len(waiting)}")
        waiting = []
    return shown + waiting


def segmentation(tokenizer: Tokenizer, text: str) -> Segmentation:
    """`pieces` are vocabulary entries, and `chunks` are the stretches of `text` that they cover."""
    encoded = tokenizer.encode([text])[0]
    ids = encoded.ids.tolist()
    return {
        "tokens": len(ids),
        "unknown": ids.count(tokenizer.unk_id),
        "ids": ids,
        "pieces": tokenizer.pieces(ids),
        "chunks": [
            {
                "text": text[chunk.start : chunk.end],
                "start": chunk.start,
                "end": chunk.end,
                "tokens": len(chunk.ids),
                "word_start": chunk.word_start,
                "unknown": tokenizer.unk_id in chunk.ids,
            }
            for chunk in chunks(encoded)
        ],
    }
