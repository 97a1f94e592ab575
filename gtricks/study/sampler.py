"""Optuna, which proposes trials and says when to give one up."""

import functools
import random
from typing import Any

from gtricks.errors import InputError
from gtricks.options import Choices, Range
from gtricks.study.space import Point, Space

try:
    import optuna
except ImportError as error:
    raise InputError("tune needs the extra optuna: pip install optuna") from error

NEAR_THE_START = 8  # trials, before Optuna's model takes over
_SHARE_KEPT = 0.65  # of the recipe's values, in those
_SIGNIFICANT = 3  # digits of a drawn number


def _suggest(trial: optuna.Trial, key: str, choices: Choices) -> Any:
    if not isinstance(choices, Range):
        return trial.suggest_categorical(key, list(choices))
    if isinstance(choices.low, int) and isinstance(choices.high, int):
        return trial.suggest_int(key, choices.low, choices.high, log=choices.log)
    return trial.suggest_float(key, choices.low, choices.high, log=choices.log)


class Sampler:
    """More is better."""

    def __init__(self, space: Space) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._space = space
        self._study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(n_startup_trials=3))

    def ask(self, number: int, attempt: int) -> tuple[optuna.Trial, Point]:
        """The same for the same history. A recipe is a good guess, so the first trials change only a part of it."""
        seed, start = 1000 * number + attempt, self._space.start()
        modelled = number >= NEAR_THE_START and attempt < 10  # the model may go on proposing what cannot be used
        self._study.sampler = (
            optuna.samplers.TPESampler(seed=seed, n_startup_trials=0)
            if modelled
            else optuna.samplers.RandomSampler(seed)
        )
        dice = random.Random(seed)
        share = 1 if seed == 0 else _SHARE_KEPT * (number < NEAR_THE_START and attempt < 20)
        kept = {key: value for key, value in start.items() if dice.random() < share}
        drawn, point = self.again(kept)
        self.forget(drawn)
        return self.again({key: kept.get(key, self._rounded(key, value)) for key, value in point.items()})

    def _rounded(self, key: str, value: Any) -> Any:
        choices = self._space.choices[key]
        if not (isinstance(choices, Range) and isinstance(value, float)):
            return value
        return min(max(float(f"{value:.{_SIGNIFICANT}g}"), choices.low), choices.high)

    def again(self, point: Point) -> tuple[optuna.Trial, Point]:
        """A trial with these values, and drawn ones for the other keys."""
        self._study.enqueue_trial(point)
        trial = self._study.ask()
        return trial, self._space.point(functools.partial(_suggest, trial))

    def tell(self, trial: optuna.Trial, score: float | None) -> None:
        """Without a score, it counts as a poor one."""
        self._study.tell(trial, score, optuna.trial.TrialState.PRUNED if score is None else None)

    def forget(self, trial: optuna.Trial) -> None:
        self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
