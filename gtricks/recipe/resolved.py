"""A recipe with every key checked and every plugin loaded."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import tomli_w

from gtricks import registry
from gtricks.data import Dataset, Shapes, Source
from gtricks.data.links import Links, link_shapes, load_links
from gtricks.data.loading import load_dataset
from gtricks.data.own.geometric import PythonData
from gtricks.data.own.options import OwnData
from gtricks.hooks import Trick
from gtricks.model import Backbone, Encoder, Head
from gtricks.options import Choices, Options, Range
from gtricks.recipe.draft import Table
from gtricks.recipe.training import Training


@dataclass(frozen=True)
class Recipe:
    name: str
    description: str
    data_name: str
    data: Source
    backbone_name: str
    backbone: Backbone
    encoder: Encoder
    head: Head
    tricks: Mapping[str, Trick]
    train: Training
    outside: Mapping[str, registry.Plugin] = field(default_factory=dict)  # the plugins that are not built in
    search: Mapping[str, Choices] = field(default_factory=dict)  # for `tune`, by dotted key
    links: Links | None = None

    def shapes(self) -> Shapes | None:
        """If they are known without reading the data."""
        shapes = (self.data.for_links() if self.links else self.data).shapes()
        return link_shapes(shapes) if shapes and self.links else shapes

    def dataset(self) -> Dataset:
        return load_links(self.data, self.links) if self.links else load_dataset(self.data)

    def table(self, *, defaults: bool = True) -> Table:
        """With the defaults it means the same in a later release; without, it is equal even if keys are added."""

        def dump(options: Options) -> Table:
            return options.model_dump(mode="json", exclude_none=True, exclude_defaults=not defaults)

        table = {
            "description": self.description,
            "data": dump(self.data)
            if isinstance(self.data, OwnData | PythonData)
            else {"name": self.data_name, **dump(self.data)},
            "encoder": dump(self.encoder),
            "backbone": {"name": self.backbone_name, **dump(self.backbone)},
            "head": dump(self.head),
            **({"links": dump(self.links)} if self.links else {}),
            "tricks": {name: dump(trick) or True for name, trick in self.tricks.items()},
            "train": dump(self.train),
        }
        rare = {
            "search": {key: dump(each) if isinstance(each, Range) else each for key, each in self.search.items()},
            "requires": {name: _requirement(plugin) for name, plugin in self.outside.items()},
        }
        return table | {name: section for name, section in rare.items() if section}

    def toml(self) -> str:
        return tomli_w.dumps(self.table())


def _requirement(plugin: registry.Plugin) -> Table:
    return {"file": str(plugin.file)} if plugin.file else {"package": plugin.package, "version": plugin.version}
