"""A recipe built: the model, its loss, and the tricks around the training step."""

import contextlib
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from gtricks.data import Batch, Shapes
from gtricks.model import Model, Output, RandomBlock, Sampler, Setup, Share, Updater
from gtricks.model.randomness import Clock
from gtricks.model.stack import TrickStack
from gtricks.ops import derive_key, products_in
from gtricks.ops.replay import accumulating, for_backward_only
from gtricks.recipe import Recipe
from gtricks.train.task import Task, within_bounds


class Loss(nn.Module):
    """`loss(output, batch)`: the mean over the batch's known labels, plus the tricks' terms."""

    handles_padding = True

    def __init__(self, task: Task, setup: Setup) -> None:
        super().__init__()
        self.task = task
        self.transforms = nn.ModuleDict(setup._stack.collect("transform_loss", setup=setup))
        self._wanted = {name: set(inspect.signature(each.forward).parameters) for name, each in self.transforms.items()}
        self.terms = nn.ModuleDict(setup._stack.collect("loss_term", setup=setup))

    def each(self, logits: Tensor, y: Tensor, bounds: Tensor | None = None) -> Tensor:
        """For each label; 0 where it is unknown."""
        unknown = y.isnan()
        labels = y.masked_fill(unknown, 0)
        losses = self.task.losses(within_bounds(logits, y, bounds), labels).masked_fill(unknown, 0)
        for name, transform in self.transforms.items():
            offered = {key: value for key, value in (("y", labels), ("known", ~unknown)) if key in self._wanted[name]}
            losses = transform(losses, **offered).masked_fill(unknown, 0)
        return losses

    def supervised(self, logits: Tensor, y: Tensor, bounds: Tensor | None = None) -> Tensor:
        return self.each(logits, y, bounds).sum() / (~y.isnan()).sum().clamp(min=1)

    def forward(self, output: Output, batch: Batch) -> Tensor:
        total = self.supervised(output.logits, batch.y, batch.bounds)
        for term in self.terms.values():
            total = total + term(output, batch)
        return total


class Step:
    """What a `wrap_step` module is handed."""

    def __init__(self, run: Callable[[Batch, float], Tensor], learner: nn.Module) -> None:
        self._run, self._learner = run, learner

    def __call__(self, batch: Batch, weight: float) -> Tensor:
        return self._run(batch, weight)

    def parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self._learner.parameters() if parameter.requires_grad]

    @contextlib.contextmanager
    def keeping_buffers(self) -> Iterator[None]:
        """Undoes what the passes inside do to buffers, such as BatchNorm's running statistics."""
        saved = [(buffer, buffer.clone()) for buffer in self._learner.buffers()]
        yield
        for buffer, value in saved:
            buffer.copy_(value)


class Learner(nn.Module):
    """Its `state_dict` is all the state of the model and of every trick."""

    handles_padding = True

    def __init__(self, recipe: Recipe, shapes: Shapes, seed: int = 0, share: Share | None = None) -> None:
        super().__init__()
        stack = TrickStack(recipe.tricks, seed)
        setup = Setup(shapes, recipe.backbone, stack)
        stack.collect("check", setup=setup)
        self.backbone, self.by_hops, self.predicts_by_hops = recipe.backbone, setup.by_hops, setup.predicts_by_hops
        self.precision = recipe.train.precision
        self.model = Model(setup, recipe.encoder, recipe.head)
        self.loss = Loss(Task(shapes, recipe.train), setup)
        self.step_wrappers = nn.ModuleDict(stack.collect("wrap_step", setup=setup))
        sampler, self.share = stack.exclusive("sample_batches", setup=setup), share or Share()
        self.samplers = nn.ModuleList([] if sampler is None else [sampler])
        self.batch_wrappers = nn.ModuleDict(stack.collect("wrap_batches", setup=setup))
        self.updaters = nn.ModuleDict(stack.collect("update", setup=setup))
        stack.check_all_acted()
        self.clock = Clock(derive_key(seed, self.share.rank) if self.share.rank else seed)  # each process drops its own
        for name, module in self.named_modules():
            if isinstance(module, RandomBlock):
                module.clock, module.owner = self.clock, name

    @torch.no_grad()
    def fit(self, batches: Callable[[], Iterable[Batch]]) -> None:
        for module in self.modules():
            if inspect.ismethod(fit := getattr(module, "fit_batches", None)):
                fit(batches())

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Within it, the model has the weights that are to be validated and kept."""
        with contextlib.ExitStack() as stack:
            for updater in self.updaters.children():
                assert isinstance(updater, Updater)
                stack.enter_context(updater.evaluating())
            yield

    def count_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    def batches(self, usual: Iterable[Batch], generator: torch.Generator) -> Iterable[Batch]:
        for sampler in self.samplers:
            usual = itertools.chain.from_iterable(
                map(functools.partial(sampler, generator=generator, share=self.share), usual)
            )
        for wrapper in reversed(list(self.batch_wrappers.values())):
            usual = wrapper(usual, generator)
        return usual

    def count_batches(self, usual: int, labelled: int) -> int:
        for sampler in self.samplers:
            assert isinstance(sampler, Sampler)
            usual = sampler.count(labelled, self.share)
        for wrapper in reversed(list(self.batch_wrappers.values())):
            usual = getattr(wrapper, "count", int)(usual)
        return usual

    def _pass(self, batch: Batch, weight: float) -> Tensor:
        # These two kinds of trick see the graph before the backward pass, and may take gradients of their own.
        with contextlib.nullcontext() if self.model.wrappers or self.loss.terms else for_backward_only():
            loss: Tensor = self.loss(self.model(batch), batch)
        with accumulating():
            (loss if weight == 1 else loss * weight).backward()
        return loss.detach()

    def forward(self, batch: Batch) -> Tensor:
        """Add this batch's gradients to the parameters', and return its loss."""
        step = Step(self._pass, self)
        for wrapper in reversed(list(self.step_wrappers.values())):
            step = Step(functools.partial(wrapper, step), self)
        with products_in(self.precision):
            return step(batch, 1.0)
