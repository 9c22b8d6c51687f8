"""Running a whole study, or screening its tokenizers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flaxtok.api.arguments import Keys, Source, as_list, expand_user
from flaxtok.api.in_memory import DataFiles, stand_in, with_saved_data
from flaxtok.api.models import Model
from flaxtok.api.results import RunResult, ScreenResult, run_result
from flaxtok.api.tokenizers import Tokenizer
from flaxtok.config import RawSettings
from flaxtok.errors import explaining_system_errors

if TYPE_CHECKING:
    from flaxtok.study.spec.study import Study

_DATA = Path("artifacts", "data")


# Without `explaining_system_errors`: programs written for the first release catch its `OSError`.
def run_study(
    study: Keys,
    out: Source | None = None,
    *,
    overrides: Sequence[str] = (),
    until: str = "report",
    only: Sequence[str] = (),
    jobs: int | None = 1,
) -> RunResult:
    """Run a study as `flaxtok run` does. Call it again to resume.

    `study` is a file, the name of a shipped config, or a dict with a study's keys. A dict's corpus
    and splits may be data in memory. `overrides` are `KEY=VALUE` strings. A job that fails is
    listed in the result's `failures`, and the others go on. More than one of `jobs` run in
    processes of their own, and None chooses their number as the command does.
    """
    from flaxtok.api.outputs import write_outputs
    from flaxtok.study.run import run_jobs

    folder = Path(expand_user(out)) if out else None
    run = run_jobs(_loaded(study, folder, as_list(overrides)), folder, until, as_list(only), jobs)
    summary = write_outputs(run)
    return run_result(run.plan.folder, list(run.failures.values()), summary)


@explaining_system_errors()
def screen(
    study: Keys, out: Source | None = None, *, overrides: Sequence[str] = ()
) -> ScreenResult:
    """Rank a study's tokenizers as `flaxtok screen` does. The arguments are `run_study`'s."""
    from flaxtok.report.screening import advice, arm_figures
    from flaxtok.study.screening.run import run_screen

    folder = Path(expand_user(out)) if out else None
    found = run_screen(_loaded(study, folder, as_list(overrides)), folder)
    return ScreenResult(
        folder=found.folder,
        failures=list(dict.fromkeys(found.failures.values())),
        advice=advice(found),
        first_choice=found.first_choice.name,
        shortlist=[arm.name for arm in found.shortlist],
        metrics={task: found.tasks[task].metric for task in found.first_choice.scores},
        arms=arm_figures(found),
    )


def _loaded(study: Keys, out: Path | None, overrides: list[str]) -> "Study":
    """Data in memory is kept in the run's folder, so that its study.yaml gives the same run."""
    from flaxtok.study.folder import check_folder, run_folder
    from flaxtok.study.spec.study import load_study

    if not isinstance(study, dict):
        return load_study(expand_user(study), overrides)
    keys, unsaved = _with_arms_as_keys(study), []

    def note(data: Any, role: str) -> str:
        unsaved.append(role)
        return stand_in(data, role)

    # The study is checked before anything is written, and says which columns hold its corpus.
    draft = load_study(with_saved_data(keys, note), overrides)
    if not unsaved:
        return draft
    folder = run_folder(draft, out)
    check_folder(folder)
    files = DataFiles(folder / _DATA)
    columns = sorted({draft.config.corpus.text, *(arm.settings.corpus.text for arm in draft.arms)})

    def save(data: Any, role: str) -> str:
        return files.save_corpus(data, columns) if role == "corpus" else files.save(data, role)

    return load_study(with_saved_data(keys, save), overrides)


def _with_arms_as_keys(study: RawSettings) -> RawSettings:
    """A tokenizer or a model in place of an arm's keys is used as it is."""

    def keys_of(arm: Any) -> Any:
        if isinstance(arm, Tokenizer):
            return {"source": arm.source}
        return {"model": arm.source} if isinstance(arm, Model) else arm

    if not isinstance(arms := study.get("tokenizers"), dict):
        return study
    return study | {"tokenizers": {name: keys_of(arm) for name, arm in arms.items()}}
