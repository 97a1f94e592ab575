"""How two recipes' tables differ."""

from typing import Any

_IMMATERIAL = ("description", "data.path", "train.threads")  # data may move; its hash says whether it is the same


def differences(old: Any, new: Any, *place: str) -> dict[str, tuple[Any, Any]]:
    """Both values, by dotted key."""
    if isinstance(old, dict) and isinstance(new, dict):
        inner = (differences(old.get(key), new.get(key), *place, key) for key in old | new)
        return {key: values for each in inner for key, values in each.items()}
    return {} if old == new or ".".join(place) in _IMMATERIAL else {".".join(place): (old, new)}


def changes_in_words(old: Any, new: Any) -> list[str]:
    return [f"{key} was {before} and is now {now}" for key, (before, now) in differences(old, new).items()]
