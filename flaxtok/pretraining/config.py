"""The `pretrain` section, and a pretraining run's key and summary."""

from typing import Literal, NotRequired, Self, TypedDict

import pydantic

from flaxtok.artifacts import Recipe
from flaxtok.config import Config, Seeds
from flaxtok.model.config import ModelConfig
from flaxtok.model.lineage import NewRows, SourceFacts
from flaxtok.train.config import CheckpointConfig, TrainConfig

BUDGETS = ("steps", "epochs", "flops")
PLATEAU_SHARE = 0.8
"""A model that ignores word order stays above this share of the unigram entropy."""
RowOrder = Literal["rows", "text"]
_ALGORITHM_VERSION = 1
_DEFAULT_STEPS = 10_000


class MaskingConfig(Config):
    """`rate` is the share of text tokens to predict, chosen one by one or as whole words."""

    always_keyed = ("rate", "unit")

    rate: float = pydantic.Field(0.15, gt=0, lt=1)
    unit: Literal["token", "word"] = "token"
    held_out_rate: float | None = pydantic.Field(None, gt=0, lt=1)
    """Defaults to `rate`. Held-out losses compare only at one and the same rate."""

    def for_held_out(self) -> Self:
        return self.model_copy(update={"rate": self.held_out_rate or self.rate})


class PretrainConfig(TrainConfig, CheckpointConfig):
    always_keyed = (*BUDGETS, "masking")
    never_keyed = ("seeds", "evaluate_every", "evaluate_rows", "new_vocabulary")

    steps: pydantic.NonNegativeInt | None = None
    """A budget of equal tokens."""
    epochs: pydantic.PositiveFloat | None = None
    """A budget of equal text."""
    flops: pydantic.PositiveFloat | None = None
    """A budget of equal work."""
    masking: MaskingConfig = MaskingConfig()
    order: RowOrder = "rows"
    """With `text`, arms with one seed go through the corpus's text in one order."""
    topic_weight: float = pydantic.Field(0, ge=0)
    """Of the topic loss, beside the masked LM's 1. Only a new model with mean pooling has one."""
    seeds: Seeds = (0,)
    new_vocabulary: bool = False
    """Lets a model that is continued move to the tokenizer of the packed data."""
    new_rows: NewRows = "pieces"
    """How the entries start that a continued model did not have."""
    word_table_first: float = pydantic.Field(0, ge=0, le=1)
    """The share of a continued model's steps that train only its word table and output bias."""
    evaluate_every: pydantic.PositiveInt | None = None
    """Defaults to ten evaluations in a run, and at least one every 10,000 steps."""
    evaluate_rows: pydantic.PositiveInt = 1024

    @pydantic.model_validator(mode="after")
    def _has_one_budget(self) -> Self:
        given = [name for name in BUDGETS if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are each a budget. Set all but one to null.")
        return self

    def step_count(self, rows_per_epoch: float, flops_per_row: float) -> int:
        if self.epochs is not None:
            return max(1, round(self.epochs * rows_per_epoch / self.batch_size))
        if self.flops is not None:
            return max(1, round(self.flops / flops_per_row / self.batch_size))
        return _DEFAULT_STEPS if self.steps is None else self.steps


class PretrainSummary(TypedDict):
    """The summary in a pretraining run's manifest."""

    steps: int
    epochs: float
    tokens: int
    characters: int
    parameters: int
    flops: float
    loss: float | None
    held_out_loss: float | None
    unigram_entropy: float
    """The loss of a model that knows only how often each token occurs."""
    plateau_exit_step: NotRequired[int | None]
    """The first step at which the mean loss of the last 20 was below `PLATEAU_SHARE` of the unigram
    entropy, or None. It is absent if some of the run's steps were taken without recording it."""
    has_topic_loss: NotRequired[bool]
    """Present where `topic_weight` asked for one."""
    source: NotRequired[SourceFacts]
    """Present for a model that was continued."""
    train_seconds: float
    precision: str
    devices: str


def pretrain_recipe(
    packed_key: str, start: ModelConfig | str, config: PretrainConfig, seed: int
) -> Recipe:
    """`start` describes a new model, or is the fingerprint of one to continue from."""
    unused = ["new_rows"] if isinstance(start, str) else ["new_rows", "word_table_first"]
    settings = {"pretrain": config.keyed_settings(unused) | {"seed": seed}}
    inputs = {"packed data or its tokenizer": packed_key}
    if isinstance(start, str):
        inputs["starting model"] = start
        if config.new_vocabulary:
            # Keyed even at its default, so that no run of the first release is taken for this one.
            # That release could give a continuing piece the row of a whole word.
            settings["pretrain"]["new_rows"] = config.new_rows
    else:
        settings["model"] = start.resolved()
    return Recipe("pretrain", _ALGORITHM_VERSION, settings, inputs)
