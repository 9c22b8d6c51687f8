"""What a run has produced so far, and its two tables.

results.csv has every score, and artifacts.csv says where things are. The report and the statistics
read a run through these types alone.
"""

import csv
import dataclasses
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, cast

from flaxtok import __version__, artifacts
from flaxtok.config import RawSettings
from flaxtok.data.labelled.examples import TaskData
from flaxtok.model.shape import EncoderShape
from flaxtok.pretraining.config import PretrainSummary
from flaxtok.study.spec.config import VerdictConfig
from flaxtok.study.statistics.health import Fault, pretraining_fault

if TYPE_CHECKING:
    from flaxtok.analysis.likelihood import Likelihood
    from flaxtok.analysis.morphology import MorphologyScores
    from flaxtok.analysis.robustness import Robustness
    from flaxtok.analysis.tokens import TokenStatistics

COLUMNS = ("arm", "pretrain_seed", "task", "finetune_seed", "split", "metric", "value", "status")
# Some spreadsheets also begin a field after a semicolon or a tab.
_FORMULA_START = re.compile(r"(^|[;\t])(?=\s*[-=+@])")


Status = Literal["ok", "failed", "pending"]


@dataclasses.dataclass(frozen=True)
class Cell:
    """One fine-tuning. `folder` is its finished artifact; `error` says why there is none."""

    arm: str
    pretrain_seed: int
    task: str
    finetune_seed: int
    status: Status
    folder: Path | None = None
    error: str = ""

    def read_scores(self) -> dict[str, dict[str, float]]:
        """By split and metric. Empty unless the fine-tuning is finished."""
        return artifacts.read(self.folder, "finetune").summary["scores"] if self.folder else {}


class TokenizerAnalyses(TypedDict, total=False):
    """An analysis is absent if the study has no text for it."""

    morphology: "dict[str, MorphologyScores]"
    """By gold file."""
    tokens: "TokenStatistics"
    robustness: "Robustness"


@dataclasses.dataclass(frozen=True)
class ArmResults:
    """One arm's finished artifacts. A stage that has not finished is None, or absent."""

    name: str
    settings: RawSettings
    """Every setting that bears on results, resolved, as a study file would nest them."""
    is_control: bool = False
    """Starts from random weights and takes no pretraining step: a floor for the other arms."""
    tokenizer: Path | None = None
    packed: Path | None = None
    pretrained: dict[int, Path] = dataclasses.field(default_factory=dict)
    """By pretraining seed. Empty for an existing model that is fine-tuned as it is."""
    exported: Path | None = None
    analyses: TokenizerAnalyses = dataclasses.field(default_factory=TokenizerAnalyses)
    likelihood: "dict[int, Likelihood]" = dataclasses.field(default_factory=dict)
    """By pretraining seed."""
    errors: tuple[str, ...] = ()
    baselines: dict[str, Path] = dataclasses.field(default_factory=dict)
    """By task, the linear model on the arm's tokens."""
    vocab_size: int | None = None
    """Of the packed rows."""
    is_published: bool = False
    """An existing model that is fine-tuned as it is: a reference for the other arms."""
    shape: EncoderShape | None = None
    own: RawSettings = dataclasses.field(default_factory=dict)
    """By dotted key, what the study and its grid say of this arm alone."""

    def diverged_seeds(self) -> list[int]:
        return [seed for seed in self.pretrained if self._fault(seed) == "diverged"]

    def _fault(self, seed: int) -> Fault | None:
        summary = artifacts.read(self.pretrained[seed], "pretrain").summary
        return pretraining_fault(cast(PretrainSummary, summary), self.vocab_size)


@dataclasses.dataclass(frozen=True)
class Extension:
    """How many seeds a study had when its scores were first shown, and how many it has now."""

    stage: Literal["pretraining", "fine-tuning"]
    before: int
    now: int


@dataclasses.dataclass(frozen=True)
class Results:
    folder: Path
    name: str
    arms: list[ArmResults]
    tasks: dict[str, TaskData]
    cells: list[Cell]
    read_sentences: Callable[[], list[str]] = dataclasses.field(repr=False)
    """Held-out lines of the corpus, to show segmented. Only a new report has to open it."""
    paper: Literal["arabic-tokenizers", "prefix-free"] | None = None
    """The paper whose published figures belong beside this run's."""
    skipped_tasks: Sequence[str] = ()
    """Listed in the study, but not on this machine."""
    verdict: VerdictConfig = dataclasses.field(default_factory=VerdictConfig)
    extensions: Sequence[Extension] = ()

    def fingerprint(self) -> str:
        """Changes whenever the tables or the report would."""
        tasks = [
            (task.name, task.fingerprint, task.group, task.notes) for task in self.tasks.values()
        ]
        all_but_tasks = repr(dataclasses.replace(self, tasks={}))
        return artifacts.digest([__version__, all_but_tasks, tasks])


