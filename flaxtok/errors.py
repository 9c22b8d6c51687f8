"""The errors that reach a user as one message, without a traceback."""

import contextlib
import difflib
import errno
import os
import resource
from collections.abc import Iterable, Iterator
from pathlib import Path

_MOST_NAMES_LISTED = 12


class FlaxtokError(Exception):
    """Work could not go on, and the message says why."""

    exit_status = 1


class UserError(FlaxtokError):
    """A mistake in a file, key or argument. The message gives the place, cause and remedy."""

    exit_status = 2

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return [f"UserError: {self}"]


class DiskFullError(FlaxtokError):
    def __init__(self) -> None:
        cause, remedy = "The disk is full", "free some space"
        limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if limit != resource.RLIM_INFINITY:
            cause += f", or a file would pass this shell's limit of {limit:,} bytes"
            remedy += " or raise `ulimit -f`,"
        super().__init__(
            f"{cause}. Finished stages and checkpoints are intact: {remedy} and "
            "run the same command again."
        )

    @staticmethod
    def explains(error: BaseException) -> bool:
        """Libraries in Rust and C++ report a full disk only in their messages."""
        codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return any(os.strerror(code) in str(error) for code in codes)


class PreemptedError(FlaxtokError):
    """A signal stopped the work after its state was saved."""

    exit_status = 143


@contextlib.contextmanager
def explaining_system_errors() -> Iterator[None]:
    """Raises a full disk, or a file that the system refuses, as one of the errors above."""
    try:
        yield
    except FlaxtokError:
        raise
    except Exception as error:
        if DiskFullError.explains(error):
            raise DiskFullError from error
        if isinstance(error, OSError) and error.filename:
            raise UserError(f"{error.filename}: {error.strerror}.") from error
        raise


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name nearest to `name`, or else lists the choices."""
    by_folded = {choice.casefold(): choice for choice in valid}
    few = len(by_folded) <= _MOST_NAMES_LISTED
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.6 if few else 0.4)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    if not by_folded:
        return ""
    listed = ", ".join(list(by_folded.values())[:_MOST_NAMES_LISTED])
    return f"Choose from: {listed}{'.' if few else ', ...'}"


def unknown_name(what: str, name: str, valid: Iterable[str]) -> UserError:
    return UserError(f"Unknown {what} '{name}'. {suggestion(name, valid)}".rstrip())


def missing_file(path: str | Path) -> UserError:
    """The error for a path that does not exist, naming its nearest neighbour if one is close."""
    path = Path(path)
    neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    nearest = difflib.get_close_matches(path.name, neighbours, n=1)
    hint = f" Did you mean '{path.with_name(nearest[0])}'?" if nearest else ""
    return UserError(f"{path}: no such file or folder.{hint}")


def expanded_path(path: str | Path) -> Path:
    """With `~` as the home folder. A slip such as `~models/x` names another user's."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise UserError(f"{path}: no such home folder. A path in yours starts with ~/.") from None
