"""The `finetune` section. Its defaults are those that BERT was published with."""

import dataclasses
from typing import Any, Literal, Self

import pydantic

from flaxtok.config import RawSettings, Seeds
from flaxtok.data.labelled.examples import TaskData
from flaxtok.train.config import TrainConfig

KIND_SETTINGS = (
    "pooling",
    "loss",
    "balance",
    "batch_unit",
    "stride",
    "max_answer_words",
    "no_answer_threshold",
)
"""The keys that only some kinds of task use."""
_RATES = pydantic.TypeAdapter(
    list[pydantic.PositiveFloat], config=pydantic.ConfigDict(allow_inf_nan=False)
)


@dataclasses.dataclass(frozen=True)
class Window:
    """How much of a text the model reads at once, in tokens."""

    length: int
    """Special tokens included."""
    stride: int
    """Shared by one window and the next, as in transformers."""


class FinetuneConfig(TrainConfig):
    always_keyed = (
        "epochs",
        "patience",
        "max_length",
        "stride",
        "max_answer_words",
        "no_answer_threshold",
    )
    never_keyed = ("seeds", "keep_model", "checkpoint_minutes")

    learning_rate: float | tuple[float, ...] = 5e-5  # type: ignore[assignment]
    """Several are tried in turn, and dev chooses. A trainer is given one: see `at_rate`."""
    pooling: Literal["cls", "mean", "auto"] = "cls"
    loss: Literal["cross_entropy", "squared_hinge"] = "cross_entropy"
    balance: bool = False
    mask_rate: float = pydantic.Field(0, ge=0, lt=1)
    """The share of the training texts' tokens that are shown as `[MASK]`, drawn anew each time."""
    batch_unit: Literal["windows", "examples"] = "windows"
    """What `batch_size` counts. A text that is longer than `max_length` makes several windows."""
    epochs: pydantic.PositiveInt = 3
    seeds: Seeds = (0,)
    patience: pydantic.PositiveInt | None = None
    """Stop after this many epochs without a better dev score."""
    max_length: int | None = pydantic.Field(None, ge=8)
    """Defaults to 128, or 384 for `span`, and never to more than the model's own."""
    stride: pydantic.NonNegativeInt | None = None
    """Defaults to a third of `max_length`."""
    max_answer_words: pydantic.PositiveInt = 30
    """In words, since a limit in tokens would cost a wordier tokenizer more answers."""
    no_answer_threshold: float | None = None
    """Chosen on dev where it is not given and train or dev has unanswerable questions."""
    keep_model: bool = True
    checkpoint_minutes: float = pydantic.Field(10, gt=0)

    @pydantic.field_validator("learning_rate", mode="before")
    @classmethod
    def _as_rate_or_sorted_rates(cls, value: Any) -> float | tuple[float, ...]:
        """Every way to write the same rates gives the same key."""
        try:
            listed = value if isinstance(value, list | tuple) else [value]
            rates = sorted(set(_RATES.validate_python(listed)))
        except pydantic.ValidationError:
            rates = []
        if not rates:
            raise ValueError(
                f"expected a number above 0, or a list of them such as [3e-5, 1e-4], not {value!r}."
            )
        return rates[0] if len(rates) == 1 else tuple(rates)

    @property
    def learning_rates(self) -> tuple[float, ...]:
        rates = self.learning_rate
        return rates if isinstance(rates, tuple) else (rates,)

    def at_rate(self, learning_rate: float) -> Self:
        return self.model_copy(update={"learning_rate": learning_rate})

    def for_task(self, data: TaskData) -> Self:
        """These settings, with the task's own for every key that was left unset."""
        return self.with_defaults(data.finetune, f"task {data.name}: finetune")

    def with_defaults(self, defaults: RawSettings, origin: str) -> Self:
        self.parse(defaults, origin)  # A faulty default is refused even if it is overridden.
        return self.parse(defaults | self.model_dump(exclude_unset=True), origin)
