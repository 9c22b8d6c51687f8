"""The record of a training run, as JSON Lines, for TensorBoard and for Weights & Biases."""

import contextlib
import json
import time
from pathlib import Path

from flaxtok.artifacts import write_atomically
from flaxtok.artifacts.layout import METRICS
from flaxtok.train.tracking import WandbLog

Record = dict[str, float]


def read_metrics(folder: Path) -> list[Record]:
    """Every whole record: a kill or a power cut may have spoilt the last ones."""
    path, records = folder / METRICS, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError):
            records.append(json.loads(line))
    return records


class MetricsLog:
    """Opening it at `step` forgets later records, whose steps are about to be taken again.

    Without a folder it only remembers the latest values.
    """

    def __init__(self, folder: Path | None, step: int):
        self.latest: Record = {}
        self._folder = folder
        if folder is None:
            return
        records = [record for record in read_metrics(folder) if record["step"] <= step]
        for record in records:
            self.latest |= record
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / METRICS, "".join(json.dumps(r) + "\n" for r in records))
        self._copies = (_TensorBoardLog(folder / "tensorboard", step), WandbLog(folder))

    def write(self, step: int, values: Record) -> None:
        self.latest |= values
        if self._folder is None or not values:
            return
        with (self._folder / METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for copy in self._copies:
            copy.write(step, values)

    def close(self) -> None:
        if self._folder is not None:
            for copy in self._copies:
                copy.close()


class _TensorBoardLog:
    """Writes events itself: on a full disk, SummaryWriter's thread dies and writes hang."""

    def __init__(self, folder: Path, step: int):
        from tensorboardX.event_file_writer import EventsWriter

        folder.mkdir(exist_ok=True)
        self._writer = EventsWriter(str(folder.resolve() / "events"), f".{time.time_ns()}")
        # A START event makes TensorBoard drop earlier files' values from that step on.
        self._add(step + 1, session_log={"status": "START"})

    def write(self, step: int, values: Record) -> None:
        scalars = [{"tag": name, "simple_value": value} for name, value in values.items()]
        self._add(step, summary={"value": scalars})

    def close(self) -> None:
        self._writer.close()

    def _add(self, step: int, **content: object) -> None:
        from tensorboardX.proto.event_pb2 import Event

        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
