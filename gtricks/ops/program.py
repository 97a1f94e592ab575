"""Kernel calls whose addresses and row counts are left open, so that one recording serves every batch."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gtricks.ops.kernels.team import Ints, Kernel, float_word


class Word(int):
    """The place, in a program's list of words, of a number that may differ from run to run."""


class Matrix(NamedTuple):
    address: Word
    rows: Word
    cols: int


class Integers(NamedTuple):
    address: Word
    length: Word


ZERO, ONE, THREADS = Word(0), Word(1), Word(2)
ABSENT = Matrix(ZERO, ZERO, 0)
Call = list[Word]


class Program:
    """The recording. `words` holds the constants, and the other words as they were while recording."""

    def __init__(self) -> None:
        self.words = [0, 1, 0]
        self.calls: list[Call] = []
        self.temporaries: dict[Word, Matrix] = {}
        self._constants = {0: ZERO, 1: ONE}
        self._equal: dict[Word, Word] = {}

    def variable(self, value: int = 0) -> Word:
        self.words.append(value)
        return Word(len(self.words) - 1)

    def constant(self, value: int) -> Word:
        if value not in self._constants:
            self._constants[value] = self.variable(value)
        return self._constants[value]

    def new(self, rows: Word, cols: int) -> Matrix:
        """Uninitialised working memory, from its first use to its last."""
        matrix = Matrix(self.variable(), rows, cols)
        self.temporaries[matrix.address] = matrix
        return matrix

    def call(self, kernel: Kernel, *args: Matrix | Integers | int | float) -> None:
        parts = [part for arg in args for part in (arg if isinstance(arg, tuple) else (arg,))]
        words = [
            kernel.address,
            len(parts) + 2,
            *(float_word(part) if isinstance(part, float) else part for part in parts),
        ]
        self.calls.append([word if isinstance(word, Word) else self.constant(word) for word in words])

    def _root(self, word: Word) -> Word:
        while word in self._equal:
            word = self._equal[word]
        return word

    def expect(self, name: str, matrix: Matrix, rows: Word, cols: int) -> None:
        """Kernels check no bounds, so a wrong shape must stop here, and in every later run at `guards`."""
        if matrix is ABSENT:
            return
        given, needed = [self.words[matrix.rows], matrix.cols], [self.words[rows], cols]
        if given != needed:
            raise ValueError(f"{name} has shape {given}, but {needed} is needed")
        one, other = sorted((self._root(matrix.rows), self._root(rows)))
        if one != other:
            self._equal[other] = one

    def fixed(self, word: Word) -> int:
        """A size that must stay as it is, such as a weight's."""
        self.expect("", Matrix(ZERO, word, 1), self.constant(self.words[word]), 1)
        return self.words[word]

    def guards(self) -> Ints:
        """[2, pairs] of words that must be equal for the recording to hold."""
        return np.array(list(self._equal.items()), np.int64).reshape(-1, 2).T

    def layout(self) -> "Layout":
        """Temporaries of one shape share a slot if their lives do not overlap; the latest freed is still cached."""
        last_use = {word: index for index, call in enumerate(self.calls) for word in call if word in self.temporaries}
        shapes: list[tuple[Word, int]] = []
        slots: dict[Word, int] = {}
        free: dict[tuple[Word, int], list[int]] = defaultdict(list)
        for index, call in enumerate(self.calls):
            used = dict.fromkeys(word for word in call if word in self.temporaries)
            for word in (word for word in used if word not in slots):
                shape = self._root(self.temporaries[word].rows), self.temporaries[word].cols
                if not free[shape]:
                    free[shape].append(len(shapes))
                    shapes.append(shape)
                slots[word] = free[shape].pop()
            for word in (word for word in used if last_use[word] == index):
                free[shapes[slots[word]]].append(slots[word])
        return Layout(
            *np.array(shapes, np.int64).reshape(-1, 2).T, *np.array(list(slots.items()), np.int64).reshape(-1, 2).T
        )


class Layout(NamedTuple):
    rows: Ints  # of each slot: the word with its row count
    cols: Ints
    addresses: Ints  # of each temporary: the word with its address
    slots: Ints

    def offsets(self, words: Ints) -> tuple[Ints, int]:
        """In floats: where each temporary starts, always on a cache line, and the total."""
        sizes = (words[self.rows] * self.cols + 15) & ~15
        ends = sizes.cumsum()
        return (ends - sizes)[self.slots], int(ends[-1]) if len(ends) else 0


def as_table(calls: list[Call]) -> Ints:
    """The places of the words that `execute` takes."""
    return np.array([*(word for call in calls for word in call), ZERO], np.int64)
