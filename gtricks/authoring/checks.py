"""What every trick should hold to. A check returns whether it holds; its docstring says what to change if not."""

import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from gtricks import ops
from gtricks.authoring.bench import Bench
from gtricks.data import Batch, Split
from gtricks.model import layerwise
from gtricks.model.block import without_padding_support
from gtricks.model.stack import TrickStack
from gtricks.train.loop import Trainer

Check = Callable[[Bench, Bench], bool | str]  # with the trick and without; a text names what failed


def _same(one: Tensor | Mapping[str, Tensor], other: Any, tolerance: float = 0) -> bool:
    try:
        torch.testing.assert_close(one, other, rtol=10 * tolerance, atol=tolerance, equal_nan=True)
    except AssertionError:
        return False
    return True


def _outcome(bench: Bench) -> Tensor:
    return bench.predict(bench.train().learner)


def _gradients(trainer: Trainer, batch: Batch, number: int) -> dict[str, Tensor]:
    trainer.start(number)
    return {"loss": trainer.learner(batch), "gradients": trainer.optimizer.gathered().clone()}


def shapes(bench: Bench, _: Bench) -> bool:
    """Training must run and stay finite. A module must keep the rows, and give `site.width` or its declared width."""
    predictions = _outcome(bench)
    return predictions.shape == (len(bench.data.y), bench.shapes.outputs) and bool(predictions.isfinite().all())


def effect(bench: Bench, without: Bench) -> bool:
    """It changes no prediction. Return the changed value from `forward`, and see that the defaults do something."""
    if bench.learner().count_batches(10, 10**4) != without.learner().count_batches(10, 10**4):
        return True
    return any(
        not _same(_outcome(replace(bench, source=source)), _outcome(replace(without, source=source)))
        for source in (bench.source, bench.source.model_copy(update={"triangles": True}))
    )


def gradients(bench: Bench, without: Bench) -> bool | str:
    """No gradient reaches a parameter. Use it in `forward` without `detach`, or do not create it at that site."""
    trainer, known = bench.trainer(), dict(without.learner().named_parameters())
    trainer.learner.zero_grad()
    with ops.plain_torch():
        trainer.learner(bench.batch(trainer, 0))
    unread = f"layers.{bench.backbone.layers - 1}.edge."  # nothing reads the last edge state
    idle = (name for name, each in trainer.learner.named_parameters() if each.requires_grad and each.grad is None)
    return next((name for name in idle if name not in known and unread not in name), True)


def seed(bench: Bench, _: Bench) -> bool:
    """The same seed gives another result. Draw from torch's generator or a `RandomBlock`, not `random` or NumPy."""
    states, outcomes = (random.getstate(), np.random.get_state()), []
    for other in range(2):
        random.seed(other)
        np.random.seed(other)
        outcomes.append(_outcome(replace(bench)))
    random.setstate(states[0])
    np.random.set_state(states[1])
    return _same(outcomes[0], outcomes[1])


def evaluation(bench: Bench, _: Bench) -> bool:
    """Evaluating twice gives two answers. Be random, and update state, only `if self.training`."""
    learner = bench.train().learner
    return _same(bench.predict(learner), bench.predict(learner))


def independence(bench: Bench, _: Bench) -> bool:
    """In evaluation, a graph's answer depends on the others in its batch. Take statistics by `batch.members`."""
    learner = bench.train().learner
    return _same(bench.predict(learner), bench.predict(learner, 7), 1e-4)


def node_order(bench: Bench, _: Bench) -> bool:
    """Renumbering the nodes changes the answer. Use neither a node's row number nor the order of its edges."""
    data, graphs, on_nodes = bench.raw, bench.raw.graphs, bench.shapes.level == "node"
    order = (graphs.owners + torch.rand(graphs.num_nodes, generator=torch.Generator().manual_seed(0)) / 2).argsort()
    places = order.argsort()
    moved = replace(graphs, node={name: rows[order] for name, rows in graphs.node.items()})
    data = replace(
        data,
        graphs=moved.with_edges(
            places[graphs.edge_index].flip(1), {name: rows.flip(0) for name, rows in graphs.edge.items()}
        ),
    )
    if data.pairs is not None:
        data = replace(data, pairs=places[data.pairs])
    if on_nodes:
        data = replace(data, y=data.y[order], splits=[Split(*(places[rows] for rows in data.splits[0]))])
    learner = bench.train().learner
    return _same(
        bench.predict(learner)[order if on_nodes else slice(None)], replace(bench, given=data).predict(learner), 1e-4
    )


