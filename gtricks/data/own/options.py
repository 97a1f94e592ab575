"""The [data] table for users' own files. The readers, and with them polars, are imported only on a cache miss."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from gtricks.data.dataset import Dataset, Source
from gtricks.data.layout import TaskKind
from gtricks.data.molecules import Salts
from gtricks.data.splits import Splitting
from gtricks.errors import InputError, suggestion

TEXT_ENDINGS = (".csv", ".tsv", ".txt")
ENDINGS = (*TEXT_ENDINGS, *(f"{ending}.gz" for ending in TEXT_ENDINGS), ".parquet", ".xlsx")
LARGEST_TABLE = 4 * 2**30  # bytes that are read at once; `predict` streams molecules without a limit
FOLDER_FILES = ("nodes", "edges", "graphs", "node_features", "pairs")
FOLDER_COLUMNS = ("id", "graph", "graph_id", "edge_source", "edge_target", "edge_weight")
_FOR_MOLECULES = ("smiles", "salts")
_FOR_FOLDERS = (*FOLDER_FILES, *FOLDER_COLUMNS, "directed", "ignore")


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Name = Annotated[str, BeforeValidator(_as_text)]


def _no_link(value: Any) -> Any:
    if str(value).startswith("link"):
        raise ValueError("to predict links, use a recipe with a [links] table, such as link_gcn")
    return value


Task = Annotated[TaskKind, BeforeValidator(_no_link)]
Names = Annotated[list[Name], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]


def within_limit(table: Path, unpacked: float = 0) -> Path:
    """`unpacked` is the memory that the rows read so far take, which also stops a small compressed file."""
    if max(table.stat().st_size, unpacked / 2) > LARGEST_TABLE:
        raise InputError(f"{table} holds more than {LARGEST_TABLE >> 30} GiB, which is the limit for a table")
    return table


class OwnData(Splitting, Source):
    """A molecule table or a graph folder. docs/your-data.md describes each key."""

    libraries: ClassVar[tuple[str, ...]] = ("polars",)

    path: str
    target: Names = []  # noqa: RUF012 (pydantic copies defaults)
    task: Task | None = None
    positive: Name | None = None
    features: Names | None = None
    categorical: Names = []  # noqa: RUF012
    split_column: Name | None = None
    header: bool = True
    sheet: str | None = None

    smiles: Name | None = None
    salts: Salts = "keep"

    nodes: str | None = None
    edges: str | None = None
    graphs: str | None = None
    node_features: str | None = None
    pairs: str | None = None
    id: Name | None = None
    graph: Name | None = None
    graph_id: Name | None = None
    edge_source: Name | None = None
    edge_target: Name | None = None
    edge_weight: Name | None = None
    directed: bool = False
    ignore: Names = []  # noqa: RUF012

    def shapes(self) -> None:
        return None

    def table(self, role: str, *, required: bool = False) -> Path | None:
        """The folder's file of nodes, edges, graphs or node features."""
        folder, named = Path(self.path), getattr(self, role)
        present = sorted(path.name for path in folder.iterdir())
        if named is not None:
            if not (folder / named).is_file():
                raise InputError(f"data.{role}: {folder / named} is not a file; {suggestion(named, present)}")
            return folder / str(named)
        endings = (".npy", ".npz") if role == "node_features" else ENDINGS
        found = [name for name in present if name.lower() in {role + ending for ending in endings}]
        if len(found) > 1 or (required and not found):
            has = " and ".join(found) or f"no {role}.csv, only {', '.join(present[:10]) or 'nothing'}"
            raise InputError(f"{folder} has {has}; name the file with --set data.{role}=FILE")
        return folder / found[0] if found else None

    def files(self) -> list[Path]:
        path = Path(self.path)
        if not path.exists():
            raise InputError(f"data.path: {path} does not exist")
        strays, kind = (_FOR_MOLECULES, "a graph folder") if path.is_dir() else (_FOR_FOLDERS, "a molecule table")
        for key in strays:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise InputError(f"data.{key} does not apply to {path}, which is {kind}; remove it")
        if not path.is_dir():
            return [within_limit(path)]  # before the cache hashes it
        tables = filter(None, (self.table(role, required=role == "nodes") for role in ("nodes", "edges", "graphs")))
        return [*map(within_limit, tables), *filter(None, [self.table("node_features")])]

    def read(self) -> Dataset:
        from gtricks.data.own.graph_folder import read_graph_folder
        from gtricks.data.own.molecule_table import read_molecule_table

        return read_graph_folder(self) if Path(self.path).is_dir() else read_molecule_table(self)

    def for_links(self) -> Source:
        if self.files() and not Path(self.path).is_dir():
            raise InputError(f"the recipe has [links], which needs a graph folder, and {self.path} is a table")
        self.refuse_beside_links("target", "task", "positive")
        return _LinkFolder(**self.model_dump(exclude_unset=True))


class _LinkFolder(OwnData):
    def read(self) -> Dataset:
        from gtricks.data.own.link_folder import read_link_folder

        return read_link_folder(self)
