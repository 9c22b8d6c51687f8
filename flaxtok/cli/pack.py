"""`flaxtok pack`."""

from typing import Annotated

import typer

from flaxtok.cli.common import ConfigFile, Json, Out, Overrides, print_json, print_table, settings


def pack(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...", help="Files, folders, quoted globs, catalog corpora, hf: or tfds:."
        ),
    ],
    tokenizer: Annotated[
        str, typer.Option(metavar="TOKENIZER", help="A tokenizer or model: a folder or hub name.")
    ],
    out: Out,
    max_length: Annotated[
        int | None, typer.Option(metavar="N", help="Tokens in a row. [default: 128]")
    ] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Encode a corpus and pack it into rows for pretraining."""
    from flaxtok.data.corpus.corpus import Corpus
    from flaxtok.data.corpus.files import shown
    from flaxtok.packing.pack import pack_corpus
    from flaxtok.tokenizer.tokenizer import Tokenizer

    chosen = settings(overrides, config, {"corpus.files": files, "model.max_length": max_length})
    summary = pack_corpus(
        Corpus(chosen.corpus),
        Tokenizer.load(tokenizer),
        out,
        max_length=chosen.model.max_length,
        packing=chosen.packing,
    ).summary
    if as_json:
        print_json(summary)
        return
    removed = summary.get("removed", {})
    headings = ["", "all", "train", "held out"]
    columns = [summary | removed, summary["train"], summary["held_out"]]
    names = [*summary["train"], *(key for key in ("duplicates", "capped_corpora") if summary[key])]
    names += [name for name in removed if name not in names]
    if "mix" in summary:
        headings += map(shown, chosen.corpus.files)
        columns += summary["mix"]
        names.append("share")
    print_table(
        headings,
        ([name.replace("_", " "), *(column.get(name) for column in columns)] for name in names),
    )
