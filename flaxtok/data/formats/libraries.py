"""Records that come through a library: Parquet files, and `hf:` and `tfds:` sources."""

import contextlib
import io
import itertools
import logging
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from flaxtok.artifacts import digest
from flaxtok.data.formats.columns import folded, require_columns, shortened
from flaxtok.data.formats.text import format_suffix, is_compressed, refuse_lfs_pointer
from flaxtok.data.network.retries import is_offline, is_passing, reason, retried, without_secrets
from flaxtok.errors import DiskFullError, FlaxtokError, UserError

Objects = Iterator[tuple[str, dict[str, Any]]]
_PARQUET_BATCH_ROWS = 1024
_BUILDERS = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}


def parquet_objects(path: Path, columns: Sequence[str], optional: Sequence[str]) -> Objects:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as stored:
            refuse_lfs_pointer(path, stored.peek())
        with parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            require_columns(names, columns, str(path))
            wanted = {folded(column) for column in (*columns, *optional)}
            read = [name for name in names if folded(name) in wanted]
            class_names = _stored_class_names(file.schema_arrow)
            batches = file.iter_batches(_PARQUET_BATCH_ROWS, columns=read)
            for number, row in enumerate(
                (row for batch in batches for row in batch.to_pylist()), 1
            ):
                yield f"{path}, row {number}", _with_class_names(row, class_names)
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = "it is compressed whole. Unpack it." if is_compressed(path) else _cause(error)
        raise UserError(f"{path} is not a readable Parquet file: {cause}") from None


def _stored_class_names(schema: Any) -> dict[str, list[str]]:
    """A Parquet file written by `datasets` keeps its class names beside the numbers."""
    if b'"ClassLabel"' not in (schema.metadata or {}).get(b"huggingface", b""):
        return {}
    import datasets

    return _class_names(datasets.Features.from_arrow_schema(schema))


def is_streamed_text(source: str) -> bool:
    """Whether the source is the address of a plain text file, whose records are its lines."""
    return "://" in source and _builder(source) == "text"


def _builder(source: str) -> str:
    suffix = format_suffix(urllib.parse.urlsplit(source.removeprefix("hf:")).path)
    if suffix in (".csv", ".tsv", ".xlsx"):
        # The library would guess at their types, and read a label such as None as missing.
        raise UserError(
            f"{without_secrets(source)}: a table is not streamed. Download it, and name the file."
        )
    return _BUILDERS.get(suffix, "text")


def plain_address(source: str) -> str | None:
    """The address in `hf:URL`, unless it takes `datasets` to open it: the hub's, or an archive."""
    from huggingface_hub import constants

    url = source.removeprefix("hf:")
    if not url.startswith(("http://", "https://")) or url.startswith(constants.ENDPOINT + "/"):
        return None
    _builder(source)  # Refuses a table.
    return None if urllib.parse.urlsplit(url).path.lower().endswith(".zip") else url


def hub_objects(source: str, split: str, *, streaming: bool) -> Objects:
    """Rows of `hf:NAME[:CONFIG][@SPLIT]`, or of the file at `hf:URL`."""
    import datasets

    options, split = _hub_options(source, split)
    folder = Path(options["path"])
    with (
        _explained(source),
        _quiet_datasets(show_downloads=not streaming and not folder.exists()),
    ):
        if (folder / "dataset_dict.json").is_file():
            dataset = datasets.load_from_disk(options["path"])[split]
        elif (folder / "state.json").is_file():
            dataset = datasets.load_from_disk(options["path"])
        else:
            options |= {"split": split, "streaming": streaming}
            dataset = retried(lambda: datasets.load_dataset(**options), source)
    yield from dataset_objects(source, dataset)


def open_shards(source: str) -> tuple[str, list[Objects]]:
    """What tells this revision of a remote source from others, and the rows of each shard."""
    if source.startswith("tfds:"):
        return "", [tfds_objects(source, "train")]
    import datasets

    options, split = _hub_options(source, "train")
    with _explained(source), _quiet_datasets(show_downloads=False), _without_lossy_retries():
        builder = datasets.load_dataset_builder(**options)
        dataset = builder.as_streaming_dataset(split)
    count = dataset.num_shards
    shards = [dataset_objects(source, dataset.shard(count, index)) for index in range(count)]
    # On the hub, each file's address includes the commit.
    return digest([list(builder.config.data_files.values()), count]), shards


def _hub_options(source: str, split: str) -> tuple[dict[str, Any], str]:
    address = source.removeprefix("hf:")
    if "://" in address:
        return {"path": _builder(source), "data_files": address}, "train"
    name, split = _without_split(address, split)
    name, _, configuration = name.partition(":")
    return {"path": name, "name": configuration or None}, split


def dataset_objects(source: str, dataset: Any) -> Objects:
    class_names, shown = _class_names(dataset.features or {}), without_secrets(source)
    with _explained(source):
        rows = iter(dataset)
        for number in itertools.count(1):
            # The setting is global. Held across a yield, it would outlast a half-read source, and
            # closing that source would undo it while another is being read.
            with _without_lossy_retries():
                row = next(rows, None)
            if row is None:
                return
            yield f"{shown}, row {number}", _with_class_names(row, class_names)


