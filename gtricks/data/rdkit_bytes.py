"""Reads atoms and bonds out of `Mol.ToBinary()`, because asking RDKit for each one costs three times the parsing.

This knows the common part of version 16 of that format (RDKit's MolPickler.cpp). At anything else it gives up on the
molecule, and the caller asks RDKit.
"""

import contextlib
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Table = NDArray[np.int32]
_VERSION, _BEGIN_ATOMS, _BEGIN_BONDS, _SYMMETRIC_RINGS = 16, 1, 11, 66


@njit(boundscheck=True)
def _number(data: Bytes, at: int, size: int) -> int:
    return int(data[at]) if size == 1 else int(data[at]) | int(data[at + 1]) << 8 | int(data[at + 2]) << 16


@njit(boundscheck=True)
def _read(data: Bytes, atoms: Table, bonds: Table) -> bool:
    if _number(data, 8, 4) != _VERSION or data[29] != _BEGIN_ATOMS:
        return False
    at, size = 30, 1 if len(atoms) <= 255 else 4
    for atom in atoms:
        flags, present = data[at + 1], _number(data, at + 2, 4)
        if flags & 0x1F or present & ~0x1FE:  # a query, a map number, a label, or something new
            return False
        atom[0], atom[6], atom[7] = data[at], 4, flags >> 6 & 1
        at += 6
        # Charge, chirality, hybridisation, written hydrogens, valence, implied hydrogens, radicals: a byte each,
        # if set.
        for bit, column in enumerate((3, 1, 6, 4, -1, 4, 5)):
            if present >> (bit + 1) & 1:
                if column >= 0:
                    atom[column] = np.int8(data[at]) + (atom[4] if column == 4 else 0)
                at += 1
        atom[2] = atom[4]
        at += 4 * (present >> 8)  # the isotope
    if data[at] != _BEGIN_BONDS:
        return False
    at += 1
    for bond in bonds:
        bond[0], bond[1], flags = _number(data, at, size), _number(data, at + size, size), data[at + 2 * size]
        at += 2 * size + 1
        if flags & 0x91:
            return False
        bond[2], bond[4] = data[at] if flags & 8 else 1, flags >> 5 & 1
        at += (flags >> 3 & 1) + (flags >> 2 & 1)  # the type, and the direction
        if flags & 2:
            bond[3] = data[at]
            at += 2 + size * data[at + 1]
        atoms[bond[0], 2] += 1
        atoms[bond[1], 2] += 1
    if data[at] != _SYMMETRIC_RINGS:
        return False
    rings, at = _number(data, at + 1, 4), at + 5
    for _ in range(rings):
        members = _number(data, at, size)
        for place in range(members):
            atoms[_number(data, at + size * (place + 1), size), 8] = 1
        at += size * (members + 1)
    return True


@njit(boundscheck=True)
def read_all(data: Bytes, starts: NDArray[np.int64], atoms: Table, bonds: Table) -> Any:
    """Fills the zeroed tables, and says which molecules it could read. `starts` is [molecules + 1, 3]: where each
    begins in `data`, `atoms` and `bonds`."""
    done = np.zeros(len(starts) - 1, np.bool_)
    for index in range(len(done)):
        first, last = starts[index], starts[index + 1]
        done[index] = _read(data[first[0] : last[0]], atoms[first[1] : last[1]], bonds[first[2] : last[2]])
    return done


with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
    read_all.enable_caching()
