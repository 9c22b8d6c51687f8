"""`flaxtok adapt`."""

from typing import Annotated, Literal

import typer

from flaxtok.cli.common import ConfigFile, Json, Out, Overrides, print_result, settings
from flaxtok.cli.process import hide_accelerators
from flaxtok.errors import UserError
from flaxtok.model.lineage import NewRows


def adapt(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A pretrained model: a folder or hub name.")
    ],
    tokenizer: Annotated[
        str,
        typer.Option(
            "--tokenizer", metavar="TOKENIZER", help="The new entries: a folder or hub name."
        ),
    ],
    out: Out,
    more_files: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    mode: Annotated[
        Literal["replace", "extend"],
        typer.Option(help="Take the new vocabulary, or add the best of it to the old one."),
    ] = "replace",
    corpus: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE...", help="Text that shows how the new entries are used."),
    ] = None,
    new_rows: Annotated[
        NewRows | None,
        typer.Option(help="What a new entry starts from.  [default: similar with text, or pieces]"),
    ] = None,
    new_entries: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most entries that extend adds.")
    ] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Give a pretrained model another vocabulary, and export it."""
    # An option takes one value, so the rest of `--corpus a b c` arrives as arguments.
    if more_files and not corpus:
        raise UserError(f"{more_files[0]} is one argument too many. Write --corpus before text.")
    hide_accelerators()
    from flaxtok.data.corpus.corpus import Corpus
    from flaxtok.hub.files import WEIGHTS
    from flaxtok.pretraining.adapt import adapt_model
    from flaxtok.tokenizer.tokenizer import Tokenizer

    files = [*corpus, *(more_files or [])] if corpus else None
    chosen = settings(overrides, config, {"corpus.files": files, "pretrain.new_rows": new_rows})
    has_text = bool(chosen.corpus.files)
    is_chosen = "new_rows" in chosen.pretrain.model_fields_set
    summary = adapt_model(
        model,
        Tokenizer.load(tokenizer),
        out,
        mode=mode,
        corpus=Corpus(chosen.corpus) if has_text else None,
        new_rows="similar" if has_text and not is_chosen else chosen.pretrain.new_rows,
        new_entries=new_entries,
    ).summary
    result = {
        "folder": str(out),
        "vocab_size": summary["vocab_size"],
        "kept_entries": summary["source"]["kept_entries"],
        "new_entries": summary["source"]["new_entries"],
        "parameters": summary["parameters"],
        "megabytes": (out / WEIGHTS).stat().st_size / 1e6,
        "tokens_per_word": summary.get("tokens_per_word"),
        "license": summary["source"]["license"],
    }
    print_result(result, as_json)
