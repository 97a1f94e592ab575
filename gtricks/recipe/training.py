"""A recipe's [train] table."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from gtricks.ops import Precision
from gtricks.options import Options

MOST_SEEDS = 1000


class Training(Options):
    epochs: int = Field(30, ge=1, le=10**6)
    batch_size: int = Field(32, ge=1)
    """Graphs in a step. A data set of one graph takes one step an epoch."""
    optimizer: Literal["adamw", "adam", "rmsprop"] = "adamw"
    """With adam and rmsprop, weight decay is added to the gradient."""
    lr: float = Field(1e-3, gt=0)
    """The highest learning rate."""
    weight_decay: float = Field(0.0, ge=0)
    """On every parameter."""
    schedule: Literal["cosine", "linear", "constant", "plateau"] = "cosine"
    """What the learning rate does after the warm-up; cosine and linear fall to 0."""
    plateau: list[Annotated[float, Field(ge=0)]] | None = Field(None, min_length=3, max_length=3)
    """For that schedule: the factor, the epochs without a better validation score that it waits, and the least rate."""
    warmup: float = Field(0.05, ge=0, lt=1)
    """The fraction of the run in which the learning rate rises."""
    schedule_by: Literal["step", "epoch"] = "step"
    """The papers change the rate once an epoch, so that their first epoch barely moves the weights."""
    clip: float = Field(0.0, ge=0)
    """The largest L2 norm of all gradients together; 0 for no clipping."""
    precision: Precision = "float32"
    """Of the factors in the matrix products of training. Sums, weights, validation and prediction are float32."""
    patience: int = Field(0, ge=0)
    """Stop after this many epochs without a better validation score; 0 for never."""
    loss: Literal["l1", "mse", "bce", "cross_entropy"] | None = None
    """Follows the task unless set."""
    metric: str | None = None
    """What is reported. Follows the data unless set."""
    select_by: Literal["metric", "loss"] = "metric"
    """Which of the two, on the validation rows, picks the best epoch."""
    seeds: list[Annotated[int, Field(ge=0)]] = Field([0], min_length=1, max_length=MOST_SEEDS)
    """One training for each."""
    padding: bool | None = None
    """Pad batches to a few shapes. Unless set: on a GPU, if every module of the model handles it."""
    threads: int | None = Field(None, ge=1)
    """Of each training, unless --threads is given. Rounding, and so the exact result, depends on it."""

    @model_validator(mode="after")
    def _plateau_goes_with_its_schedule(self) -> Self:
        if (self.schedule == "plateau") != (self.plateau is not None) or (self.plateau and not 0 < self.plateau[0] < 1):
            raise ValueError('schedule = "plateau" goes with plateau = [factor below 1, epochs, least rate]')
        return self

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds
