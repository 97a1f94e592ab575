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


def ablate_command(
    recipe: RecipeName,
    mode: Annotated[str, Option(help="leave-one-out, add-one or all-subsets.")] = "leave-one-out",
    tried: Try = None,
    keep: Annotated[list[str] | None, Option(metavar="TRICK", help="Leave a trick on in every variant.")] = None,
    match_parameters: Annotated[
        bool, Option("--match-parameters", help="Change each variant's width to match the recipe's size.")
    ] = False,
    test: Annotated[bool, Option("--test", help="Also show test scores; verdicts never use them.")] = False,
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
    """Find which tricks help on this data, with an interval and a verdict for each."""
    from gtricks.cli.studies import followed, for_candidates, print_study
    from gtricks.study import ablate
    from gtricks.study.report import ablation_report

    own, candidates = for_candidates(settings or (), tried or ())
    with followed() as display:
        result = ablate(
            chosen_recipe(recipe, own, with_tricks, without_tricks, data, seeds, targets, plugins),
            out,
            mode=mode,
            try_tricks=candidates,
            keep=keep or (),
            seeds=seeds,
            match_parameters=match_parameters,
            test=test,
            plugins=plugins or (),
            device=device,
            threads=threads,
            jobs=jobs,
            ray=ray,
            resume=resume,
            observer=display,
        )
    print_study(result, ablation_report(result), as_json, 1 + bool(result["interactions"]))
