"""`flaxtok fill`."""

from typing import Annotated

import typer

from flaxtok.cli.common import Json, Overrides, print_json, print_table, require_utf8


def fill(
    source: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A pretraining or exported folder, or a hub name."),
    ],
    text: Annotated[
        str, typer.Option("--text", metavar="TEXT", help="Text with one [MASK] or several.")
    ],
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Entries for each mask.")] = 5,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Show a masked LM's best entries for each mask, with their probabilities."""
    from flaxtok import api
    from flaxtok.analysis.segments import printable

    require_utf8(text)
    masks = api.load_model(source, overrides=overrides or []).fill(text, top=top)
    if as_json:
        print_json({"masks": masks})
        return
    print_table(
        ("mask", "entry", "probability"),
        (
            (number, printable(candidate["piece"]), candidate["probability"])
            for number, candidates in enumerate(masks, 1)
            for candidate in candidates
        ),
    )
