"""`flaxtok screen`."""

from typing import TYPE_CHECKING

import typer

from flaxtok.cli.common import (
    Json,
    Overrides,
    RunFolder,
    Study,
    print_json,
    print_table,
    raise_for_failures,
)

if TYPE_CHECKING:
    from flaxtok.report.screening import ArmFigures

_JSON_VERSION = 1


def screen(
    study: Study,
    out: RunFolder = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Rank a study's tokenizers by linear models, without pretraining."""
    from flaxtok import api

    result = api.screen(study, out, overrides=overrides or [])
    if as_json:
        as_text = {"folder": str(result.folder), "failures": list(map(str, result.failures))}
        print_json({"format_version": _JSON_VERSION} | vars(result) | as_text)
    else:
        _print_tasks(result.arms)
        typer.echo()
        _print_ranking(result.arms, result.first_choice)
        typer.echo("\n".join(["", *result.advice]))
    raise_for_failures(result.failures)


def _print_tasks(arms: "dict[str, ArmFigures]") -> None:
    from flaxtok.report.document import number, percent

    rows = []
    for name, arm in arms.items():
        cuts = {task: f" ({percent(share, 0)} cut)" for task, share in arm["cut_share"].items()}
        cells = {task: f"at most {number(best)}" for task, best in arm["best_possible"].items()}
        scores = {
            task: number(score) + (cuts[task] if arm["cut_share"].get(task, 0) >= 0.005 else "")
            for task, score in arm["tasks"].items()
        }
        rows.append([name, *scores.values(), *cells.values()])
    print_table(["arm", *scores, *cells], rows)


def _print_ranking(arms: "dict[str, ArmFigures]", first_choice: str) -> None:
    from flaxtok.report.document import magnitude, number, percent

    rows = []
    for name, arm in arms.items():
        ranks = dict.fromkeys(map(str, (arm["best_rank"], arm["worst_rank"])))
        gap = f"{number(arm['gap'], signed=True)} ({number(arm['low'])} to {number(arm['high'])})"
        rows.append(
            [
                name,
                "–".join(ranks),
                number(arm["mean"]),
                "first choice" if name == first_choice else gap,
                number(arm["tokens_per_word"], 2),
                magnitude(arm["parameters"]),
                percent(arm["unknown_rate"], 2),
            ]
        )
    columns = ["arm", "rank", "mean", "gap (95%)", "tokens/word", "parameters", "unknown"]
    print_table(columns, rows)
