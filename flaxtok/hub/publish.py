"""Uploads a checked export to the Hugging Face hub."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from flaxtok import __version__, artifacts
from flaxtok.console import progress_bar, quiet_libraries, warn
from flaxtok.data.network.retries import http_status, is_passing, reason, retried
from flaxtok.errors import FlaxtokError, UserError
from flaxtok.hub.card import CARD, NAME_PLACEHOLDER
from flaxtok.hub.card_file import require_current_card

_MOST_FILES_NAMED = 10
_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."


class Destination:
    """A model repository. Making one checks the name and the login, and writes nothing."""

    def __init__(self, repository: str, *, public: bool = False):
        try:
            huggingface_hub.utils.validate_repo_id(repository)
        except errors.HFValidationError:
            raise UserError(
                f"'{repository}' is not a repository name. Write OWNER/NAME, in Latin letters, "
                "digits, '-', '_' and '.'."
            ) from None
        token = huggingface_hub.get_token()
        if not token:
            raise UserError(f"No Hugging Face token was found. {_LOG_IN}")
        self._api = huggingface_hub.HfApi(token=token)
        self.repository, self.public = repository, public
        with self._explained():
            user = retried(self._api.whoami, "The hub")["name"]
            self.repository = repository if "/" in repository else f"{user}/{repository}"
            with contextlib.suppress(errors.RepositoryNotFoundError):
                retried(self._present_files, "The hub")

    def push(self, folder: Path) -> str:
        """Upload an export as one commit, which happens wholly or not at all. Returns its URL."""
        files = _checked_files(folder)
        require_current_card(folder)
        if (folder / CARD).is_file():
            card = (folder / CARD).read_bytes()
            files[CARD] = card.replace(NAME_PLACEHOLDER.encode(), self.repository.encode())
        with self._explained(), progress_bar(f"Uploading to {self.repository}"):
            url, present = retried(lambda: self._commit(files), f"Uploading to {self.repository}")
        if stale := sorted(present - files.keys() - {".gitattributes"}):
            more = len(stale) - _MOST_FILES_NAMED
            named = ", ".join(stale[:_MOST_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
            warn(
                f"{self.repository} also holds files that this upload did not replace: {named}. "
                "Delete on the hub any that belong to an earlier model."
            )
        return url

    def _commit(self, files: dict[str, Path | bytes]) -> tuple[str, set[str]]:
        """Safe to repeat: files that the hub already has are not sent or committed again."""
        url = self._api.create_repo(self.repository, private=not self.public, exist_ok=True)
        present = self._present_files()
        self._api.create_commit(
            self.repository,
            [huggingface_hub.CommitOperationAdd(name, data) for name, data in files.items()],
            commit_message=f"Upload with flaxtok {__version__}",
        )
        return str(url), present

    def _present_files(self) -> set[str]:
        info = self._api.model_info(self.repository)
        self._require_visibility(is_public=not info.private)
        return {file.rfilename for file in info.siblings or ()}

    def _require_visibility(self, *, is_public: bool) -> None:
        """An existing repository keeps its visibility, whatever `create_repo` is told."""
        if is_public and not self.public:
            raise UserError(
                f"{self.repository} exists and is public. Add --public to upload there, or "
                "choose another name."
            )
        if self.public and not is_public:
            raise UserError(
                f"{self.repository} exists and is private. Leave out --public, or make it public "
                "in its settings on the hub."
            )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with quiet_libraries():
                yield
        except (errors.HTTPError, OSError, RuntimeError, ValueError) as error:
            status, cause = http_status(error), reason(error)
            # Large files go to Xet storage, whose client has errors of its own and may be absent.
            if status == 401 or type(error).__name__ == "XetAuthenticationError":
                raise UserError(
                    f"The hub does not accept your token ({cause}). {_LOG_IN}"
                ) from None
            if status in (402, 403, 404):
                raise UserError(
                    f"The hub refused to write to {self.repository} ({cause}). Check that your "
                    "token may write to that owner's models, and that it has storage left."
                ) from None
            remedy = "Check the network and run" if is_passing(error) else "Fix that, and run"
            raise FlaxtokError(
                f"The upload to {self.repository} did not finish ({cause}). {remedy} the same "
                "command again: the hub never holds half a model."
            ) from None


def _checked_files(folder: Path) -> dict[str, Path | bytes]:
    """The files that passed the export's check. Nothing else in the folder is uploaded."""
    digests = artifacts.read(folder, "export").summary["files"]
    for name, digest in digests.items():
        path = folder / name
        if not path.is_file() or artifacts.file_digest(path) != digest:
            raise UserError(f"{path} changed after it was checked. Export into a new folder.")
    return {name: folder / name for name in digests}
