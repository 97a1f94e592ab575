import csv
import functools
import gzip
import http.server
import os
import pickle
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import Toy, batch_of, shared
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from torch_geometric.data import Batch, Data

from gtricks.data import ATOM_INPUTS, BOND_INPUTS, Batcher, as_split, deal, fetch, molecule_graphs, scaffold
from gtricks.data.cache import prepare_graphs
from gtricks.data.loading import load_dataset
from gtricks.errors import InputError
from gtricks_plugins.datasets.nci import penalized_logp
from gtricks_plugins.datasets.zinc import ZINC
from gtricks_plugins.tricks.rwse import RandomWalkEncoding

TOY = Toy().read()


def unpacked(graphs, row):
    (a, b), (c, d) = graphs.node_ptr[row : row + 2], graphs.edge_ptr[row : row + 2]
    return Data(
        x=graphs.node["codes"][a:b], edge_index=graphs.edge_index[:, c:d] - a, edge_attr=graphs.edge["codes"][c:d]
    )


@given(st.lists(st.integers(0, 59), min_size=1, max_size=20), st.integers(1, 8), st.booleans())
def test_batches_equal_pygs(ids, size, padded):
    batches = Batcher(TOY.graphs, "graph", torch.device("cpu")).batches(torch.tensor(ids), size, TOY.y, padded=padded)
    for batch, chosen in zip(batches, torch.tensor(ids).split(size), strict=True):
        theirs = Batch.from_data_list([unpacked(TOY.graphs, row) for row in chosen])
        nodes, edges, graphs = (batch.mask(rows) if padded else slice(None) for rows in ("node", "edge", "graph"))
        assert batch.node["codes"][nodes].equal(theirs.x)
        assert batch.members.target[nodes].equal(theirs.batch)
        assert torch.stack([batch.edges.source, batch.edges.target])[:, edges].equal(theirs.edge_index)
        assert batch.edge["codes"][edges].equal(theirs.edge_attr)
        assert batch.y[graphs].equal(TOY.y[chosen])
        assert batch.y.isnan().sum() == batch.num_graphs - len(chosen)


def test_padded_batches_have_few_shapes():
    data = Toy(count=3000).read()
    batches = Batcher(data.graphs, "graph", torch.device("cpu")).batches(torch.arange(2900), 100, data.y, padded=True)
    assert len({(batch.num_nodes, len(batch.edges), batch.num_graphs) for batch in batches}) <= 6


@given(st.lists(st.integers(0, 60), min_size=100, max_size=300))
def test_a_grouped_split_keeps_groups_whole(groups):
    split = as_split(deal(groups, (0.8, 0.1, 0.1)))
    assert sorted(torch.cat(split).tolist()) == list(range(len(groups)))
    assert sum(len({groups[row] for row in part}) for part in split) == len(set(groups))
    largest = max(map(groups.count, groups))
    assert all(abs(len(rows) - len(groups) / 10) <= largest for rows in split[1:])


def test_scaffolds_ignore_side_chains_and_stereo():
    assert (
        len(
            {scaffold(Chem.MolFromSmiles(text)) for text in ("C[C@H](O)C1CCCCC1", "OC1CCCCC1", "C[C@H]1CC[C@@H](N)CC1")}
        )
        == 1
    )


def test_rare_chemistry_fits_the_tables():
    texts = ["Cl[Pt@SP1](Cl)(N)N", "[Fe+7]", "N->[Pt]", "*C", "C", "[Na+].[Cl-]"]
    graphs = molecule_graphs([Chem.MolFromSmiles(text) for text in texts])
    assert (graphs.node["codes"] < torch.tensor(ATOM_INPUTS.codes)).all()
    assert (graphs.edge["codes"] < torch.tensor(BOND_INPUTS.codes)).all()
    assert graphs.node["codes"][[1, 5, 8], [1, 3, 0]].tolist() == [4, 11, 118]  # each is its column's "other"


