"""The `corpus` settings."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from flaxtok.config import Config, OneOrMore, RawSettings
from flaxtok.data.formats.text import known_encoding
from flaxtok.data.labelled.config import task_config
from flaxtok.errors import UserError


def _whole(value: Any) -> Any:
    """Lets a size be written as 5e7."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Size = Annotated[int, pydantic.BeforeValidator(_whole), Field(ge=1)]


class CorpusConfig(Config):
    """Each entry of `files` is one corpus: a file, glob, folder, catalog name, hf: or tfds:."""

    always_keyed = (
        "document", "encoding", "text", "quoting", "held_out", "deduplicate", "max_characters",
        "sample_characters", "weights", "exponent", "seed",
    )  # fmt: skip
    # A key holds a hash of the text that these name, and not the names.
    never_keyed = ("files", "decontaminate")

    files: OneOrMore[Annotated[str, Field(min_length=1)]] = ()
    document: Literal["line", "block"] = "line"
    encoding: Annotated[str, pydantic.AfterValidator(known_encoding)] = "utf-8"
    text: str = "text"
    quoting: Literal["standard", "none"] | None = None
    header: bool = True
    sheet: str | None = None
    held_out: float = Field(0.01, ge=0, le=0.5)
    deduplicate: bool = False
    deduplicate_lines: bool = False
    decontaminate: tuple[RawSettings, ...] = ()
    """The keys of each task whose test text is removed."""
    max_characters: Size | None = None
    sample_characters: Size = 50_000_000
    weights: OneOrMore[pydantic.PositiveFloat] | None = None
    exponent: float | None = Field(None, ge=0, le=1)
    seed: int = Field(0, ge=0)

    def __hash__(self) -> int:
        # Pydantic's own hash cannot take the tasks' dicts.
        return hash(json.dumps(self.tree(), sort_keys=True))

    @pydantic.field_validator("decontaminate", mode="before")
    @classmethod
    def _as_tasks(cls, value: Any) -> list[RawSettings]:
        if value is True:
            raise ValueError(
                "`true` stands for a study's tasks, and there are none here. List catalog names "
                "or tasks' YAML files, as in [anercorp, reviews.yaml]."
            )
        entries = value if isinstance(value, list | tuple) else [value] if value else []
        try:
            tasks = [task_config(entry) for entry in entries]
        except UserError as error:
            raise ValueError(str(error)) from None
        return [task.model_dump(mode="json", exclude_defaults=True) for task in tasks]

    @pydantic.model_validator(mode="after")
    def _check_mixing(self) -> Self:
        if self.weights is not None and self.exponent is not None:
            raise ValueError("`weights` and `exponent` both set the mix. Keep one of them.")
        if self.weights is not None and self.files and len(self.weights) != len(self.files):
            raise ValueError(
                f"`weights` has {len(self.weights)} entries and `files` has {len(self.files)}. "
                "Give one weight for each entry of `files` (in a shell, quote each glob)."
            )
        return self

    @property
    def removes_lines(self) -> bool:
        return self.deduplicate_lines or bool(self.decontaminate)

    @property
    def is_mixed(self) -> bool:
        return len(self.files) > 1 and (self.weights is not None or self.exponent is not None)

    def shares(self, sizes: Sequence[int]) -> list[float]:
        """The share of the mix that each corpus gets, given their sizes."""
        if not self.is_mixed:
            return [1.0]
        weights = self.weights or [size ** (self.exponent or 0) for size in sizes]
        return [weight / sum(weights) for weight in weights]
