"""Predictions for a stream of molecules."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rdkit import DataStructs, rdBase
from rdkit.Chem import rdFingerprintGenerator

from gtricks.data.molecules import Molecule, parse_smiles
from gtricks.data.own import features
from gtricks.data.own.molecule_table import featurize, smiles_column
from gtricks.data.own.options import OwnData
from gtricks.data.own.table import Table
from gtricks.prediction.blocks import Block, beside
from gtricks.prediction.ensemble import Ensemble
from gtricks.train.answers import answer_columns


class Neighbors:
    """The nearest training molecule, by the Tanimoto similarity of Morgan fingerprints (radius 2, 2,048 bits)."""

    def __init__(self, ensemble: Ensemble, options: OwnData) -> None:
        self._fingerprint = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048).GetFingerprint
        self._smiles = list(
            dict.fromkeys(text for split in ensemble.layouts for text in ensemble.folder.training(split)["smiles"])
        )
        with rdBase.BlockLogs():
            self._known = [self._fingerprint(parse_smiles(text, options.salts)) for text in self._smiles]

    def nearest(self, molecule: Molecule) -> tuple[float, str]:
        similarities = DataStructs.BulkTanimotoSimilarity(self._fingerprint(molecule), self._known)
        best = max(similarities)
        return round(best, 4), self._smiles[similarities.index(best)]


def predict_molecules(
    ensemble: Ensemble, tables: Iterable[Table], options: OwnData, similarity: bool
) -> Iterator[Block]:
    neighbors, column = Neighbors(ensemble, options) if similarity else None, None
    found: list[tuple[float, str]] = []
    for table in tables:
        if column is None:
            column = smiles_column(table, options.smiles, renamed="smiles" not in options.model_fields_set)
        found.clear()
        graphs, problems = featurize(
            table.text(column).to_list(),
            options.salts,
            (lambda _, each: found.append(neighbors.nearest(each))) if neighbors else None,
        )
        readable = [row for row in range(len(table)) if row not in problems]
        fields, read = features.read(table, ensemble.layout.columns, problems)
        predictions = ensemble.predictions(
            replace(graphs, graph={name: rows[readable] for name, rows in fields.items()}), read
        )
        answers = answer_columns(ensemble.layout, predictions)
        if neighbors:
            answers |= {"similarity": [each[0] for each in found], "nearest_smiles": [each[1] for each in found]}
        yield beside(table, ensemble.layout, answers, problems, readable)
