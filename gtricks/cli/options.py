"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from gtricks.recipe import Recipe

RecipeName = Annotated[str, Argument(help="A TOML file, or a shipped recipe's name such as gatedgcn_plus.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key, such as train.epochs=3.")
]
With = Annotated[
    list[str] | None, Option("--with", metavar="TRICK", help="Add a trick; one that is on keeps its options.")
]
Without = Annotated[list[str] | None, Option("--without", metavar="TRICK", help="Remove a trick.")]
Data = Annotated[
    str | None, Option("--data", metavar="NAME|PATH", help="A named data set, a molecule table or a graph folder.")
]
Targets = Annotated[
    list[str] | None,
    Option("--target", metavar="COLUMN", help="What to predict; repeat it, or use a pattern such as NR-*."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Threads = Annotated[int | None, Option(help="CPU threads in all; one per core unless set.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Trainings at a time, which share out the threads.")]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Train on a Ray cluster; --threads is then for each training."),
]
Resume = Annotated[bool, Option("--resume", help="Go on with what is in --out.")]
StudyOut = Annotated[Path | None, Option(metavar="DIR", help="The study folder; a new one under runs/ unless set.")]
Try = Annotated[list[str] | None, Option("--try", metavar="TRICK", help="A candidate that the recipe does not have.")]
Seeds = Annotated[int | None, Option("--seeds", metavar="N", help="Train seeds 0 to N-1.")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="A file with a trick that is not packaged yet.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON value on stdout.")]


def chosen_recipe(
    name: str,
    settings: list[Any] | None,
    with_tricks: With,
    without_tricks: Without,
    data: Data,
    seeds: Seeds,
    targets: Targets,
    plugins: Plugins,
) -> "Recipe":
    """The recipe as these options change it."""
    from gtricks.recipe import Overrides, load_recipe  # loads torch, which `list` and --help do without

    return load_recipe(
        name,
        Overrides(settings or (), with_tricks or (), without_tricks or (), data, seeds, targets or (), plugins or ()),
    )
