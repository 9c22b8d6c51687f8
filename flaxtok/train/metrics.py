"""The record of a training run, as JSON Lines and for TensorBoard."""

import json
from pathlib import Path

from flaxtok.artifacts import write_atomically

METRICS = "metrics.jsonl"
Record = dict[str, float]


def read_metrics(folder: Path) -> list[Record]:
    """Every whole record: a kill may have cut the last line short."""
    path = folder / METRICS
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


class MetricsLog:
    """Opening it at `step` forgets later records, whose steps are about to be taken again.

    Without a folder it only remembers the latest values.
    """

    def __init__(self, folder: Path | None, step: int):
        self.latest: Record = {}
        self._folder = folder
        if folder is None:
            return
        from tensorboardX import SummaryWriter

        records = [record for record in read_metrics(folder) if record["step"] <= step]
        for record in records:
            self.latest |= record
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / METRICS, "".join(json.dumps(r) + "\n" for r in records))
        self._board = SummaryWriter(str(folder.resolve() / "tensorboard"), purge_step=step + 1)

    def write(self, step: int, values: Record) -> None:
        self.latest |= values
        if self._folder is None:
            return
        with (self._folder / METRICS).open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        if self._folder is not None:
            self._board.close()
