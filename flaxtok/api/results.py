"""What a run or a screen came to."""

import csv
import dataclasses
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flaxtok import artifacts
from flaxtok.api import display
from flaxtok.api.arguments import Source, expand_user
from flaxtok.artifacts import first_release
from flaxtok.errors import FlaxtokError, explaining_system_errors

if TYPE_CHECKING:
    import pandas

    from flaxtok.report.screening import ArmFigures
    from flaxtok.study.results import Summary

_SCORES, _VERDICT = "results.csv", "verdict.json"


class Verdict(list[str]):
    """The report's opening and its doubts as sentences, with the keys of verdict.json."""

    winner: str | None
    """The arm that is better than every other, if there is one."""
    recommended: str | None
    margin: float | None
    doubts: list[str]
    pairs: list[dict[str, Any]]

    def __init__(self, sentences: Iterable[str] = (), stored: Mapping[str, Any] | None = None):
        super().__init__(sentences)
        stored = stored or {}
        self.winner, self.recommended = stored.get("winner"), stored.get("recommended")
        self.margin = stored.get("margin")
        self.doubts, self.pairs = stored.get("doubts", []), stored.get("pairs", [])

    def _repr_html_(self) -> str:
        return display.html(display.paragraphs(self or ["There is no verdict yet."]))


@dataclasses.dataclass(frozen=True)
class Figure:
    """One of the report's figures. The run's report/ folder also has it as PDF."""

    svg: str = dataclasses.field(repr=False)

    def _repr_svg_(self) -> str:
        return self.svg


@dataclasses.dataclass(frozen=True)
class RunResult:
    """What a run came to. Without the report stage, it has no verdict and no table."""

    folder: Path
    failures: list[Exception]
    verdict: Verdict = dataclasses.field(default_factory=Verdict)
    columns: list[str] = dataclasses.field(default_factory=list)
    rows: list[list[str]] = dataclasses.field(default_factory=list)
    _documents: dict[str, str] = dataclasses.field(default_factory=dict, repr=False, compare=False)
    """Read at once, since a later study in the same folder replaces them."""

    @property
    def scores(self) -> "pandas.DataFrame":
        """The rows of results.csv. It has none before the finetune stage."""
        import pandas

        from flaxtok.study.results import COLUMNS

        types = {"pretrain_seed": int, "finetune_seed": int, "value": float}
        return pandas.read_csv(
            io.StringIO(self._documents.get(_SCORES, ",".join(COLUMNS))),
            dtype=dict.fromkeys(COLUMNS, str) | types,
            keep_default_na=False,  # An arm may be named None.
            na_values={"value": [""]},
        )

    @property
    def figures(self) -> dict[str, Figure]:
        """The report's figures, by the names of their files."""
        names = [name for name in self._documents if name.endswith(".svg")]
        return {Path(name).stem: Figure(self._documents[name]) for name in names}

    def _repr_html_(self) -> str:
        parts = [display.title("Run", self.folder)]
        if self.rows:
            parts.append(display.table(self.columns, self.rows))
        return display.html(*parts, display.paragraphs([*self.verdict, *_failed(self.failures)]))


@dataclasses.dataclass(frozen=True)
class ScreenResult:
    """What a screen came to. Its `advice` says how well a screen has agreed with full runs."""

    folder: Path
    failures: list[Exception]
    advice: list[str]
    """In plain sentences."""
    first_choice: str
    shortlist: list[str]
    """The first choice, and the arms that the screen cannot rank below another."""
    metrics: dict[str, str]
    """Of each task in the mean."""
    arms: "dict[str, ArmFigures]"
    """Highest mean first."""

    def _repr_html_(self) -> str:
        from flaxtok.report.screening import ranking_table, task_table

        return display.html(
            display.title("Screen", self.folder),
            display.table(*task_table(self.arms)),
            display.table(*ranking_table(self.arms, self.first_choice)),
            display.paragraphs([*self.advice, *_failed(self.failures)]),
        )


def _failed(failures: list[Exception]) -> list[str]:
    return [f"Failed: {error}" for error in failures]


@explaining_system_errors()
def load_run(folder: Source) -> RunResult:
    """The results that the last run left in `folder`. Nothing is run, and no input is read."""
    from flaxtok.study.folder import stored_summary
    from flaxtok.study.status import require_run

    folder = Path(expand_user(folder))
    require_run(folder)
    result = run_result(folder, [], stored_summary(folder))
    rows = csv.DictReader(io.StringIO(result._documents.get(_SCORES, "")))
    failures: list[Exception] = [
        FlaxtokError(f"{row['arm']} has no score on {row['task']}. `flaxtok status` says why.")
        for row in rows
        if row["status"] == "failed"
    ]
    return dataclasses.replace(result, failures=failures)


def run_result(folder: Path, failures: list[Exception], summary: "Summary | None") -> RunResult:
    documents = _as_written(folder)
    if summary is None:
        return RunResult(folder, failures, _documents=documents)
    verdict = Verdict(summary.verdict, json.loads(documents.get(_VERDICT, "{}")))
    return RunResult(folder, failures, verdict, summary.columns, summary.rows, documents)


def _as_written(folder: Path) -> dict[str, str]:
    """The scores, verdict and figures as the run wrote them, by file name.

    A user may have edited the visible files, so the copies that the run keeps of them are read.
    A folder of the first release has no copies, and there the visible files are read.
    """
    documents = artifacts.Documents(folder)
    found = {}
    for name in documents.names or [_SCORES, *first_release.report_files(folder)]:
        is_wanted = name in (_SCORES, _VERDICT) or name.endswith(".svg")
        if is_wanted and (documents.names or (folder / name).is_file()):
            content = documents.copy(name) if documents.names else (folder / name).read_bytes()
            found[name] = (content or b"").decode()
    return found
