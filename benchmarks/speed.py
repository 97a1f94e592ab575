"""Times every feature, one process at a time, and prints the tables of docs/speed.md.

python benchmarks/speed.py                  # every table: about an hour and a half on two cores
python benchmarks/speed.py epochs tricks    # or a few
"""

import argparse
import importlib
import pkgutil

import beside_pyg
import commands
import features
from timing import DOCS, in_worker, markdown, rewrite_table

TABLES = (
    *(beside_pyg.epochs, beside_pyg.sizes, beside_pyg.accuracy, beside_pyg.preparing),
    *(features.precision, features.backbones, features.tricks, features.outside),
    *(commands.starting, commands.files, commands.studies),
)


def compile_kernels():
    """So that no timing has that in it by chance."""
    from gtricks.ops import kernels
    from gtricks.ops.kernels.team import Kernel

    for module in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}."):
        for each in vars(importlib.import_module(module.name)).values():
            if isinstance(each, Kernel):
                assert each.address


def main():
    tables = {table.__name__: table for table in TABLES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--rounds", type=int, default=1, help="the best of so many is taken")
    parser.add_argument("--zinc-epochs", type=int, default=100, help="of GatedGCN+ in the table accuracy")
    parser.add_argument("--write", action="store_true", help="put the tables and pictures into docs/")
    args = parser.parse_args()
    if unknown := set(args.tables) - set(tables):
        parser.error(f"unknown: {', '.join(unknown)}")
    in_worker(compile_kernels)
    for name in args.tables or tables:
        table = markdown(tables[name](args))
        if args.write:
            rewrite_table(DOCS / "speed.md", name, table)


if __name__ == "__main__":
    main()
