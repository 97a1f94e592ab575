import os
import shlex
from pathlib import Path
from typing import Annotated, Any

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
    Targets,
    Threads,
    With,
    Without,
    chosen_recipe,
)
from gtricks.cli.output import print_json, print_table, say, stdout
from gtricks.registry import Registry


def run_command(
    recipe: RecipeName,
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
    devices: Annotated[int, Option(metavar="N", help="Processes or GPUs that share each batch of one training.")] = 1,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder; a new one under runs/ unless set.")] = None,
    resume: Resume = False,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Also write TensorBoard logs into the run folder.")
    ] = False,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Train a recipe, and print its validation and test scores."""
    from gtricks.cli.display import Display
    from gtricks.train import run

    resolved = chosen_recipe(recipe, settings, with_tricks, without_tricks, data, seeds, targets, plugins)
    for kind, plugin in Registry(plugins or (), resolved.outside).from_files:
        if plugin.name not in resolved.outside:
            say(
                f"The {kind} {plugin.name} of {plugin.provider} is not in this recipe"
                + f"; --with {plugin.name} adds it" * (kind == "trick"),
                "yellow",
            )
    display = Display(resolved)
    try:
        with display:
            result = run(
                resolved,
                out,
                device=device,
                threads=threads,
                jobs=jobs,
                ray=ray,
                devices=devices,
                resume=resume,
                tensorboard=tensorboard,
                observer=display,
            )
    except KeyboardInterrupt:
        again = ["gtricks", "run", f"{display.folder}/recipe.toml", "--out", str(display.folder), "--resume"]
        again += [part for file in plugins or () for part in ("--plugin", str(file))]
        say(f"Interrupted. To go on: {shlex.join(again)}" if display.folder else "Interrupted.")
        raise SystemExit(130) from None
    if os.environ.get("TORCHELASTIC_RUN_ID") and os.environ["RANK"] != "0":  # the first process speaks for all
        return
    if as_json:
        print_json(result)
    else:
        _print_scores(result)


def _print_scores(result: dict[str, Any]) -> None:
    metric, seeds = result["metric"], result["seeds"]
    if len(seeds) > 1:
        rows = [
            (
                each["seed"],
                each["split"],
                each["best_epoch"],
                f"{each['val']:.4f}",
                "" if each["test"] is None else f"{each['test']:.4f}",
            )
            for each in seeds
        ]
        print_table(("seed", "split", "best epoch", "val", "test"), rows)
    for part in ("val", "test"):
        if (score := result[part]) is not None:
            over = (
                f"± {score['std']:.4f} over {len(seeds)} runs"
                if len(seeds) > 1
                else f"(1 seed, epoch {seeds[0]['best_epoch']})"
            )
            stdout.print(f"{part:4} {metric} {score['mean']:.4f} {over}", style="bold", end="")
            stdout.print(f"; a constant scores {result['trivial'][part]['mean']:.4f}")
    stdout.print(f"Weights, history and curves.png are in {result['run']}", soft_wrap=True)