@dataclasses.dataclass(frozen=True)
class Summary:
    """What the terminal shows: the verdict, and the table of scores (no rows without tasks)."""

    verdict: list[str]
    columns: list[str]
    rows: list[list[str]]


def write_documents(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write a report's files, and remove the rest of what an earlier report wrote."""
    documents = artifacts.Documents(folder)
    documents.remove([name for name in documents.names if name.startswith("report/")])
    documents.write(files)


def write_results(results: Results) -> Path:
    """Write the table in the study's order. A cell without scores gets one row without a value."""
    diverged = {(arm.name, seed) for arm in results.arms for seed in arm.diverged_seeds()}

    def status(cell: Cell) -> str:
        is_misleading = cell.status == "ok" and (cell.arm, cell.pretrain_seed) in diverged
        return "diverged" if is_misleading else cell.status

    rows = [
        (*_place(cell), *score, status(cell))
        for cell in ordered_cells(results)
        for score in _scores(results, cell)
    ]
    return _write_csv(results.folder / "results.csv", [COLUMNS, *rows])


def write_artifact_list(results: Results) -> Path:
    """Folders are named by key, so this is how a person finds an arm's tokenizer or its logs."""
    found: list[tuple[tuple[object, ...], str, Path | None]] = []
    for arm in results.arms:
        name = as_text(arm.name)
        found.append(((name, "", "", ""), "tokenizer", arm.tokenizer))
        found.append(((name, "", "", ""), "pack", arm.packed))
        for seed, pretrained in arm.pretrained.items():
            found.append(((name, seed, "", ""), "pretrain", pretrained))
    found += [(_place(cell), "finetune", cell.folder) for cell in ordered_cells(results)]
    rows = [
        (*place, stage, folder.relative_to(results.folder).as_posix())
        for place, stage, folder in found
        if folder
    ]
    return _write_csv(results.folder / "artifacts.csv", [(*COLUMNS[:4], "stage", "folder"), *rows])


def read_artifact_list(folder: Path) -> dict[tuple[str, ...], Path]:
    """The last run's folders, by the other columns of artifacts.csv. Empty if it is not there."""
    # The first release's list is set aside, and still explains the later stages of a staged run.
    paths = [*folder.glob("set-aside/*/artifacts.csv"), *folder.glob("artifacts.csv")]
    texts = [path.read_text("utf-8", errors="replace") for path in paths if path.is_file()]
    lines = [line for text in texts for line in text.splitlines()[1:]]
    return {tuple(row[:-1]): folder / row[-1] for row in csv.reader(lines) if row}


def _place(cell: Cell) -> tuple[object, ...]:
    return as_text(cell.arm), cell.pretrain_seed, as_text(cell.task), cell.finetune_seed


def as_csv(rows: Sequence[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> Path:
    artifacts.Documents(path.parent).write({path.name: as_csv(rows)})
    return path


def ordered_cells(results: Results) -> list[Cell]:
    """The cells in an order that does not depend on when, or where, they ran."""
    arms = {arm.name: place for place, arm in enumerate(results.arms)}
    tasks = {name: place for place, name in enumerate(results.tasks)}
    return sorted(
        results.cells,
        key=lambda cell: (
            arms[cell.arm],
            cell.pretrain_seed,
            tasks.get(cell.task, len(tasks)),
            cell.task,
            cell.finetune_seed,
        ),
    )


def _scores(results: Results, cell: Cell) -> Iterator[tuple[str, str, str]]:
    if cell.status != "ok" or cell.folder is None:
        data = results.tasks.get(cell.task)
        yield "test", data.metric if data else "", ""
        return
    for split, scores in sorted(cell.read_scores().items()):
        for metric, value in sorted(scores.items()):
            yield split, metric, "" if value is None else f"{value:.6f}"


def as_text(name: str) -> str:
    """A spreadsheet runs a field that starts like a formula, unless an apostrophe comes first."""
    # The csv module leaves a bare carriage return unquoted, where it would start a new row.
    name = name.replace("\r", " ")
    return _FORMULA_START.sub(r"\1'", name)
