"""Reading a publisher's pickle without letting it run code."""

import pickle
from collections.abc import Mapping
from typing import IO, Any


def load_pickle(file: IO[bytes], allowed: Mapping[str, Any]) -> Any:
    """`allowed` gives the object for each dotted name that the file may ask for."""

    class Restricted(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in allowed:
                raise pickle.UnpicklingError(f"it asks for {module}.{name}")
            return allowed[f"{module}.{name}"]

    return Restricted(file).load()
