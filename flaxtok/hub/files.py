"""The files of a Hugging Face model, in a folder or on the hub."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from flaxtok.console import progress_bar, quiet_libraries
from flaxtok.data.network.retries import http_status
from flaxtok.errors import UserError, missing_file
from flaxtok.hub.weight_files import Arrays, read_arrays, why_pytorch_cannot_read
from flaxtok.tokenizer.hub_name import HubName
from flaxtok.tokenizer.loading import read_json

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
_PYTORCH_WEIGHTS = "pytorch_model.bin"


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """`source` is a folder or, where there is none of that name, `NAME[@REVISION]` on the hub."""

    source: str

    def config(self) -> dict[str, Any]:
        return read_json(self._config_path)

    @property
    def pinned_source(self) -> str:
        """A hub name at the commit of its config, so that all files come from that one commit."""
        name = HubName.parse(self.source)
        return f"{name.repository}@{self._config_path.parent.name}" if name else self.source

    def weight_files(self) -> list[Path]:
        if paths := self._whole_or_shards(WEIGHTS):
            return paths
        # Asked first, so that a file that cannot be read is not downloaded.
        if cause := why_pytorch_cannot_read():
            raise UserError(
                f"{self.source} has no {WEIGHTS}, and a {_PYTORCH_WEIGHTS} cannot be read: {cause}"
            )
        if paths := self._whole_or_shards(_PYTORCH_WEIGHTS):
            return paths
        raise UserError(
            f"{self.source} has neither {WEIGHTS} nor {_PYTORCH_WEIGHTS}. Save the model with "
            "save_pretrained from transformers and PyTorch."
        )

    def arrays(self) -> Arrays:
        arrays: Arrays = {}
        for path in self.weight_files():
            arrays |= read_arrays(path)
        return arrays

    @functools.cached_property
    def _config_path(self) -> Path:
        folder = Path(self.source)
        if folder.is_file():
            raise UserError(f"{folder} is a file. A model is a folder, such as {folder.parent}.")
        if folder.exists():
            if not (folder / CONFIG).is_file():
                raise UserError(f"{folder} is not a model: it has no {CONFIG}.")
            return folder / CONFIG
        name = HubName.parse(self.source)
        if name is None:
            raise missing_file(folder)
        if path := _download(name, CONFIG):
            return path
        what = "name and revision" if name.revision else "name"
        raise UserError(
            f"{missing_file(folder)} The hub gave no model of that {what} either: check the {what} "
            "and the network, and for a private model run `hf auth login`."
        )

    def _whole_or_shards(self, name: str) -> list[Path]:
        if whole := self._find(name):
            return [whole]
        index = self._find(f"{name}.index.json")
        shard_by_weight = read_json(index).get("weight_map", {}) if index else {}
        paths = []
        for shard in sorted(set(map(str, shard_by_weight.values()))):
            path = self._find(shard) if Path(shard).name == shard else None
            if path is None:
                raise UserError(
                    f"{self.source}: {name}.index.json lists {shard}, which is not beside it."
                )
            paths.append(path)
        return paths

    def _find(self, file: str) -> Path | None:
        if name := HubName.parse(self.pinned_source):
            return _download(name, file)
        path = Path(self.source, file)
        return path if path.is_file() else None


def _download(name: HubName, file: str) -> Path | None:
    """None if the hub, or the cache of its answers, says that the file is absent or private."""
    import huggingface_hub
    from huggingface_hub import errors

    repository, revision = name
    try:
        with quiet_libraries(), progress_bar(f"Fetching {file} of {repository}"):
            return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except errors.HFValidationError:
        return None
    except (errors.HTTPError, errors.EntryNotFoundError) as error:
        cached = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        is_known_absent = cached is huggingface_hub._CACHED_NO_EXIST
        if file == CONFIG or is_known_absent or http_status(error) in (401, 403, 404):
            return None
        raise UserError(
            f"{repository}: {file} could not be downloaded. Check the network, and try again."
        ) from None
