"""The analyses' results as tables for a terminal."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import typer

from flaxtok.cli.common import print_table

Results = Mapping[str, Mapping[str, Any]]

_SHARES = {"unknown_rate", "vocabulary_use", "same_tokens", "same_cuts"}
_CAUSES_SHOWN = 5


def print_side_by_side(results: Results, title: str = "", without: Iterable[str] = ()) -> None:
    """A column for each result, and a row for each of its plain figures."""
    first = next(iter(results.values()))
    keys = [key for key in first if not isinstance(first[key], dict | list) and key not in without]
    rows = ([_words(key), *(_shown(key, each[key]) for each in results.values())] for key in keys)
    print_table(["", *results], rows, title)


def print_tokens(results: Results, overlap: Results) -> None:
    print_side_by_side(results)
    if len(next(iter(results.values()))["by_file"]) > 1:
        for key in ("tokens_per_word", "unknown_rate"):
            _print_by(results, "by_file", key, f"{_words(key).capitalize()}, by file")
    causes = [
        [name, _if_printable(cause["character"]), cause["name"], cause["count"]]
        for name, result in results.items()
        for cause in result["unknown_causes"][:_CAUSES_SHOWN]
    ]
    if causes:
        print_table(["", "", "cause", "tokens"], causes, "\nCommonest causes of unknown tokens")
    if overlap:
        rows = (
            [name, *(f"{share:.1%}" for share in row.values())] for name, row in overlap.items()
        )
        print_table(["", *overlap], rows, "\nStrings in both vocabularies, of those in either")


def print_morphology(results_by_gold: Mapping[str, Results]) -> None:
    for place, (path, results) in enumerate(results_by_gold.items()):
        first = next(iter(results.values()))
        title = ("\n" if place else "") + f"{path} ({first['format']})"
        print_side_by_side(results, title, without=["format"])
        if first["notes"]:
            notes = (f"{_words(note)}: {count:,}" for note, count in first["notes"].items())
            typer.echo(f"Words {'; '.join(notes)}.")


def print_robustness(results: Results) -> None:
    first = next(iter(results.values()))
    counts = ([_words(name), each["changed_words"]] for name, each in first["variants"].items())
    title = f"Words respelled, of {first['words']:,}"
    if first["lines_without_arabic"]:
        title += f" ({first['lines_without_arabic']:,} lines without Arabic are left out)"
    print_table(["", ""], counts, title)
    titles = {
        "same_tokens": "Respelled words that keep their tokens",
        "same_cuts": "Respelled words that keep their cuts",
        "length_change": "Change in the number of tokens",
        "unknown_rate": "Unknown rate",
    }
    for key, title in titles.items():
        _print_by(results, "variants", key, title, _words)


def print_probe_curve(result: Mapping[str, Any]) -> None:
    columns = {key: _words(key) for key in ("step", "accuracy", "majority_accuracy")}
    if "task" in result:
        columns["task_score"] = f"{result['task']}: {result['split']} {result['metric']}"
    rows = ([record[key] for key in columns] for record in result["checkpoints"])
    print_table(list(columns.values()), rows)


def print_embeddings(result: Mapping[str, Any]) -> None:
    from flaxtok.analysis.segments import printable

    lists = {
        f"Nearest to {each['word']} ({' '.join(each['pieces'])})": each["nearest"]
        for each in result.get("neighbours", ())
    }
    if "analogy" in result:
        title = "{} is to {} as {} is to".format(*result["analogy"]["words"])
        lists[title] = result["analogy"]["nearest"]
    for place, (title, nearest) in enumerate(lists.items()):
        rows = ([f"{near['cosine']:.3f}", printable(near["piece"])] for near in nearest)
        print_table(["cosine", "entry"], rows, "\n" + title if place else title)
    for path in result.get("projector_files", ()):
        typer.echo(path)


def _print_by(
    results: Results, part: str, key: str, title: str, label: Callable[[str], str] = str
) -> None:
    rows = (
        [label(name), *(_shown(key, each[part][name][key]) for each in results.values())]
        for name in next(iter(results.values()))[part]
    )
    print_table(["", *results], rows, "\n" + title)


def _shown(key: str, value: Any) -> Any:
    if value is not None and key == "length_change":
        return f"{value:+.2%}"
    return f"{value:.2%}" if value is not None and key in _SHARES else value


def _if_printable(character: str) -> str:
    return character if character.isprintable() else ""


def _words(key: str) -> str:
    return key.replace("_", " ")
