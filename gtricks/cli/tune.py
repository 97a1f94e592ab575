from typing import Annotated

from typer import Option

from gtricks.cli.options import (
    Data,
    Device,
    Jobs,
    Json,
    Plugins,
    Ray,
    RecipeName,
    Resume,
    Seeds,
    Settings,
    StudyOut,
    Targets,
    Threads,
    Try,
    With,
    Without,
    chosen_recipe,
)


def tune_command(
    recipe: RecipeName,
    trials: Annotated[int | None, Option(metavar="N", help="Stop after this many trials.")] = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Stop after this long.")] = None,
    max_parameters: Annotated[int | None, Option(metavar="N", help="Narrow any model that is larger.")] = None,
    confirm: Annotated[int, Option(metavar="K", help="Then train the best K on fresh seeds, and choose by those.")] = 0,
    tried: Try = None,
    settings: Settings = None,
    with_tricks: With = None,
    without_tricks: Without = None,
    data: Data = None,
    targets: Targets = None,
    seeds: Seeds = None,
    device: Device = "auto",
    threads: Threads = None,
    jobs: Jobs = None,
    ray: Ray = None,
    out: StudyOut = None,
    resume: Resume = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Search tricks, their options, depth, width and learning rate on validation data, and write best.toml."""
    from gtricks.cli.studies import followed, for_candidates, print_study
    from gtricks.study import tune
    from gtricks.study.report import tuning_report

    own, candidates = for_candidates(settings or (), tried or ())
    with followed() as display:
        result = tune(
            chosen_recipe(recipe, own, with_tricks, without_tricks, data, seeds, targets, plugins),
            out,
            trials=trials,
            minutes=minutes,
            max_parameters=max_parameters,
            confirm=confirm,
            try_tricks=candidates,
            plugins=plugins or (),
            device=device,
            threads=threads,
            jobs=jobs,
            ray=ray,
            resume=resume,
            observer=display,
        )
    print_study(result, tuning_report(result), as_json, 1)
