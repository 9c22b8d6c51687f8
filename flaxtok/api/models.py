"""A trained model, and all that can be done with it short of training."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from flaxtok.api.arguments import Data, Keys, Source, chosen_settings, expand_user
from flaxtok.api.in_memory import is_source, stand_in, temporary_files, with_saved_data
from flaxtok.api.tokenizers import one_text
from flaxtok.config import RawSettings
from flaxtok.data.formats.records import Quoting, is_library_source
from flaxtok.errors import UserError, explaining_system_errors

if TYPE_CHECKING:
    from flaxtok.analysis.fill import Candidate
    from flaxtok.finetuning.inference import TaskModel
    from flaxtok.model import model as internal
    from flaxtok.study.spec.settings import Settings


class Model:
    """From `pretrain`, `finetune` or `load_model`. It may stand wherever its path would.

    Its weights are read when they are first needed, and then kept.
    """

    source: str
    """Its folder or hub name."""
    summary: dict[str, Any]
    """What the stage that made it reported, such as its scores. Empty for any other model."""

    def __init__(self, source: str, summary: dict[str, Any], settings: "Settings"):
        self.source, self.summary, self._settings = source, summary, settings

    @explaining_system_errors()
    def predict(
        self,
        data: Data,
        *,
        text: str | None = None,
        pair: str | None = None,
        id: str | None = None,
        encoding: str = "utf-8",
        quoting: Quoting | None = None,
        header: bool = True,
        sheet: str | None = None,
    ) -> list[dict[str, Any]]:
        """The records of `flaxtok predict`: one for each input, in order.

        `text`, `pair` and `id` name columns. The other options are for reading a file.
        """
        from flaxtok.data.labelled.unlabelled import is_empty

        _require_data(data)
        options: RawSettings = {"text": text, "pair": pair, "encoding": encoding}
        options |= {"quoting": quoting, "header": header, "sheet": sheet}
        model = self._task_model
        examples = _examples(data, model.kind.name, id, options)
        return [
            {**record, "empty": True} if is_empty(example) else dict(record)
            for example, record in zip(examples, model.predict(examples), strict=True)
        ]

    @explaining_system_errors()
    def fill(self, text: str, *, top: int = 5) -> "list[list[Candidate]]":
        """For each `[MASK]` in the text, the `top` likeliest entries, as `flaxtok fill` gives."""
        from flaxtok.analysis.fill import fill_masks

        if top < 1:
            raise UserError(f"`top` is {top}. Ask for one entry or more.")
        if self._model.head is None or self._model.head.kind != "masked_lm":
            raise UserError(
                f"{self.source} has no masked LM head. Name a model that was pretrained with one "
                "and has not been fine-tuned."
            )
        return fill_masks(self._model, one_text(text), top, self._settings.hardware)

    @explaining_system_errors()
    def embed(self, data: Data, *, text: str | None = None) -> NDArray[np.float32]:
        """A row for each text: the last layer's mean over its tokens. `text` names a column."""
        from flaxtok.analysis.text_vectors import text_vectors

        _require_data(data)
        examples = _examples(data, "classify", None, {"text": text})
        return text_vectors(self._model, examples, self._settings.hardware)

    @explaining_system_errors()
    def export(self, out: Source, *, step: int | None = None) -> Path:
        """Write a checked Hugging Face folder, as `flaxtok export` does, and return its path.

        `step` picks an earlier checkpoint of a pretraining.
        """
        from flaxtok.hub.export import export_model

        folder = Path(expand_user(out))
        export_model(self.source, folder, step)
        return folder

    @functools.cached_property
    def _model(self) -> "internal.Model":
        from flaxtok.hub import load

        return load.load_model(self.source)

    @functools.cached_property
    def _task_model(self) -> "TaskModel":
        from flaxtok.finetuning.inference import TaskModel

        chosen = self._settings
        return TaskModel(self.source, chosen.finetune, chosen.hardware, chosen.packing)

    def __fspath__(self) -> str:
        return self.source

    def __repr__(self) -> str:
        facts = [repr(self.source)]
        if loss := self.summary.get("held_out_loss"):
            facts.append(f"held-out loss {loss:.2f}")
        if metric := self.summary.get("metric"):
            scores = self.summary["scores"]
            facts += [f"{split} {metric} {scores[split][metric]:.1f}" for split in scores]
        return f"<flaxtok.Model {', '.join(facts)}>"


@explaining_system_errors()
def load_model(
    source: Source, *, config: Keys | None = None, overrides: Sequence[str] = ()
) -> Model:
    """The model in a pretraining, fine-tuning or Hugging Face folder, or on the hub."""
    source, chosen = (
        expand_user(source),
        chosen_settings(with_saved_data(config, stand_in), overrides),
    )
    from flaxtok.hub.load import model_shape, source_manifest

    manifest = source_manifest(source)
    if manifest is None:
        model_shape(source)  # Refuses what is no model, before its weights are downloaded.
    return Model(source, manifest.summary if manifest else {}, chosen)


def _require_data(data: Data) -> None:
    """Before the model is loaded, which takes a while."""
    from flaxtok.data.labelled.unlabelled import require_source

    if isinstance(data, str) and not is_library_source(data):
        is_there = os.path.exists(expand_user(data))  # noqa: PTH110 (Path's raises for a long text)
        if not is_there and not Path(data).suffix[1:].isalnum():
            raise UserError(
                "A string names a file, and there is no such file. To give one text, put it in a "
                "list."
            )
    if isinstance(data, str | os.PathLike):
        require_source(expand_user(data))


def _examples(data: Any, kind: str, id: str | None, options: RawSettings) -> list[Any]:
    from flaxtok.data.labelled.config import TaskConfig
    from flaxtok.data.labelled.unlabelled import read_unlabelled

    checked = TaskConfig.parse({"name": "predict", "kind": kind, "test": "data"} | options)
    with temporary_files() as files:
        path = data if is_source(data) else files.save(data, "data", checked.text or "text")
        return read_unlabelled(
            expand_user(path), kind, id=id, **checked.model_dump(include=set(options))
        )
