"""The base of everything that a recipe can set."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator


class Options(BaseModel):
    """Frozen and strict: an unknown key, or text where a number is due, is an error. Docstrings describe fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Range(Options):
    """Values for `gtricks tune` to try: whole numbers if both ends are."""

    low: int | float
    high: int | float
    log: bool = False
    """Whether ratios count, not differences."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be less than high, and with log more than 0")
        return self


Choices = Range | Sequence[bool | int | float | str]
