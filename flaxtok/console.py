"""Messages and progress bars, all on standard error. Text is never read as markup."""

import contextlib
import datetime
import logging
import time
from collections.abc import Iterator

from rich import progress
from rich.console import Console

_in_notebook = Console().is_jupyter
# A notebook gets plain lines, since rich would make an output cell of each message.
_console = Console(
    stderr=True,
    markup=False,
    highlight=False,
    emoji=False,
    soft_wrap=True,
    force_jupyter=False,
    force_terminal=False if _in_notebook else None,
)
_FIRST_LOG_LINE_SECONDS = 3
_LOG_LINE_SECONDS = 30
_REDRAWS_PER_SECOND = 2


class _StatusLine:
    """A notebook's line of progress. Unlike rich's live bars, it needs no widgets there."""

    def __init__(self) -> None:
        self._width = 0

    def show(self, text: str) -> None:
        self._width = max(self._width, len(text))
        _console.file.write(f"\r{text:{self._width}}\r")

    def clear(self) -> None:
        if self._width:
            _console.file.write(f"\r{'':{self._width}}\r")
            self._width = 0


_status = _StatusLine()


def say(message: str) -> None:
    _status.clear()
    _console.print(message)


def warn(message: str) -> None:
    _status.clear()
    _console.print(f"Warning: {message}", style="yellow")


class Bar:
    """Long work: a live bar in a terminal, a live line in a notebook, and a few lines in a log."""

    def __init__(self, live: progress.Progress, label: str, total: float | None, done: float):
        self._live, self._label = live, label
        self._id = live.add_task(label, total=total, completed=int(done), note="")
        self._next_line_at = time.monotonic() + (0 if _in_notebook else _FIRST_LOG_LINE_SECONDS)
        if _in_notebook:
            _status.show(self._log_line())

    def advance(self, amount: float = 1, note: str | None = None) -> None:
        # Speed is measured from the first real advance, so compiling does not inflate the estimate.
        if amount:
            self._live.advance(self._id, amount)
        if note is not None:
            self._live.update(self._id, note=note)
        if _console.is_terminal or time.monotonic() < self._next_line_at:
            return
        if _in_notebook:
            self._next_line_at = time.monotonic() + 1 / _REDRAWS_PER_SECOND
            _status.show(self._log_line())
        else:
            self._next_line_at = time.monotonic() + _LOG_LINE_SECONDS
            say(self._log_line())

    def _log_line(self) -> str:
        task = self._live.tasks[0]
        parts = [f"{task.percentage:.0f}%" if task.total else "working", task.fields["note"]]
        if task.time_remaining is not None:
            parts.append(f"{datetime.timedelta(seconds=int(task.time_remaining))} left")
        return f"{self._label}: {', '.join(filter(None, parts))}"


@contextlib.contextmanager
def progress_bar(label: str, total: float | None = None, done: float = 0) -> Iterator[Bar]:
    """Show progress towards `total`; without one, only that work is going on."""
    live = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
        console=_console,
        transient=True,
        disable=not _console.is_terminal,
        redirect_stdout=False,
        refresh_per_second=_REDRAWS_PER_SECOND,
        speed_estimate_period=120,
    )
    try:
        with live:
            yield Bar(live, label, total, done)
    finally:
        _status.clear()
    if _in_notebook:  # Jupyter would show a blanked line as an empty red bar.
        _status.show(f"{label}: done")


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    """Keep the advice and progress bars of the Hugging Face libraries off the terminal.

    Import transformers inside this block: it logs on import when PyTorch is absent.
    """
    from huggingface_hub import utils

    earlier_level, had_bars = logging.root.manager.disable, not utils.are_progress_bars_disabled()
    logging.disable(logging.WARNING)
    if had_bars:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        logging.disable(earlier_level)
        if had_bars:
            utils.enable_progress_bars()
