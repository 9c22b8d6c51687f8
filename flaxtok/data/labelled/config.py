"""A task as a user describes it: a catalog name, or files and their columns."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from flaxtok.config import Config, OneOrMore, RawSettings, read_yaml
from flaxtok.data.catalog import catalog
from flaxtok.data.formats.records import Quoting, is_library_source
from flaxtok.data.formats.text import known_encoding
from flaxtok.data.labelled.examples import SPLITS
from flaxtok.data.labelled.schemas import SCHEMAS
from flaxtok.errors import UserError, expanded_path, suggestion

_CATALOG_KEYS = (
    *("name", "protocol", "metric", "group", "finetune", "label_names"),
    *("dev_share", "test_share", "split_seed", "max_train", "max_eval"),
)


class TaskConfig(Config):
    name: str = pydantic.Field(min_length=1)
    kind: str | None = None
    train: OneOrMore[str] = ()
    dev: OneOrMore[str] = ()
    test: OneOrMore[str] = ()

    text: str | None = None
    pair: str | None = None
    label: str | None = None
    label_columns: tuple[str, ...] = ()
    label_separator: str | None = pydantic.Field(None, min_length=1)
    label_map: dict[str, str | None] = pydantic.Field(default_factory=dict)
    label_names: dict[str, OneOrMore[str]] = pydantic.Field(default_factory=dict)
    encoding: Annotated[str, pydantic.AfterValidator(known_encoding)] = "utf-8"
    quoting: Quoting | None = None
    header: bool = True
    sheet: str | None = None

    dev_share: float = pydantic.Field(0.1, gt=0, lt=1)
    test_share: float = pydantic.Field(0.2, gt=0, lt=1)
    split_seed: int = 0
    max_train: int | None = pydantic.Field(None, ge=1)
    max_eval: int | None = pydantic.Field(None, ge=1)
    protocol: Literal["standard", "paper"] = "standard"

    metric: str | None = None
    group: str | None = None
    finetune: dict[str, Any] = pydantic.Field(default_factory=dict)

    @property
    def is_from_catalog(self) -> bool:
        return not (self.train or self.dev or self.test)

    def chosen(self) -> RawSettings:
        """The keys whose values are not the defaults."""
        return self.model_dump(exclude_defaults=True)

    @pydantic.field_validator("kind")
    @classmethod
    def _is_registered(cls, kind: str | None) -> str | None:
        if kind is not None and kind not in SCHEMAS:
            raise ValueError(f"unknown value '{kind}'. {suggestion(kind, SCHEMAS)}")
        return kind

    @pydantic.field_validator("label_map", mode="before")
    @classmethod
    def _labels_are_text(cls, mapping: Any) -> Any:
        if not isinstance(mapping, dict):
            return mapping
        return {str(old): None if new is None else str(new) for old, new in mapping.items()}

    @pydantic.model_validator(mode="after")
    def _is_complete(self) -> Self:
        kind = self._catalog_kind() if self.is_from_catalog else self.kind
        if kind is None:
            raise ValueError(f"task '{self.name}' needs `kind`: {', '.join(SCHEMAS)}.")
        schema = SCHEMAS[kind]
        if self.metric is not None and self.metric not in schema.metrics:
            hint = suggestion(self.metric, schema.metrics)
            raise ValueError(f"a {kind} task has no metric '{self.metric}'. {hint}")
        if self.pair and schema.form == "tags":
            raise ValueError(f"a {kind} task takes no `pair`.")
        for key in ("label_columns", "label_separator"):
            if getattr(self, key) and schema.form != "label_sets":
                raise ValueError(f"a {kind} task takes no `{key}`. Set `kind` to multilabel.")
        if self.label_columns and (self.label or self.label_separator):
            raise ValueError("`label_columns` takes the place of `label` and `label_separator`.")
        for key in ("label_map", "label_names"):
            if getattr(self, key) and schema.form in ("numbers", "answers"):
                raise ValueError(f"a {kind} task has no classes, so it takes no `{key}`.")
        return self

    def _catalog_kind(self) -> str:
        entries = catalog.tasks()
        if self.name not in entries:
            if self.kind:
                raise ValueError(f"task '{self.name}' needs `train`, the file to train on.")
            raise ValueError(catalog.unknown_task(self.name))
        entry = entries[self.name]
        for key, value in self.chosen().items():
            if key not in _CATALOG_KEYS and value != entry.settings.get(key):
                raise ValueError(
                    f"`{key}` cannot be changed for the catalog's '{self.name}'. "
                    "To read your own files, give `kind` and `train` too."
                )
        if self.protocol == "paper" and entry.paper is None:
            raise ValueError(f"'{self.name}' is in neither paper, so it has no paper protocol.")
        return entry.settings["kind"]


def task_config(value: str | Path | RawSettings | TaskConfig, base: Path = Path()) -> TaskConfig:
    """A task from a catalog name, a YAML file or a mapping. Its paths start from `base`."""
    if isinstance(value, TaskConfig):
        return value
    origin = "task"
    if isinstance(value, str | Path):
        path = base / expanded_path(value)
        if path.suffix.lower() in (".yaml", ".yml"):
            value, base, origin = {"name": path.stem} | read_yaml(path), path.parent, str(path)
        elif str(value) not in catalog.tasks() and path.is_file():
            raise UserError(
                f"{path} is data, and a task is needed. Describe it in a YAML file such as "
                f"{{kind: classify, train: {path.name}, text: COLUMN, label: COLUMN}}."
            )
        else:
            value, origin = {"name": str(value)}, ""
    config = TaskConfig.parse(value, origin)
    if config.protocol == "paper" and not config.is_from_catalog:
        raise UserError(f"{origin}: `protocol: paper` applies to catalog tasks only.")
    sources = {
        split: tuple(_resolved(source, base) for source in getattr(config, split))
        for split in SPLITS
    }
    return config.model_copy(update=sources)


def _resolved(source: str, base: Path) -> str:
    """A path as seen from `base`. An `hf:` or `tfds:` source is one only if its folder exists."""
    if not is_library_source(source):
        return str(base / expanded_path(source))
    scheme, _, address = source.partition(":")
    folder = re.split("[:@]", address)[0]
    is_local = folder and (base / folder).is_dir()
    return f"{scheme}:{(base / folder).absolute()}{address[len(folder) :]}" if is_local else source
