"""The feed for links. Training draws new pairs without an edge at every step; scoring uses fixed ones."""

import functools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from gtricks.data import Batch, Batcher, Dataset, Shapes, Split
from gtricks.data.links import Links
from gtricks.data.negatives import Negatives
from gtricks.errors import InputError
from gtricks.ops import derive_key
from gtricks.recipe import Training
from gtricks.train.feed import Feed, Part

MOST_PAIRS = 2**26  # to score in one part
_RIVALS = 1000


class LinkFeed(Feed):
    """A part's labels are [edges, ends, 1 + negatives]."""

    def __init__(self, batcher: Batcher, data: Dataset, split: Split, shapes: Shapes, train: Training, links: Links):
        self._setup(batcher, shapes, train)
        assert data.pairs is not None
        self._graphs, self._edges, self._split = data.graphs, data.pairs, split
        self._links, self._directed = links, shapes.directed
        self._negatives = links.negatives or (_RIVALS if self.task.metric.rivals else 1)
        self._training_graphs = data.graphs.owners[data.pairs[split.train, 0]].unique()
        self._part = functools.cache(self._made_part)  # type: ignore[method-assign]
        self.pairs_to_score = sum(map(self._checked_size, ("val", "test")))
        if len(data.graphs) > 1 and links.batch_size != Links().batch_size:
            raise InputError("links.batch_size is for one graph, and here are many; set train.batch_size")

    def check_negatives(self) -> None:
        """Refuses a part whose score would mean nothing."""
        least = self.task.metric.least_negatives
        for name in (name for name in ("val", "test") if len(getattr(self._split, name))):
            y = self._part(name).y
            if (count := int((y == 0).sum())) < least:
                cure = (
                    f"set links.negatives to {-(-2 * least // len(y))} or more"
                    if count
                    else "nearly every pair is an edge"
                )
                raise InputError(
                    f"{self.task.metric_name} needs {least} or more pairs without an edge, and the {name} edges are "
                    f"scored against {count}; {cure}"
                )

    def _checked_size(self, name: str) -> int:
        each = self._negatives
        if self.task.metric.rivals:
            each = min(each, int(self._graphs.node_ptr.diff().max())) * (1 if self._directed else 2)
        if (count := len(getattr(self._split, name))) * each > MOST_PAIRS:
            raise InputError(
                f"{count:,} {name} edges with {each:,} other pairs each are more than {MOST_PAIRS:,} pairs to score; "
                f"set links.negatives to {MOST_PAIRS // count // 2 or 1} or less"
            )
        return count * each

    def _known(self, name: str) -> Negatives:
        """No part knows of a later one's edges."""
        rows = torch.cat([self._split.train[:0], *self._split[1 : Split._fields.index(name) + 1]])
        return Negatives(self._graphs, torch.cat([self._graphs.edge_index.T, self._edges[rows]]), self._directed)

    def _made_part(self, name: str) -> Part:
        edges, kind = self._edges[getattr(self._split, name)], self.task.metric.rivals
        self._checked_size(name)
        known, generator = self._known(name), torch.Generator().manual_seed(derive_key(self._links.split_seed, name))
        pairs, y = (
            known.rivals(edges, self._negatives, kind, generator)
            if kind and len(edges)
            else known.random(edges, self._negatives, generator)
        )
        return Part(self._training_graphs[:0], pairs, y, None)

    def __len__(self) -> int:
        if len(self._graphs) == 1:
            return -(-len(self._split.train) // self._links.batch_size)
        return -(-len(self._training_graphs) // self._batch_size)

    def training(self, generator: torch.Generator, *, padded: bool = False) -> Iterator[Batch]:
        rows, graphs = (
            each[torch.randperm(len(each), generator=generator)] for each in (self._split.train, self._training_graphs)
        )
        for some in rows.split(self._links.batch_size if len(self._graphs) == 1 else len(rows)):
            pairs, y = self._in_training.random(self._edges[some], 1, generator)
            for batch, chosen in self._batcher.with_pairs(graphs, self._batch_size, pairs.view(-1, 2)):
                yield batch.replace(y=y.view(-1, 1)[chosen].to(self.device))

    @functools.cached_property
    def _in_training(self) -> Negatives:
        return self._known("train")

    def _outputs(self, function: Callable[[Batch], Tensor], part: Part) -> Tensor:
        return self._batcher.apply_to_pairs(function, part.places.view(-1, 2)).view(part.y.shape)

    def _constant(self, name: str) -> Tensor:
        return torch.full(self._part(name).y.shape, 0.5, dtype=torch.float64)