def test_codes_equal_the_open_graph_benchmarks():
    root = shared("data/ogb/ogbg_molesol")
    rows = csv.DictReader(gzip.decompress((root / "mapping/mol.csv.gz").read_bytes()).decode().splitlines())
    graphs = molecule_graphs([Chem.MolFromSmiles(row["smiles"]) for row in rows])
    atoms, bonds = (np.loadtxt(root / f"raw/{name}-feat.csv.gz", int, delimiter=",") for name in ("node", "edge"))
    assert (graphs.node["codes"].numpy() == atoms).all()
    assert sorted(graphs.edge["codes"].tolist()) == sorted(bonds.tolist() * 2)


def test_the_nci_target_is_zincs():
    rows = list(
        csv.DictReader(gzip.decompress(shared("data/zinc12k/zinc12k.csv.gz").read_bytes()).decode().splitlines())
    )[-300:]
    errors = [abs(penalized_logp(Chem.MolFromSmiles(row["smiles"])) - float(row["y"])) for row in rows]
    assert np.median(errors) < 0.01


def test_prepared_graphs_are_cached_by_content_and_options(tmp_path, monkeypatch):
    monkeypatch.setenv("GTRICKS_CACHE", str(tmp_path))
    calls = []

    def walks(steps, graphs):
        trick = RandomWalkEncoding(steps=steps)
        return prepare_graphs(trick, lambda graphs: calls.append(steps) or trick.prepare(graphs), graphs).tensors()

    first = walks(3, TOY.graphs)
    torch.testing.assert_close(walks(3, Toy().read().graphs), first)
    assert calls == [3]
    walks(4, TOY.graphs), walks(3, Toy(count=20).read().graphs)
    assert calls == [3, 4, 3]
    for path in tmp_path.glob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-9])
    torch.testing.assert_close(walks(3, TOY.graphs), first)


@pytest.fixture
def zinc_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GTRICKS_DATA", str(tmp_path))
    raw = tmp_path / "zinc" / "raw"
    raw.mkdir(parents=True)
    bonds = torch.tensor([[0, 2, 0], [2, 0, 1], [0, 1, 0]], dtype=torch.int8)
    for part in ("train", "val", "test"):
        molecules = [
            {
                "num_atom": 3,
                "atom_type": torch.tensor([n, 1, 20], dtype=torch.int8),
                "bond_type": bonds,
                "logP_SA_cycle_normalized": torch.tensor([n / 2]),
            }
            for n in range(4)
        ]
        (raw / f"{part}.pickle").write_bytes(pickle.dumps(molecules))
        (raw / f"{part}.index").write_text("3,1\n")
    return raw


def test_zinc_is_read_in_its_publishers_format(zinc_folder):
    data = load_dataset(ZINC())
    batch = batch_of(data, data.splits[0].val)
    assert batch.y.tolist() == [[1.5], [0.5]]
    assert batch.node["codes"].flatten().tolist() == [3, 1, 20, 1, 1, 20]
    edges = zip(
        batch.edges.source.tolist(), batch.edges.target.tolist(), batch.edge["codes"].flatten().tolist(), strict=True
    )
    assert list(edges)[:4] == [(1, 0, 2), (0, 1, 2), (2, 1, 1), (1, 2, 1)]


def test_a_pickle_cannot_run_code(zinc_folder):
    class Harmful:
        def __reduce__(self):
            return os.mkdir, ("made",)

    (zinc_folder / "val.pickle").write_bytes(pickle.dumps(Harmful()))
    with pytest.raises(InputError, match=r"zinc/raw.*mkdir"):
        load_dataset(ZINC())
    assert not Path("made").exists()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("GTRICKS_DATA", str(tmp_path / "data"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def test_files_are_downloaded_once(server):
    Path("b.txt").write_text("plain")
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("inside/a.txt", "zipped")
    urls = {"a.txt": f"{server}/all.zip?dl=1", "b.txt": f"{server}/b.txt"}
    assert [path.read_text() for path in fetch("set/raw", urls)] == ["zipped", "plain"]
    Path("b.txt").unlink()
    assert fetch("set/raw", urls)[1].read_text() == "plain"


def test_a_failed_download_says_which_files_to_put_where(server):
    with pytest.raises(InputError, match=r"(?s)data/set/raw.*a.txt from http"):
        fetch("set/raw", {"a.txt": f"{server}/absent"})
    assert list(Path("data").rglob("*.*")) == []
