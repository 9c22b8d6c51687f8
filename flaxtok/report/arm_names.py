"""The parts of a grid's arm names, such as `wordpiece.vocab_size=8000.learning_rate=0.001`.

They are read from the name, since a run's study.yaml keeps the names and not the grid.
"""

import re
from collections.abc import Sequence

# A key keeps its section only where two sections share it.
_KEY = r"(?:(?:pretrain|finetune|corpus)\.|model\.(?=max_length=))?[a-z]\w*="
_FACTOR = re.compile(rf"(?:(?<!\S)|\.)({_KEY})")


def factors(name: str) -> tuple[str, dict[str, str]]:
    """The name of the arm's entry, and its value of each of the grid's keys."""
    entry, *rest = _FACTOR.split(name)
    return entry, {key[:-1]: value for key, value in zip(rest[::2], rest[1::2], strict=True)}


def without_keys(labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """The labels with `wordpiece, 8000` for each name in them, and the keys that are left out.

    They stay whole unless all of the grid's names have the same keys.
    """
    words = (word for label in labels for word in label.split())
    key_lists = {tuple(factors(word)[1]) for word in words} - {()}
    if len(key_lists) != 1:
        return list(labels), []
    short = [_FACTOR.sub(lambda key: ", " if key[0][0] == "." else "", label) for label in labels]
    return short, list(*key_lists)


def parts(text: str) -> list[str]:
    """The text, cut before each factor of any name in it. A line may break at these cuts."""
    cuts = [match.start(1) for match in _FACTOR.finditer(text) if match.start(1)]
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
