"""`flaxtok status` and `flaxtok clean`."""

import collections
import datetime
from pathlib import Path
from typing import Annotated, get_args

import typer

from flaxtok.cli.common import Json, print_json, print_table
from flaxtok.cli.process import hide_accelerators

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, such as runs/study.")]


def status(run: Run, as_json: Json = False) -> None:
    """Show which jobs of a run are done, running, pending or failed, and the time left."""
    hide_accelerators()
    from flaxtok.study.status import State, run_status

    found = run_status(run)
    if as_json:
        print_json(found)
        return
    states, jobs = get_args(State), found["jobs"]
    counts = collections.Counter((job["stage"], job["state"]) for job in jobs)
    stages = dict.fromkeys(job["stage"] for job in jobs)
    print_table(["stage", *states], [[one, *(counts[one, s] for s in states)] for one in stages])
    for job in jobs:
        if job["state"] == "running":
            typer.echo(f"Running: {job['name']}")
    # The jobs that need a failed one have its error, and come after it.
    for error, name in {job["error"]: job["name"] for job in reversed(jobs)}.items():
        if error:
            typer.echo(f"Failed: {name}: {error}")
    if (seconds := found["seconds_left"]) is None:
        typer.echo("The time left is unknown until a pretraining and a fine-tuning have run.")
    elif found["running"] or found["pending"]:
        idle = "" if found["running"] else ", and nothing is running"
        typer.echo(f"Roughly {datetime.timedelta(seconds=round(seconds))} is left{idle}.")


def clean(
    run: Run,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: Json = False,
) -> None:
    """Remove the artifacts that a run's present study does not use."""
    hide_accelerators()
    from flaxtok.study.clean import clean_run

    found = clean_run(run, dry_run=dry_run)
    if as_json:
        print_json(found)
        return
    verb = "Would remove" if dry_run else "Removed"
    count, megabytes = len(found["folders"]), found["bytes"] / 1e6
    typer.echo("\n".join([*found["folders"], f"{verb} {count:,} artifacts, {megabytes:,.1f} MB."]))
