"""A graph folder's tables, and the graphs that their ids describe."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import polars as pl
import torch
from torch import Tensor

from gtricks.data.dataset import Note
from gtricks.data.graphs import Fields, Graphs
from gtricks.data.layout import Column, Layout, Rows
from gtricks.data.links import PART
from gtricks.data.own import cells, features
from gtricks.data.own.options import OwnData
from gtricks.data.own.reading import TableFile
from gtricks.data.own.table import Table, plain
from gtricks.errors import InputError

_USUAL_ENDS = (("source", "target"), ("from", "to"), ("src", "dst"))


def _ids(table: Table, column: int) -> pl.Series:
    ids = table.text(column)
    table.refuse(ids.is_null(), column, "")
    return ids.str.normalize("NFC")


def _places(ids: pl.Series, among: pl.Series) -> pl.Series:
    """Null where an id is not among them."""
    known = among.rename("id").to_frame().with_row_index("place")
    return ids.rename("id").to_frame().join(known, on="id", how="left", maintain_order="left")["place"]


def _require_distinct(table: Table, column: int, ids: pl.Series) -> None:
    if (again := ~ids.is_first_distinct()).any():
        first = (ids == ids[again.arg_true()[0]]).arg_true()[0]
        table.refuse(again, column, f", as on {table.unit} {table.lines[first]}; ids must differ")


def _usual_ends(names: list[str], has_header: bool) -> Sequence[str]:
    """The columns called source and target or the like, as in source_id; or else the only two."""
    for pair in _USUAL_ENDS:
        words = [[name for name in names if word in re.split(r"[\W_]+", name.lower())] for word in pair]
        found = [[name for name in each if plain(name) == word] or each for word, each in zip(pair, words, strict=True)]
        if list(map(len, found)) == [1, 1]:
            return [each[0] for each in found]
    return names[:2] if len(names) == 2 or (len(names) > 2 and not has_header) else _USUAL_ENDS[0]


class Folder:
    """`roles` has the columns of each table that make up the structure, and so are no features."""

    def __init__(self, options: OwnData, *, needs_edges: bool = True, trained: Layout | None = None) -> None:
        """For a model that is `trained`, the names that its options give count only where this folder has them."""
        self.options, self._trained = options, trained
        self.notes: list[Note] = []
        self.tables: dict[Rows, Table] = {}
        self.roles: dict[Rows, set[int | None]] = {"node": set(), "edge": set(), "graph": set()}
        expected: dict[Rows, list[str]] = {
            "node": [options.id or "id", *options.target],
            "edge": [options.edge_source or "source", options.edge_target or "target"],
            "graph": [options.graph_id or "id", *options.target],
        }
        for rows, names in expected.items():
            if path := options.table(f"{rows}s", required=rows == "node" or (rows == "edge" and needs_edges)):
                self.tables[rows] = TableFile(path, names, options.header, options.sheet, trained is not None).read()
        nodes = self.tables["node"]
        if not len(nodes):
            raise InputError(f"{nodes.source} has no rows")
        self._id = self._role("node", "id", "id" if options.header else "1")
        self.ids = _ids(nodes, self._id)
        self._number_graphs()
        self._keys = self._scoped(self.ids, self.owners)
        _require_distinct(nodes, self._id, self._keys)
        self.order = torch.from_numpy(self.owners.to_numpy().astype(np.int64)).argsort(
            stable=True
        )  # rows, graph by graph
        self._ends = self._find_ends() if "edge" in self.tables else None
        self._refuse_totals()
        self._weight = None
        if self._ends and (trained is None or trained.given.weighted):
            self._weight = (self._role if trained else self._optional_role)("edge", "edge_weight", "weight")

    def _refuse_totals(self) -> None:
        last = len(self.ids) - 1
        if plain(self.ids[last]).rstrip(":") in ("total", "totals", "grandtotal", "sum", "```") and not any(
            (ends == last).any() for ends in self._ends or ()
        ):
            raise self.tables["node"].error(
                last, self._id, ", which has no edges and seems to be no node; delete that row"
            )

    def _name(self, rows: Rows, key: str) -> str | None:
        name: str | None = getattr(self.options, key)
        inherited = self._trained is not None and key not in self.options.model_fields_set
        return None if name and inherited and self.tables[rows].find(name) is None else name

    def _role(self, rows: Rows, key: str, usual: str) -> int:
        column = self.tables[rows].require(self._name(rows, key) or usual, f"data.{key}")
        self.roles[rows].add(column)
        return column

    def _optional_role(self, rows: Rows, key: str, usual: str) -> int | None:
        column = self.tables[rows].column(self._name(rows, key), usual, f"data.{key}")
        self.roles[rows].add(column)
        return column

    def _number_graphs(self) -> None:
        nodes, graphs = self.tables["node"], self.tables.get("graph")
        column = self._role("node", "graph", "graph") if graphs else self._optional_role("node", "graph", "graph")
        self.graph_ids: pl.Series | None = None
        self.owners = pl.zeros(len(nodes), pl.UInt32, eager=True)
        if column is None:
            return
        self.graph_ids = _ids(nodes, column).unique(maintain_order=True)
        if graphs is not None:
            own = self._role("graph", "graph_id", "id" if graphs.find("id") is not None else "graph")
            self.graph_ids = _ids(graphs, own)
            _require_distinct(graphs, own, self.graph_ids)
        self.owners = self._graphs_of("node", column)

    def _graphs_of(self, rows: Rows, column: int) -> pl.Series:
        assert self.graph_ids is not None
        places = _places(_ids(self.tables[rows], column), self.graph_ids)
        self.tables[rows].refuse(
            places.is_null(), column, f", which is no graph of {self.tables.get('graph', self.tables['node']).source}"
        )
        return places

    def _scoped(self, ids: pl.Series, owners: pl.Series) -> pl.Series:
        """Each graph may use the same node ids."""
        return ids if self.graph_ids is None else owners.cast(pl.String) + " " + ids

    def _find_ends(self) -> tuple[pl.Series, pl.Series]:
        edges, nodes, options = self.tables["edge"], self.tables["node"], self.options
        owners = (
            self.owners if self.graph_ids is None else self._graphs_of("edge", self._role("edge", "graph", "graph"))
        )
        rest = [name for column, name in enumerate(edges.names()) if column not in self.roles["edge"] and name]
        if options.header and len(rest) > 1 and pl.Series(rest[:2]).is_in(self.ids.implode()).all():
            raise InputError(
                f"{edges.source} seems to have no header: {rest[0]} and {rest[1]} are nodes; add a line that "
                "names its columns, such as source,target"
            )
        usual = _usual_ends(rest, options.header)
        ends = []
        for key, name in zip(("edge_source", "edge_target"), usual, strict=True):
            column = self._role("edge", key, name)
            ids = _ids(edges, column)
            ends.append(_places(self._scoped(ids, owners), self._keys))
            if ends[-1].has_nulls():
                others = (other for other in range(min(len(nodes.headers), 50)) if other != self._id)
                better = next(
                    (other for other in others if ids.head(1000).is_in(nodes.text(other).implode()).all()), None
                )
                cure = (
                    f"; if its column {nodes.name(better)} is meant, add --set data.id={nodes.name(better)}"
                    if better is not None
                    else ""
                )
                scope = "" if self.graph_ids is None else " for that graph"
                edges.refuse(
                    ends[-1].is_null(), column, f", which is no {nodes.name(self._id)} in {nodes.source}{scope}{cure}"
                )
        return ends[0], ends[1]

    def pairs(self, table: Table) -> Tensor:
        """The nodes of `graphs` that the rows of a table like that of the edges name: [rows, 2]."""
        other = copy.copy(self)
        other.tables, other.roles = {**self.tables, "edge": table}, {**self.roles, "edge": set()}
        return self.order.argsort()[np.stack([each.to_numpy() for each in other._find_ends()], 1).astype(np.int64)]

    def graphs(self, columns: Sequence[Column], on_edges: Fields | None = None) -> tuple[Graphs, list[Column]]:
        """Node i of the result is row `order[i]`. Also returns the columns with this folder's own categories."""
        fields: dict[str, dict[str, Tensor]] = {"node": {}, "edge": {}, "graph": {}}
        described = []
        for rows in self.roles:
            if own := [column for column in columns if column.rows == rows]:
                if rows not in self.tables:
                    raise InputError(f"{self.options.path} has no {rows}s.csv, which should hold {own[0].name}")
                fields[rows], read = features.read(self.tables[rows], own)
                described += read
        if path := self.options.table("node_features"):
            fields["node"]["values"] = _wide_features(path, len(self.ids))
        count = 1 if self.graph_ids is None else len(self.graph_ids)
        node_ptr = torch.from_numpy(np.cumsum([0, *np.bincount(self.owners.to_numpy(), minlength=count)]))
        node = {name: rows if count == 1 else rows[self.order] for name, rows in fields["node"].items()}
        graphs = Graphs(node_ptr, torch.zeros(2, 0, dtype=torch.long), node, {}, fields["graph"])
        return graphs.with_edges(
            *self._edges({**fields["edge"], **(on_edges or {})})
        ) if self._ends else graphs, described

    def _edges(self, fields: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        assert self._ends is not None
        table, (source, target), directed = self.tables["edge"], self._ends, self.options.directed
        if self._weight is not None:
            weight = cells.numbers(table, self._weight).values
            table.refuse(
                ~(weight >= 0).fill_null(False),
                self._weight,
                "; a weight is a number of at least 0. To make it a feature, rename the column",
            )
            fields["weight"] = torch.from_numpy(weight.cast(pl.Float32).to_numpy(writable=True))
        ends = torch.from_numpy(np.stack([source.to_numpy(), target.to_numpy()]).astype(np.int64))
        if not directed:
            ends = torch.stack([ends.amin(0), ends.amax(0)])
        pairs = pl.Series((ends[0] * len(self.ids) + ends[1]).numpy())
        if PART in fields:  # the latest part counts, or a held-out edge could stay in the graph
            latest = pl.DataFrame({"pair": pairs, "part": fields[PART].numpy()}).select(
                pl.col("part").max().over("pair")
            )
            given, fields[PART] = fields[PART], torch.tensor(latest.to_series().to_numpy())
            if moved := int((given != fields[PART]).sum()):
                self.notes.append(
                    ("conflict", f"{moved:,} edges are listed again in a later part of the split, which counts")
                )
        contents = [
            pl.Series(column.contiguous().numpy())
            for rows in fields.values()
            for column in (rows.T if rows.dim() == 2 else [rows])
        ]
        rows = (
            pl.DataFrame({str(index): each for index, each in enumerate([pairs, *contents])}).to_struct()
            if contents
            else pairs
        )
        kept = torch.from_numpy(rows.is_first_distinct().arg_true().to_numpy().astype(np.int64))
        if repeats := len(table) - len(kept):
            self.notes.append(
                (
                    "note",
                    f"{repeats:,} edges are listed again{'' if directed else ', either way round,'} and count once",
                )
            )
        if contents and (parallel := len(kept) - pairs.n_unique()):
            self.notes.append(
                (
                    "note",
                    f"{parallel:,} edges join the same nodes as another, with another weight or features; both count",
                )
            )
        self.count = len(kept)
        back = kept[:0] if directed else kept[ends[0, kept] != ends[1, kept]]
        index, both = torch.cat([ends[:, kept], ends[:, back].flip(0)], dim=1), torch.cat([kept, back])
        return index if self.graph_ids is None else self.order.argsort()[index], {
            name: rows[both] for name, rows in fields.items()
        }


def _wide_features(path: Path, count: int) -> Tensor:
    """A matrix with a row for each row of the nodes table: dense in .npy or .npz, or sparse as SciPy saves it."""
    from scipy.sparse import issparse, load_npz

    try:
        matrix = np.load(path, mmap_mode="r")
        if not isinstance(matrix, np.ndarray):
            with matrix as archive:
                if "format" not in archive and len(archive) != 1:
                    raise ValueError(f"it holds {len(archive)} arrays, not one")
                matrix = load_npz(path) if "format" in archive else archive[archive.files[0]]
        if len(matrix.shape) != 2 or matrix.shape[0] != count:
            raise ValueError(f"its shape is {matrix.shape}, and the nodes table has {count:,} rows")
        features.check_size(path, *matrix.shape)
        values = torch.from_numpy(
            matrix.astype(np.float32).toarray() if issparse(matrix) else np.array(matrix, np.float32)
        )
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is no matrix of node features: {error}") from error
    if (bad := ~values.sum(1).isfinite()).any():
        raise InputError(f"{path}, row {int(bad.nonzero()[0]) + 1}: a feature is not a finite number")
    return values.contiguous()
