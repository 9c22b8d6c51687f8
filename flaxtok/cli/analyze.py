"""`flaxtok analyze`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from flaxtok.cli import analyze_tables as tables
from flaxtok.cli.common import ConfigFile, Json, Overrides, print_json, print_result, settings
from flaxtok.errors import UserError

if TYPE_CHECKING:
    from flaxtok.study.spec.settings import Settings
    from flaxtok.tokenizer.tokenizer import Tokenizer

app = typer.Typer(help="Examine tokenizers and models.", no_args_is_help=True)


def _checked_plot(path: Path | None) -> Path | None:
    from flaxtok.analysis.plotting import check_figure_path

    if path:
        check_figure_path(path)
    return path


Tokenizers = Annotated[
    list[str],
    typer.Argument(metavar="TOKENIZER...", help="Tokenizers or models: folders or hub names."),
]
OneModel = Annotated[str, typer.Argument(metavar="MODEL", help="A folder or hub name.")]
Files = Annotated[
    list[str],
    typer.Option(
        "--corpus", metavar="FILE", help="A file, quoted glob or catalog corpus. Repeatable."
    ),
]
HeldOut = Annotated[
    bool, typer.Option("--held-out", help="Use only the documents that training leaves out.")
]
Characters = Annotated[
    int, typer.Option("--max-characters", metavar="N", min=1, help="Sample this much of the text.")
]
Plot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=_checked_plot, help="Draw a .png, .svg or .pdf file."),
]


@app.command()
def tokens(
    sources: Tokenizers,
    files: Files,
    held_out: HeldOut = False,
    max_characters: Characters = 10_000_000,
    plot: Plot = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Length, unknowns and vocabulary use, by file."""
    from flaxtok.analysis.plotting import plot_tokens
    from flaxtok.analysis.tokens import token_statistics, training_seconds, vocabulary_overlap

    tokenizers = _tokenizers(sources)
    lines = _lines(settings(overrides, flags={"corpus.files": files}), held_out, max_characters)
    statistics = {name: token_statistics(each, lines) for name, each in tokenizers.items()}
    results = {
        name: {**each, "train_seconds": training_seconds(name)} for name, each in statistics.items()
    }
    overlap = vocabulary_overlap(tokenizers) if len(tokenizers) > 1 else {}
    if plot:
        plot_tokens(statistics, plot)
    if as_json:
        print_json(_one_or_all(results) | ({"overlap": overlap} if overlap else {}))
    else:
        tables.print_tokens(results, overlap)


