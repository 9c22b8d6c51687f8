"""The arguments that the functions share, and how they become a stage's settings."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from flaxtok.config import RawSettings, with_value

if TYPE_CHECKING:
    from flaxtok.study.spec.settings import Settings

Source: TypeAlias = str | os.PathLike[str]
"""What a command would be given: a path, or the name of something on the hub or in the catalog."""
Data: TypeAlias = Source | Iterable[Any]
"""A source, or data in memory: a DataFrame, a `datasets` object, or a list of texts or records."""
Keys: TypeAlias = Source | RawSettings
"""A YAML file, the name of a shipped one, or a dict with the same keys."""


@dataclasses.dataclass(frozen=True)
class Named:
    """A source that is never taken for a text. A `Path` would spoil the // of an address."""

    name: str

    def __fspath__(self) -> str:
        return self.name


def expand_user(source: Source) -> str:
    """With a leading ~ expanded, as a shell would hand it to a command."""
    return os.path.expanduser(source)  # noqa: PTH111 (it may be a hub name or an address)


def as_list(values: Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)


def chosen_settings(
    config: Keys | None, overrides: Sequence[str], flags: Mapping[str, Any] | None = None
) -> "Settings":
    """`config`, then the flags by dotted key (None: not given), then the overrides."""
    from flaxtok.study.spec.study import stage_settings

    given: RawSettings = {}
    for key, value in (flags or {}).items():
        if value is not None:
            given = with_value(given, key, value)
    keys = config if config is None or isinstance(config, dict) else expand_user(config)
    return stage_settings(keys, given, as_list(overrides))
