"""A folder of nodes and edges, and perhaps graphs, as a data set."""

import torch

from gtricks.data.dataset import Dataset, Note
from gtricks.data.graphs import Graphs
from gtricks.data.layout import Column, Inputs, Level, Rows
from gtricks.data.own import features
from gtricks.data.own.dividing import Parts, divide_graphs, read_parts
from gtricks.data.own.folder_structure import Folder
from gtricks.data.own.options import OwnData
from gtricks.data.own.targets import read_targets
from gtricks.errors import InputError

_USUAL_TARGETS = ("target", "label", "class", "y")


def split_column(folder: Folder, level: Level, *, required: bool = True) -> Parts | None:
    """For each row of the level's table. Nodes may take their graph's."""
    name = folder.options.split_column
    found: dict[Rows, int | None] = {
        rows: folder.tables[rows].find(name or "split") for rows in ("node", "graph") if rows in folder.tables
    }
    for rows, column in found.items():
        folder.roles[rows].add(column)
    if level == "graph" and found["graph"] is None and found["node"] is not None:
        raise InputError(
            f"{folder.tables['node'].source} has the split, but the targets are in "
            f"{folder.tables['graph'].source}; move it there"
        )
    if name and required and set(found.values()) == {None}:
        folder.tables[level].require(name, "data.split_column")
    if folder.options.split not in (None, "column"):
        return None
    if (column := found[level]) is not None:
        return read_parts(folder.tables[level], column)
    return (
        None
        if (column := found.get("graph")) is None
        else read_parts(folder.tables["graph"], column)[folder.owners.to_numpy()]
    )


def _find_targets(folder: Folder) -> tuple[Level, list[int]]:
    levels: list[Level] = ["graph", "node"] if "graph" in folder.tables else ["node"]
    tables, options = [folder.tables[level] for level in levels], folder.options
    free = [
        [
            column
            for column, name in enumerate(table.names())
            if name and column not in folder.roles[level] and column != table.find(options.split_column or "split")
        ]
        for level, table in zip(levels, tables, strict=True)
    ]
    if options.target:
        found = list(features.select(tables, options.target, "the target").values())
    else:
        found = [[column for column in map(table.find, _USUAL_TARGETS) if column is not None] for table in tables]
        found = found if any(found) else [free[0], *[[]] * (len(levels) - 1)]
        found = [found[0], []][: len(levels)] if found[0] else found
        if sum(map(len, found)) != 1:
            offered = "; ".join(
                f"{table.source} has {features.some(table.names(each), 20) or 'no other column'}"
                for table, each in zip(tables, free, strict=True)
            )
            raise InputError(f"say what to predict with --target COLUMN; {offered}")
    if len(found) == 2 and all(found):
        raise InputError(
            f"the targets must be in {tables[0].source} or in {tables[1].source}, but both have such a column; "
            "rename one"
        )
    at = 0 if found[0] else 1
    if taken := set(found[at]) - set(free[at]):
        raise InputError(
            f"{tables[at].source}: {tables[at].name(taken.pop())} cannot be a target and something else too"
        )
    return levels[at], found[at]


def feature_columns(folder: Folder) -> tuple[list[Column], list[str]]:
    options, tables = folder.options, list(folder.tables.values())
    named, ignored, categorical = (
        features.select(tables, getattr(options, key) or [], f"data.{key}")
        for key in ("features", "ignore", "categorical")
    )
    columns: list[Column] = []
    unused: list[str] = []
    for rows, table in folder.tables.items():
        candidates = (
            range(len(table.headers)) if options.features is None else dict.fromkeys(named[table] + categorical[table])
        )
        taken = folder.roles[rows] | set(ignored[table])
        chosen, reasons = features.choose(
            table,
            rows,
            [each for each in candidates if each not in taken],
            categorical[table],
            named=options.features is not None,
        )
        columns, unused = columns + chosen, unused + reasons
    return columns, unused


def reading_notes(folder: Folder, graphs: Graphs, columns: list[Column], unused: list[str]) -> list[Note]:
    options, many = folder.options, f" in {len(graphs):,} graphs" * (folder.graph_ids is not None)
    kind = f"{'weighted ' if 'weight' in graphs.edge else ''}{'directed' if options.directed else 'undirected'} edges"
    described = [
        f"{rows}s: {features.describe(own)}"
        for rows in folder.tables
        if (own := [each for each in columns if each.rows == rows])
    ]
    if "values" in graphs.node:
        described.append(f"nodes: {graphs.node['values'].shape[1]:,} columns of {options.table('node_features')}")
    return [
        ("read", f"{graphs.num_nodes:,} nodes and {folder.count:,} {kind}{many} from {options.path}"),
        *(("features", text) for text in described or ["none"]),
        *[("not used", features.some(unused))] * bool(unused),
        *folder.notes,
    ]


def read_graph_folder(options: OwnData) -> Dataset:
    folder = Folder(options)
    level, wanted = _find_targets(folder)
    folder.roles[level].update(wanted)
    table, parts = folder.tables[level], split_column(folder, level)
    targets = read_targets(table, wanted, options.task, options.positive, censored=level == "graph")
    columns, unused = feature_columns(folder)
    graphs, columns = folder.graphs(columns)
    many = folder.graph_ids is not None

    keys = {table.unit: table.lines} | ({} if folder.graph_ids is None else {"graph": folder.graph_ids})
    empty = (graphs.node_ptr.diff() == 0).nonzero()[:, 0]
    if level == "node":
        order = folder.order.numpy()
        keys |= {"id": folder.ids} | ({"graph": keys["graph"].gather(folder.owners)} if many else {})
        keys = {name: each.gather(order) for name, each in keys.items()}
        targets, parts = targets._replace(y=targets.y[order]), None if parts is None else parts[order]
    else:
        targets.y[empty] = torch.nan
    splits, split_notes = divide_graphs(options, targets, graphs, level, [] if parts is None else [parts])

    wide = graphs.node["values"].shape[1] if "values" in graphs.node else 0
    first, *others = reading_notes(folder, graphs, columns, unused)
    notes = [
        first,
        ("target", targets.describe()),
        *others,
        *split_notes,
        *(("left out", f"{folder.tables['graph'].place(row)}: the graph has no nodes") for row in empty.tolist()),
    ]
    shapes = targets.shapes(level, Inputs(values=wide), Inputs(), weighted="weight" in graphs.edge)
    layout = targets.layout("graphs", shapes, columns, options.folds)
    return Dataset(
        graphs, targets.y, splits, notes, layout, targets.bounds, {name: each.to_list() for name, each in keys.items()}
    )
