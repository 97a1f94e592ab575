"""The errors that reach users as a message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A recipe, option or data file cannot be used. The message names the place and the cure."""


class Refusal(InputError):
    """Raised by a trick that cannot act here, with the reason. The core adds its name and how to remove it."""


class Unusable(InputError):
    """A trick's refusal, with its name. `reason` leaves out the cure, which differs for a trick that is only tried."""

    reason = ""


class TrainingError(Exception):
    """Training began and could not go on."""


def as_message(error: Exception) -> InputError | TrainingError:
    """One of ours, such as for a fault in a plugin."""
    return error if isinstance(error, InputError | TrainingError) else TrainingError(f"{type(error).__name__}: {error}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """What to write instead of an unknown word."""
    choices = sorted(known)
    folded = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower().replace("-", "_"), folded, 1):
        return f"did you mean {folded[close[0]]}?"
    return (
        f"choose from {', '.join(choices[:40])}{', ...' * (len(choices) > 40)}"
        if choices
        else "nothing can be set here"
    )