@contextlib.contextmanager
def _without_lossy_retries() -> Iterator[None]:
    """`datasets` repeats a failed read above the decoder, which loses what that had decoded."""
    from datasets import config

    one_try = {
        "STREAMING_READ_MAX_RETRIES": 1,
        "STREAMING_READ_RETRY_INTERVAL": 0,
        "STREAMING_READ_SERVER_UNAVAILABLE_RETRY_INTERVAL": 0,
        "STREAMING_READ_RATE_LIMIT_RETRY_INTERVAL": 0,
    }
    earlier = {name: getattr(config, name) for name in one_try}
    vars(config).update(one_try)
    try:
        yield
    finally:
        vars(config).update(earlier)


def tfds_objects(source: str, split: str) -> Objects:
    """Rows of `tfds:NAME[/CONFIG][@SPLIT]`, or of a prepared dataset's folder."""
    try:
        import tensorflow_datasets as tfds
    except ImportError:
        raise UserError(f"{source} needs an extra: pip install 'flaxtok[tfds]'.") from None

    name, split = _without_split(source.removeprefix("tfds:"), split)
    with _explained(source), _naming_what_tfds_needs(source):
        with _quiet_tfds(tfds):
            if Path(name).is_dir():
                builder = tfds.builder_from_directory(name)
                dataset = builder.as_data_source(split=split)
            else:
                dataset = tfds.data_source(name, split=split, download=not is_offline())
            class_names = _class_names(dataset.dataset_info.features)
        for number, row in enumerate(dataset, 1):
            yield f"{source}, row {number}", _with_class_names(_plain(row), class_names)


@contextlib.contextmanager
def _quiet_datasets(*, show_downloads: bool) -> Iterator[None]:
    import datasets

    hides_bars = not show_downloads and not datasets.are_progress_bars_disabled()
    if hides_bars:
        datasets.disable_progress_bars()
    try:
        with _errors_only("datasets"):
            yield
    finally:
        if hides_bars:
            datasets.enable_progress_bars()


@contextlib.contextmanager
def _quiet_tfds(tfds: Any) -> Iterator[None]:
    """No output, and no look-ups: tfds would ask Google Cloud Storage about every name."""
    gcs, visibility = tfds.core.utils.gcs_utils, tfds.core.visibility
    was_disabled = gcs._is_gcs_disabled
    gcs._is_gcs_disabled = True
    try:
        with (
            visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]),
            _errors_only("absl"),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            yield
    finally:
        gcs._is_gcs_disabled = was_disabled


@contextlib.contextmanager
def _errors_only(logger_name: str) -> Iterator[None]:
    logger = logging.getLogger(logger_name)
    earlier = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(earlier)


def _without_split(address: str, default: str) -> tuple[str, str]:
    name, mark, split = address.rpartition("@")
    return (name, split) if mark and "/" not in split else (address, default)


@contextlib.contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except FlaxtokError:
        raise
    except Exception as error:  # These libraries raise every type for a wrong name or no network.
        if DiskFullError.explains(error):
            raise DiskFullError from None
        cause = f"{reason(error)}." if is_passing(error) else _cause(error.__cause__ or error)
        raise UserError(
            f"{without_secrets(source)} could not be loaded: {cause} "
            "Check the name, the split and the network."
        ) from None


@contextlib.contextmanager
def _naming_what_tfds_needs(source: str) -> Iterator[None]:
    """Reading a prepared dataset needs no other package, but preparing some of them does."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not (isinstance(cause, ModuleNotFoundError) and cause.name):
            cause = cause.__cause__ or cause.__context__
        if not isinstance(cause, ModuleNotFoundError) or not cause.name:
            raise
        package = cause.name.partition(".")[0]
        raise UserError(
            f"{source} needs {package} to be prepared. Install that, or prepare the dataset "
            "elsewhere with `tfds build --file_format array_record` and name its folder, or use "
            "a copy on the hub, as hf:NAME."
        ) from None


def _cause(error: BaseException) -> str:
    words = " ".join(without_secrets(str(error)).split()) or type(error).__name__
    return shortened(words, 300).rstrip(".") + "."


def _plain(value: Any) -> Any:
    """NumPy values as Python's own."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _class_names(features: Any) -> dict[str, list[str]]:
    """The names behind each column of class numbers, or of lists of them."""
    inner = {column: getattr(feature, "feature", feature) for column, feature in features.items()}
    return {column: item.names for column, item in inner.items() if getattr(item, "names", None)}


def _with_class_names(row: dict[str, Any], class_names: dict[str, list[str]]) -> dict[str, Any]:
    def named(number: Any, names: list[str]) -> Any:
        if isinstance(number, list):
            return [named(item, names) for item in number]
        # A hidden test label is stored as -1.
        return names[number] if number is not None and 0 <= number < len(names) else None

    return row | {key: named(row[key], names) for key, names in class_names.items() if key in row}
