"""The masking settings."""

from typing import Literal

from pydantic import Field

from flaxtok.config import Config


class MaskingConfig(Config):
    """`rate` is the share of text tokens to predict, chosen one by one or as whole words."""

    rate: float = Field(0.15, gt=0, lt=1)
    unit: Literal["token", "word"] = "token"
