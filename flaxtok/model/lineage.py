"""What a manifest records of the model that another was made from."""

from typing import Literal, TypedDict

NewRows = Literal["pieces", "similar", "random"]
"""What a new entry starts from: its old pieces, those and entries that are used alike, or noise."""


class SourceFacts(TypedDict):
    model: str
    base_model: str | None
    """The model on the hub that the source is, or was itself made from."""
    license: str | None
    kept_entries: int
    new_entries: int
    new_rows: NewRows
