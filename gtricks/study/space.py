"""What a search may try."""

from collections.abc import Callable, Mapping
from typing import Any

from gtricks.errors import InputError
from gtricks.options import Choices, Range
from gtricks.recipe import Recipe
from gtricks.study.variants import TABLES, Variants

Point = dict[str, Any]  # a value for each dotted key that applies

_FIXED = ("backbone.name", "train.seeds", "train.metric", "train.threads", "train.padding")


def _holding(choices: Choices, value: Any) -> Choices:
    """Widened so that the recipe's own value can be chosen."""
    if value is None:
        return choices
    if not isinstance(choices, Range):
        return list(dict.fromkeys([*choices, value]))
    kind = float if isinstance(value, float) else int
    low, high = kind(min(choices.low, value)), kind(max(choices.high, value))
    return Range(low=low, high=high, log=choices.log and low > 0)


def _nearest(choices: Choices, value: Any) -> Any:
    if isinstance(choices, Range):
        return choices.low if value is None else min(max(value, choices.low), choices.high)
    if value in choices:
        return value
    numeric = all(type(each) in (int, float) for each in [value, *choices])
    return min(choices, key=lambda each: abs(each - value)) if numeric else choices[0]


class Space:
    def __init__(self, variants: Variants) -> None:
        self.variants, recipe = variants, variants.recipe
        variants.add([key.split(".")[1] for key in recipe.search if key.startswith("tricks.")], "search")
        layers, hidden, rate = recipe.backbone.layers, recipe.backbone.hidden, recipe.train.lr
        step = next(step for step in (16, 8, 4, 2, 1) if hidden % step == 0 and (hidden >= 4 * step or step == 1))
        usual: dict[str, Choices] = {
            "backbone.layers": Range(low=max(1, layers // 2), high=layers + max(2, layers // 2)),
            "backbone.hidden": sorted(
                {max(1, round(hidden * ratio / step)) * step for ratio in (0.5, 0.75, 1, 1.5, 2)}
            ),
            "train.lr": Range(low=rate / 5, high=rate * 5, log=True),
        }
        for name, trick in sorted(variants.tricks.items()):
            usual[f"tricks.{name}"] = [True, False]
            usual |= {f"tricks.{name}.{option}": choices for option, choices in trick.ranges().items()}
        self.choices = {
            key: _holding(each, self._own_value(key))
            for key, each in usual.items()
            if key not in (variants.settled() or ())
        }
        self.choices |= {key: self._checked(key, each) for key, each in recipe.search.items()}

    def _own_value(self, key: str) -> Any:
        table, *rest = key.split(".")
        if table == "tricks" and len(rest) == 1:
            return rest[0] in self.variants.recipe.tricks
        options = self.variants.tricks[rest[0]] if table == "tricks" else getattr(self.variants.recipe, table)
        return getattr(options, rest[-1], None)

    def _checked(self, key: str, choices: Choices) -> Choices:
        table, *rest = key.split(".")
        if key in _FIXED or not (len(rest) in (1, 2) if table == "tricks" else table in TABLES and len(rest) == 1):
            raise InputError(
                f"search: {key} cannot be searched; a key is tricks.NAME, tricks.NAME.OPTION, or one of "
                f"[{'], ['.join(TABLES)}] other than {', '.join(_FIXED)}"
            )
        if isinstance(choices, Range) and float in map(type, (choices.low, choices.high, self._own_value(key))):
            choices = Range(low=float(choices.low), high=float(choices.high), log=choices.log)
        values = [choices.low, choices.high] if isinstance(choices, Range) else choices
        if table == "tricks" and len(rest) == 1:
            if not all(isinstance(each, bool) for each in values):
                raise InputError(f"search: {key} can be true, false or [true, false]; an option is {key}.OPTION")
            return choices
        for value in values:
            try:
                self.variants.make(self.variants.tricks, {key: value})
            except InputError as error:
                if f": {key}" in str(error):  # and not a clash with another key, which may be searched too
                    raise
        return choices

    def table(self) -> dict[str, Any]:
        return {key: each.model_dump() if isinstance(each, Range) else list(each) for key, each in self.choices.items()}

    def restore(self, table: Mapping[str, Any]) -> None:
        self.choices = {key: Range(**each) if isinstance(each, dict) else each for key, each in table.items()}

    def point(self, choose: Callable[[str, Choices], Any]) -> Point:
        """The options of a trick that is off are not chosen."""
        point: Point = {}
        for key in sorted(self.choices):
            if key.count(".") < 2 or point[key.rpartition(".")[0]]:
                point[key] = choose(key, self.choices[key])
        return point

    def start(self) -> Point:
        """The recipe itself, or as near to it as the [search] table allows."""
        return self.point(lambda key, choices: _nearest(choices, self._own_value(key)))

    def recipe(self, point: Mapping[str, Any]) -> Recipe:
        switches = {f"tricks.{name}": name for name in self.variants.tricks}
        stack = [name for key, name in switches.items() if point[key]]
        return self.variants.make(stack, {key: value for key, value in point.items() if key not in switches})

    def changes(self, point: Mapping[str, Any]) -> Point:
        """Only what differs from the recipe."""
        return {key: value for key, value in point.items() if value != self._own_value(key)}
