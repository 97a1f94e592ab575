"""The optimizer and its learning rate."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from gtricks.ops import products_in
from gtricks.recipe import Training
from gtricks.train.learner import Learner


def learning_rate(train: Training, step: int, steps_per_epoch: int) -> float:
    """For a step counted from 0."""
    by_epoch = train.schedule_by == "epoch"
    now, end = (step // steps_per_epoch, train.epochs) if by_epoch else (step, train.epochs * steps_per_epoch)
    warm = min(round(train.warmup * end), end - 1)
    if now < warm:
        return train.lr * (max(1e-6, now / warm) if by_epoch else (now + 1) / warm)
    progress = (now - warm) / (end - warm)
    return train.lr * {
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
    }.get(train.schedule, 1)


def plateau_factor(train: Training, badness: Iterable[float]) -> float:
    """What the epochs so far have done to the rate."""
    if train.plateau is None:
        return 1
    (step, patience, least), factor, best, waited = train.plateau, 1.0, math.inf, 0
    for value in badness:
        best, waited = min(best, value), 0 if value < best else waited + 1
        if waited > patience:
            factor, waited = max(factor * step, min(least / train.lr, 1)), 0
    return factor


class FlatOptimizer:
    """Moves all parameters into one buffer, so that clipping and the update are one op each.

    It calls torch's functional optimizers: the classes import the compiler, which takes a second.
    """

    def __init__(self, learner: Learner, train: Training) -> None:
        self.train, self._updaters = train, list[Any](learner.updaters.children())
        claimed = {id(parameter) for updater in self._updaters for parameter in updater.attach(learner.model)}
        trained = [parameter for parameter in learner.parameters() if parameter.requires_grad]
        self.parameters = sorted(trained, key=lambda parameter: id(parameter) in claimed)
        own = sum(parameter.numel() for parameter in trained if id(parameter) not in claimed)
        sizes = [parameter.numel() for parameter in self.parameters]
        self.weights = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        self.grads = torch.zeros_like(self.weights)
        self._slots = [
            part.view_as(parameter) for part, parameter in zip(self.grads.split(sizes), self.parameters, strict=True)
        ]
        for part, parameter in zip(self.weights.split(sizes), self.parameters, strict=True):
            parameter.data = part.view_as(parameter)
        for slot, parameter in zip(self._slots, self.parameters, strict=True):
            parameter.grad = slot
        zeros = self.weights.new_zeros
        self.state: dict[str, Tensor] = {"mean": zeros(own), "square": zeros(own), "step": zeros(())}
        self._own = self.weights[:own], self.grads[:own]

    @torch.no_grad()
    def gathered(self) -> Tensor:
        """All gradients as one vector. A missing one counts as zero."""
        for parameter, slot in zip(self.parameters, self._slots, strict=True):
            if parameter.grad is not slot:  # a trick has cleared or replaced it
                parameter.grad = slot.zero_() if parameter.grad is None else slot.copy_(parameter.grad)
        return self.grads

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Use up the parameters' gradients."""
        train, state = self.train, self.state
        self.gathered()
        if train.clip:
            self.grads.mul_((train.clip / (self.grads.dot(self.grads).sqrt() + 1e-6)).clamp(max=1))
        weights, grads, mean, square, step = ([each] for each in (*self._own, *state.values()))
        common: dict[str, Any] = {"lr": rate, "weight_decay": train.weight_decay, "eps": 1e-8, "maximize": False}
        if train.optimizer == "rmsprop":
            rmsprop(
                weights, grads, square, [], [], step, foreach=False, alpha=0.99, momentum=0, centered=False, **common
            )
        else:
            common |= {"beta1": 0.9, "beta2": 0.999, "decoupled_weight_decay": train.optimizer == "adamw"}
            adam(weights, grads, mean, square, [], step, fused=True, amsgrad=False, **common)
        with products_in(train.precision):
            for updater in self._updaters:
                updater(rate, train.weight_decay)
        self.grads.zero_()
