"""A table with a molecule in each row."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from rdkit import Chem, rdBase

from gtricks.data.dataset import Dataset, Note
from gtricks.data.graphs import Graphs
from gtricks.data.molecules import (
    ATOM_INPUTS,
    BOND_INPUTS,
    Molecule,
    Salts,
    Unreadable,
    molecule_graphs,
    parent,
    parse_smiles,
    scaffold,
)
from gtricks.data.own import features
from gtricks.data.own.dividing import Divider, read_parts
from gtricks.data.own.options import OwnData
from gtricks.data.own.reading import TableFile
from gtricks.data.own.table import Table, plain, shortened
from gtricks.data.own.targets import read_targets
from gtricks.errors import InputError

MOST_MOLECULES = 5_000_000
_AT_A_TIME = 2000  # RDKit's molecules take some 50 kB each


def molecule_file(options: OwnData) -> TableFile:
    return TableFile(Path(options.path), [options.smiles or "smiles", *options.target], options.header, options.sheet)


def smiles_column(table: Table, name: str | None, *, renamed: bool = False) -> int:
    """By that name; else the one called smiles, or the only one that seems to hold them.

    With `renamed`, the name comes from another file, and this one need not have it.
    """
    top = table.filter(pl.int_range(len(table), eager=True) < 50)

    def seems_to(column: int) -> bool:
        texts = top.text(column).drop_nulls() if top.frame.dtypes[column] == pl.String else pl.Series(dtype=pl.String)
        holds = (texts.str.len_chars() > 2).any() and 2 * len(featurize(texts.to_list(), "keep")[1]) < len(texts)
        return holds or "smiles" in plain(table.name(column))

    if (
        named := table.find(name or "") if renamed and name else table.column(name, "smiles", "data.smiles")
    ) is not None:
        return named
    found = list(filter(seems_to, range(len(table.headers)))) or [0] * (len(table.headers) == 1)
    if len(found) > 1:
        raise InputError(
            f"{table.source} has SMILES in {features.some(table.names(found))}; choose with --set data.smiles=COLUMN"
        )
    if not found:
        folder = "; for nodes and edges, give their folder" if table.find("id") is not None else ""
        raise InputError(
            f"{table.source} has no SMILES in {features.some(table.names())}; name the column with --set "
            f"data.smiles=COLUMN{folder}"
        )
    if not featurize([table.name(found[0])], "keep")[1]:
        raise InputError(
            f"{table.source} seems to have no header: {table.name(found[0])} is a molecule; add --set data.header=false"
        )
    return found[0]


def featurize(
    texts: Sequence[str | None], salts: Salts, each: Callable[[str, Molecule], None] | None = None
) -> tuple[Graphs, dict[int, str]]:
    """The graphs of the texts that can be read, and by row why the others cannot."""
    parts, problems = [], {}
    with rdBase.BlockLogs():
        for start in range(0, max(len(texts), 1), _AT_A_TIME):
            molecules = []
            for row, text in enumerate(texts[start : start + _AT_A_TIME], start):
                try:
                    molecules.append(parse_smiles(text, salts))
                except Unreadable as reason:
                    problems[row] = str(reason)
                    continue
                if each:
                    each(text or "", molecules[-1])
            parts.append(molecule_graphs(molecules))
    return Graphs.join(parts), problems


def _target_columns(table: Table, options: OwnData, others: set[int | None]) -> list[int]:
    if options.target:
        columns = features.select([table], options.target, "the target")[table]
        if clash := others & set(columns):
            raise InputError(
                f"{table.source}: {table.name(clash.pop() or 0)} cannot be a target and something else too"
            )
        return columns
    free = [
        column
        for column, name in enumerate(table.names())
        if column not in others and plain(name) not in ("", "id", "name")
    ]
    if len(free) != 1:
        raise InputError(
            f"{table.source}: say what to predict with --target COLUMN; it has "
            f"{features.some(table.names(free), 20) or 'no other column'}"
        )
    return free


def _copies(
    table: Table, canonical: list[str], y: np.typing.NDArray[np.float64], parts: list[np.typing.NDArray[np.int64]]
) -> list[Note]:
    rows: dict[str, list[int]] = {}
    for row, text in enumerate(canonical):
        rows.setdefault(text, []).append(row)
    repeated = [each for each in rows.values() if len(each) > 1]
    notes = [("note", f"{len(repeated):,} molecules are listed more than once; all their rows are kept")] * bool(
        repeated
    )
    for each in repeated:
        lines = features.some([str(table.lines[row]) for row in each])
        where = f"{table.unit}s {lines} are all {shortened(canonical[each[0]])}"
        if (np.fmax.reduce(y[each]) > np.fmin.reduce(y[each])).any():
            notes.append(("conflict", f"{where}, with different labels"))
        if any(len(set(split[each].tolist()) - {-1}) > 1 for split in parts):
            notes.append(("overlap", f"{where}, on different sides of your split"))
    return notes


def read_molecule_table(options: OwnData) -> Dataset:
    whole = molecule_file(options).read()
    if not 0 < len(whole) <= MOST_MOLECULES:
        raise InputError(
            f"{whole.source} has {len(whole):,} rows; training takes from 1 to {MOST_MOLECULES:,} molecules"
        )
    smiles = smiles_column(whole, options.smiles)
    split = whole.column(options.split_column, "split", "data.split_column")
    extra, categorical = (
        features.select([whole], names, f"data.{key}")[whole]
        for key, names in (("features", options.features or []), ("categorical", options.categorical))
    )
    extra = list(dict.fromkeys(extra + categorical))
    wanted = _target_columns(whole, options, {smiles, split, *extra})
    uses_column = split is not None and options.split in (None, "column")
    by_scaffold = not uses_column and options.split in (None, "scaffold")

    canonical, parents, scaffolds = [], [], []

    def identify(text: str, molecule: Molecule) -> None:
        canonical.append(Chem.MolToSmiles(molecule))
        main = parent(molecule) if "." in text else molecule  # so that no split parts a molecule from its salts
        parents.append(canonical[-1] if main is molecule else Chem.MolToSmiles(main))
        scaffolds.append(scaffold(main) if by_scaffold else "")

    texts = whole.text(smiles).to_list()
    graphs, problems = featurize(texts, options.salts, identify)
    if 2 * len(problems) > len(whole):
        row, reason = next(iter(problems.items()))
        raise whole.error(row, smiles, f": {reason}. Only {len(graphs):,} of {len(whole):,} rows are molecules")
    table = whole.filter(~pl.int_range(len(whole), eager=True).is_in(list(problems)))
    targets = read_targets(table, wanted, options.task, options.positive, censored=True)
    fields, columns = features.read(table, features.choose(table, "graph", extra, categorical, named=True)[0])

    def numbered(names: list[str]) -> np.typing.NDArray[np.int64]:
        return pl.Series(names).rank("dense").to_numpy()

    given = [read_parts(table, split)] if split is not None and uses_column else []
    divider = Divider(options, targets, numbered(parents), functools.cache(lambda: numbered(scaffolds)))
    splits = divider.divide(given)
    mixtures = sum("." in text for text in table.text(smiles))
    rule = "all are kept" if options.salts == "keep" else "the largest is kept"
    notes = [
        ("read", f"{len(table):,} molecules from {table.source}, column {table.name(smiles)}"),
        *[("salts", f"{mixtures:,} have several fragments, of which {rule} (data.salts)")] * bool(mixtures),
        ("target", targets.describe()),
        ("features", f"atoms and bonds; {features.describe(columns) or 'no other column'}"),
        *divider.notes,
        *_copies(table, canonical, targets.y.numpy(), given),
        *(
            ("left out", f"{whole.place(row)}: {shortened(texts[row] or '')}: {reason}")
            for row, reason in problems.items()
        ),
    ]
    shapes = targets.shapes("graph", ATOM_INPUTS, BOND_INPUTS)
    layout = targets.layout("molecules", shapes, columns, options.folds)
    keys = {table.unit: table.lines.to_list(), "smiles": table.text(smiles).to_list()}
    return Dataset(replace(graphs, graph=fields), targets.y, splits, notes, layout, targets.bounds, keys)