def _contents(batch: Batch) -> dict[str, Tensor]:
    fields = {
        f"{rows}.{name}": each for rows in ("node", "edge", "graph") for name, each in getattr(batch, rows).items()
    }
    return {**fields, "y": batch.y, "source": batch.edges.source, "target": batch.edges.target}


def batch_unchanged(bench: Bench, _: Bench) -> bool:
    """The batch or the graphs were changed in place. Make new tensors, and pass on `batch.replace(...)`."""

    def copied(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: each.detach().clone() for name, each in tensors.items()}

    graphs, trainer, generator = bench.source.read().graphs, bench.trainer(), torch.Generator()
    batches = next(trainer.feed.training(generator)), bench.evaluation()[0]
    before = [copied(graphs.tensors()), *(copied(_contents(batch)) for batch in batches)]
    TrickStack(bench.tricks, cached=False).prepare(graphs)
    for batch in trainer.learner.train().batches(batches[:1], generator):
        trainer.step(batch, 0)
    trainer.learner.eval().model.predict(batches[1])
    return all(map(_same, before, [graphs.tensors(), *map(_contents, batches)]))


def no_edges(bench: Bench, without: Bench) -> bool:
    """Graphs without edges give an error or a value that is not finite. Guard each division, mean and maximum."""
    graphs = bench.raw.graphs
    bare = graphs.with_edges(graphs.edge_index[:, :0], {name: rows[:0] for name, rows in graphs.edge.items()})
    return shapes(replace(bench, given=replace(bench.raw, graphs=bare)), without)


def padding(bench: Bench, _: Bench) -> bool:
    """Padding rows reach real ones. Leave them out with `batch.mask(...)`, or do not set `handles_padding`."""
    tight, padded = bench.trainer(), bench.trainer()
    if without_padding_support(tight.learner):
        return True
    return _same(
        _gradients(tight, bench.batch(tight, 0), 0), _gradients(padded, bench.batch(padded, 0, padded=True), 0), 1e-4
    )


def fusion(bench: Bench, _: Bench) -> bool:
    """Replaying it differs from running it. Put what changes between calls in `ops.each_call`, or do not set
    `fusable`."""
    fast, plain = bench.trainer(), bench.trainer()
    for number in range(6):
        replayed = _gradients(fast, bench.batch(fast, number), number)
        with ops.plain_torch():
            if not _same(replayed, _gradients(plain, bench.batch(plain, number), number), 1e-4):
                return False
    return True


def locality(bench: Bench, _: Bench) -> bool:
    """Evaluating a few nodes at a time gives another answer. Read only a node's own edges, or do not set `local`."""
    learner = bench.train().learner
    if not learner.model.by_layers:
        return True
    whole = bench.predict(learner)
    with mock.patch.multiple(layerwise, FLOATS_AT_ONCE=0, FLOATS_IN_A_BLOCK=90 * bench.backbone.hidden):
        return _same(whole, bench.predict(learner), 1e-4)


def resume(bench: Bench, _: Bench) -> bool:
    """After saving and loading, it goes on differently. Keep all state in parameters, or use `register_buffer`."""
    whole, resumed, loaded = bench.train(), bench.trainer(), bench.learner()

    def stored(module: torch.nn.Module) -> dict[str, Tensor]:
        return safetensors.torch.load(
            safetensors.torch.save({name: each.clone().contiguous() for name, each in module.state_dict().items()})
        )

    with whole.learner.evaluating():
        loaded.model.load_state_dict(stored(whole.learner.model))
    resumed.learner.load_state_dict(stored(whole.learner))
    for name, value in resumed.optimizer.state.items():
        value.copy_(whole.optimizer.state[name])
    answers = []
    for learner in (whole.learner, loaded):
        torch.manual_seed(0)  # whether evaluation is random is another check's concern
        learner.clock.start(-1)
        answers.append(bench.predict(learner))
    onward = [bench.train(range(3, 5), each).learner.state_dict() for each in (whole, resumed)]
    return _same(answers[0], answers[1]) and _same(onward[0], onward[1])


CHECKS: dict[str, Check] = {
    check.__name__: check
    for check in (
        shapes,
        effect,
        gradients,
        seed,
        evaluation,
        independence,
        node_order,
        batch_unchanged,
        no_edges,
        padding,
        fusion,
        locality,
        resume,
    )
}
