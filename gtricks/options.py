"""The base of everything that a recipe can set."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """Frozen and strict: an unknown key, or text where a number is due, is an error. Docstrings describe fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
