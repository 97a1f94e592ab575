"""Runs a recorded program as one node of torch's autograd graph."""

import contextlib
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gtricks.ops.context import holding
from gtricks.ops.kernels.team import Ints, execute, team_size
from gtricks.ops.program import THREADS, as_table
from gtricks.ops.tape import Deferred, Known, Tape, Value

_IN_PLACE, _FOR_BACKWARD = ContextVar("in_place", default=False), ContextVar("for_backward", default=False)
spare: list[Tensor] = []  # the last working memory: fresh memory would have to be faulted in at every step


def accumulating() -> contextlib.AbstractContextManager[None]:
    """Around `loss.backward()`: kernels add straight to each parameter's `grad`, where it has one."""
    return holding(_IN_PLACE, True)


def for_backward_only() -> contextlib.AbstractContextManager[None]:
    """Around a forward pass that only `backward()` will differentiate, with the parameters as they are.

    Autograd then need not hear of each parameter, which on small graphs takes a tenth of a step.
    """
    return holding(_FOR_BACKWARD, True)


def _memory(floats: int) -> Tensor:
    with contextlib.suppress(IndexError):
        if len(last := spare.pop()) >= floats:
            return last
        del last
    memory = np.empty(floats + floats // 4 + 16, np.float32)  # numpy asks the system for huge pages; torch does not
    with torch.inference_mode(False):
        return torch.from_numpy(memory[-memory.ctypes.data // 4 % 16 :])  # from a cache line on


def _places(words: Any) -> Ints:
    return np.array(list(words), np.int64)


class Recording:
    """A finished tape, reduced to what running it again needs."""

    def __init__(self, tape: Tape, returned: Any) -> None:
        parts = [
            tape.read(part) if isinstance(part, Deferred) else part
            for part in (returned if isinstance(returned, tuple) else (returned,))
        ]
        results = list(dict.fromkeys(part for part in parts if isinstance(part, Value)))
        self.single = not isinstance(returned, tuple)
        self.parts = [
            None if part is None else results.index(part) if isinstance(part, Value) else tape.place(part)
            for part in parts
        ]
        self.results = [result.matrix for result in results]
        for matrix in self.results:
            del tape.temporaries[matrix.address]
        forward_calls = len(tape.calls)
        self.given = _places(tape.record_backward(results))
        self.forward, self.backward = as_table(tape.calls[:forward_calls]), as_table(tape.calls[forward_calls:])
        self.layout, self.guards, self.words = tape.layout(), tape.guards(), _places(tape.words)
        self.computed, self.readers = tape.computed, list(tape.readers.values())
        self.read = _places(word for reader in self.readers for word in reader.words)
        self.state = [place for place in tape.inputs if place < tape.state]
        self.state_addresses = _places(tape.inputs[place].matrix.address for place in self.state)
        self.wanted = [place for place, value in tape.inputs.items() if value.grad.wanted]
        self.only_state_wanted = all(place < tape.state for place in self.wanted)
        self.constant = [place for place, value in tape.inputs.items() if not value.grad.wanted]
        self.sums = _places(tape.inputs[place].grad.sum.address for place in self.wanted)
        needed = set(self.backward.tolist())
        self.saved = [place for place, value in tape.inputs.items() if value.matrix.address in needed]
        self.saved_inputs = [place for place in self.saved if place >= tape.state]
        self.saved_results = [index for index, matrix in enumerate(self.results) if matrix.address in needed]
        self.constant_results = [index for index, result in enumerate(results) if not result.grad.wanted]

    def compute(self, objects: list[Any]) -> None:
        """Extend a call's inputs by what `each_call` makes of them."""
        for function, args in self.computed:
            objects.append(function(*[objects[arg] if type(arg) is Known else arg for arg in args]))

    def bind(self, objects: list[Any]) -> "Run | None":
        """None if the shapes do not fit the recording."""
        words, alive = self.words.copy(), []
        read: list[int] = []
        for reader in self.readers:
            values, memory = reader.read(objects[reader.source])
            read.extend(values)
            alive.append(memory)
        words[self.read] = read
        if (words[self.guards[0]] != words[self.guards[1]]).any():
            return None
        if torch.is_grad_enabled() and any(objects[place].requires_grad for place in self.constant):
            return None
        return Run(self, objects, words, alive)


class Run:
    def __init__(self, recording: Recording, objects: list[Any], words: Ints, alive: list[Any]) -> None:
        self.recording, self.objects, self.words, self.alive = recording, objects, words, alive
        words[THREADS] = torch.get_num_threads()
        self.offsets, floats = recording.layout.offsets(words)
        self.shapes = [(int(words[matrix.rows]), matrix.cols) for matrix in recording.results]
        self.threads = team_size(floats + sum(rows * cols for rows, cols in self.shapes))
        self.memory = _memory(floats)
        self.direct = recording.only_state_wanted and _FOR_BACKWARD.get()

    def _execute(self, table: Ints, memory: Tensor) -> None:
        recording, words = self.recording, self.words
        words[recording.state_addresses] = list(map(Tensor.data_ptr, map(self.objects.__getitem__, recording.state)))
        words[recording.layout.addresses] = memory.data_ptr() + 4 * self.offsets
        execute(words[table], self.threads)

    def forward(self) -> tuple[Tensor, ...]:
        results = tuple(torch.empty(shape, dtype=torch.float32, device="cpu") for shape in self.shapes)
        for matrix, result in zip(self.recording.results, results, strict=True):
            self.words[matrix.address] = result.data_ptr()
        self._execute(self.recording.forward, self.memory)
        return results

    def backward(self, grads: tuple[Tensor, ...], *, again: bool) -> list[Tensor | None]:
        given = [grad.contiguous() for grad in grads]
        inputs = list(map(self.objects.__getitem__, self.recording.wanted))
        held: list[Any] = (
            [each.grad if each.is_leaf else None for each in inputs] if _IN_PLACE.get() else [None] * len(inputs)
        )
        fresh = [
            None if grad is not None and grad.is_contiguous() else each.new_zeros(each.shape)
            for each, grad in zip(inputs, held, strict=True)
        ]
        self.words[self.recording.given] = [grad.data_ptr() for grad in given]
        self.words[self.recording.sums] = [
            (grad if new is None else new).data_ptr() for new, grad in zip(fresh, held, strict=True)
        ]
        self._execute(
            self.recording.backward, self.memory.clone() if again else self.memory
        )  # it overwrites what forward left
        if not again:
            self.release()
        if not self.direct:
            return fresh
        for each, new in zip(inputs, fresh, strict=True):
            if new is not None:
                each.grad = new if each.grad is None else each.grad + new
        return [None]

    def release(self) -> None:
        spare[:] = [self.memory]
        del self.memory, self.objects, self.alive

    def __call__(self) -> Any:
        recording, objects = self.recording, self.objects
        if recording.wanted:
            told = recording.wanted[:1] if self.direct else recording.wanted
            results = _Node.apply(self, *map(objects.__getitem__, told))  # type: ignore[no-untyped-call]
        else:
            results = self.forward()
            self.release()
        parts = [
            part if part is None else objects[part] if type(part) is Known else results[part]
            for part in recording.parts
        ]
        return parts[0] if recording.single else tuple(parts)


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, run: Run, *_: Tensor) -> tuple[Tensor, ...]:
        results, recording = run.forward(), run.recording
        context.run = run
        context.mark_non_differentiable(*(results[index] for index in recording.constant_results))
        # Backward reads these, so torch must notice if one is changed in place.
        saved = recording.saved_inputs if run.direct else recording.saved
        context.save_for_backward(
            *map(run.objects.__getitem__, saved), *(results[index] for index in recording.saved_results)
        )
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        _ = context.saved_tensors
        return (None, *context.run.backward(grads, again=torch._C._autograd._get_current_graph_task_keep_graph()))