@app.command()
def morphology(
    sources: Tokenizers,
    gold: Annotated[
        list[str],
        typer.Option(metavar="FILE", help="LADEC, QCRI, CoNLL-U or word,segments. Repeatable."),
    ],
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of the gold files.")] = "utf-8",
    quoting: Annotated[
        Literal["standard", "none"] | None,
        typer.Option(help="Of a gold table, where it is unclear."),
    ] = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Agreement with gold segmentations."""
    from flaxtok.analysis.morphology import score_gold
    from flaxtok.analysis.plotting import plot_morphology
    from flaxtok.data.labelled.segmentations import read_segmentations

    golds = {path: read_segmentations(path, encoding, quoting) for path in gold}
    tokenizers = _tokenizers(sources)
    results = {
        path: {name: score_gold(tokenizer, words) for name, tokenizer in tokenizers.items()}
        for path, words in golds.items()
    }
    if plot:
        plot_morphology(results, plot)
    if as_json:
        by_file = {path: _one_or_all(scores) for path, scores in results.items()}
        print_json(_one_or_all(by_file, "by_file"))
    else:
        tables.print_morphology(results)


@app.command()
def robustness(
    sources: Tokenizers,
    files: Files,
    held_out: HeldOut = False,
    max_characters: Characters = 200_000,
    plot: Plot = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """How segmentation and length move when Arabic is spelled another way."""
    from flaxtok.analysis.plotting import plot_robustness
    from flaxtok.analysis.robustness import robustness

    tokenizers = _tokenizers(sources)
    by_file = _lines(settings(overrides, flags={"corpus.files": files}), held_out, max_characters)
    lines = [line for part in by_file.values() for line in part]
    results = {name: robustness(tokenizer, lines) for name, tokenizer in tokenizers.items()}
    if not all(result["variants"] for result in results.values()):
        raise UserError(
            f"{', '.join(files)}: no Arabic word to respell. This analysis needs Arabic text."
        )
    if plot:
        plot_robustness(results, plot)
    _show(results, as_json, tables.print_robustness)


@app.command()
def likelihood(
    sources: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Masked LMs: folders or hub names.")
    ],
    files: Files,
    held_out: HeldOut = False,
    max_characters: Characters = 20_000,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Pseudo-log-likelihood in bits per character, which compares across tokenizers."""
    from flaxtok.analysis.likelihood import (
        pseudo_likelihood,
        require_masked_lm,
        warn_if_not_comparable,
    )
    from flaxtok.hub.load import load_model

    chosen = settings(overrides, flags={"corpus.files": files})
    # Each model is read twice, so that all are checked first and only one is held at a time.
    tokenizers = {}
    for name in sources:
        model = load_model(name)
        require_masked_lm(model, name)
        tokenizers[name] = model.tokenizer
    del model
    lines = [line for part in _lines(chosen, held_out, max_characters).values() for line in part]
    warn_if_not_comparable(tokenizers, lines)
    results = {
        name: pseudo_likelihood(load_model(name), lines, chosen.hardware) for name in tokenizers
    }
    _show(results, as_json, tables.print_side_by_side, "by_model")


@app.command()
def probe(
    source: OneModel,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Probe every checkpoint of a pretraining folder.")
    ] = False,
    task: Annotated[
        str | None, typer.Option(metavar="TASK", help="Fine-tune each checkpoint on this task too.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for those fine-tunings.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Of the probe.")] = 0,
    plot: Plot = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Whether embeddings tell pieces that start a word from those that continue one."""
    if bool(task) != bool(out) or ((config or overrides) and not task):
        raise UserError("Fine-tuning the checkpoints needs both --task and --out.")
    if not (checkpoints or task):
        from flaxtok.analysis.probe import prefix_probe
        from flaxtok.hub.load import load_model

        if plot:
            raise UserError("--plot draws the probe over a run's steps. Add --checkpoints.")
        print_result(prefix_probe(load_model(source), seed), as_json)
        return

    from flaxtok.analysis.plotting import plot_probe_curve
    from flaxtok.analysis.probe import Downstream, probe_checkpoints
    from flaxtok.data.labelled.config import task_config
    from flaxtok.data.labelled.load import load_task

    downstream = None
    if task and out:
        chosen, data = settings(overrides, config), load_task(task_config(task, Path()))
        downstream = Downstream(data, chosen.finetune, chosen.hardware, out, chosen.packing)
    result = probe_checkpoints(Path(source), downstream, seed)
    if plot:
        plot_probe_curve(result, plot)
    (print_json if as_json else tables.print_probe_curve)(result)


@app.command()
def embeddings(
    source: OneModel,
    words: Annotated[
        list[str] | None,
        typer.Option("--word", metavar="WORD", help="List its nearest entries. Repeatable."),
    ] = None,
    analogy: Annotated[
        tuple[str, str, str] | None,
        typer.Option(metavar="A B C", help="A is to B as C is to what?"),
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="Entries to list.")] = 10,
    plot: Plot = None,
    method: Annotated[Literal["pca", "tsne"], typer.Option(help="For --plot.")] = "pca",
    projector: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the Embedding Projector's files.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Nearest neighbours, analogies and maps of a model's input embeddings."""
    from flaxtok.analysis.embeddings import Embeddings
    from flaxtok.analysis.plotting import plot_projection
    from flaxtok.hub.load import load_model

    if not (words or analogy or plot or projector):
        raise UserError("Nothing was asked for. Give --word, --analogy, --plot or --projector.")
    table = Embeddings(load_model(source))
    result: dict[str, Any] = {}
    if words:
        result["neighbours"] = [table.neighbours(word, top) for word in words]
    if analogy:
        result["analogy"] = table.analogy(*analogy, top)
    if plot:
        result["projection"] = table.projection(words or [], method, top)
        plot_projection(result["projection"], plot)
    if projector:
        result["projector_files"] = list(map(str, table.write_projector_files(projector)))
    (print_json if as_json else tables.print_embeddings)(result)


def _tokenizers(sources: list[str]) -> dict[str, "Tokenizer"]:
    from flaxtok.tokenizer.tokenizer import Tokenizer

    return {source: Tokenizer.load(source) for source in sources}


def _lines(chosen: "Settings", held_out: bool, max_characters: int) -> dict[str, list[str]]:
    """A seeded sample of each file's lines. Says how much was taken, and from which files none."""
    from flaxtok.console import say
    from flaxtok.data.corpus.corpus import Corpus

    corpus = Corpus(chosen.corpus)
    if held_out:
        lines = corpus.held_out_lines(max_characters)
        kind, remedy = "held-out ", "Raise corpus.held_out, or leave out --held-out"
    else:
        lines = corpus.lines_by_file(max_characters)
        kind, remedy = "", "Check the files"
    if not lines:
        from flaxtok.data.corpus.files import shown

        named = ", ".join(map(shown, corpus.config.files))
        raise UserError(f"{named}: no {kind}text within {max_characters:,} characters. {remedy}.")
    characters = sum(len(line) for part in lines.values() for line in part)
    count = sum(map(len, lines.values()))
    say(
        f"Using {count:,} {kind}lines with {characters:,} characters "
        f"(at most {max_characters // len(corpus.files):,} from each file)."
    )
    if absent := [file.name for file in corpus.files if file.name not in lines]:
        more = f" and {len(absent) - 10:,} more files" if len(absent) > 10 else ""
        say(f"No text from: {', '.join(absent[:10])}{more}.")
    return lines


def _one_or_all(results: Mapping[str, Any], key: str = "by_tokenizer") -> dict[str, Any]:
    return {key: results} if len(results) > 1 else next(iter(results.values()))


def _show(
    results: dict[str, Any], as_json: bool, as_table: Callable[..., None], key: str = "by_tokenizer"
) -> None:
    if as_json:
        print_json(_one_or_all(results, key))
    else:
        as_table(results)
