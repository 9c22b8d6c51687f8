"""Orbax checkpoints of a pretraining run."""

import contextlib
import dataclasses
import json
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
from absl import logging
from etils import epath

from flaxtok import artifacts
from flaxtok.config import Tree
from flaxtok.errors import DiskFullError, UserError
from flaxtok.model.bert import weight_shapes
from flaxtok.model.config import BertShape, Head, Weights
from flaxtok.progress import say
from flaxtok.train import devices
from flaxtok.train.config import CheckpointConfig
from flaxtok.train.step import TrainState
from flaxtok.train.trainer import Trainer

FORMAT_VERSION = 1
_LOCATION = "checkpoint_dir.json"
_SHARED_PROBE = "shared-folder-check"

# Orbax logs every routine event, and logs a failure again before raising it.
logging.set_verbosity(logging.FATAL)


class Checkpoints:
    """Saves in the background, and atomically: a kill never spoils a finished checkpoint."""

    def __init__(self, folder: Path, config: CheckpointConfig, recipe: artifacts.Recipe):
        self._config, self._recipe = config, recipe
        self._directory = _choose_directory(folder, config.checkpoint_dir)
        _require_shared(self._directory)
        policies = ocp.checkpoint_managers
        kept = [policies.LatestN(config.keep_checkpoints)]
        if config.milestone_every:
            kept.append(policies.EveryNSteps(config.milestone_every))
        options = ocp.CheckpointManagerOptions(
            preservation_policy=policies.AnyPreservationPolicy(kept),
            save_decision_policy=policies.FixedIntervalPolicy(1),
            cleanup_tmp_directories=True,
        )
        self._manager = ocp.CheckpointManager(self._directory, options=options)
        self._saved_at = time.monotonic()

    def is_due_at(self, step: int) -> bool:
        periods = self._config.checkpoint_every, self._config.milestone_every
        return any(period and step % period == 0 for period in periods)

    def is_due_by_time(self) -> bool:
        return time.monotonic() - self._saved_at >= 60 * self._config.checkpoint_minutes

    def save(self, trainer: Trainer, totals: Tree) -> None:
        about = {
            "format_version": FORMAT_VERSION,
            "recipe": dataclasses.asdict(self._recipe),
            "shape": dataclasses.asdict(trainer.plan.shape),
            "totals": totals,
        }
        state = ocp.args.StandardSave(trainer.state._asdict())
        with _explaining_full_disk():
            self._manager.save(
                trainer.step_count,
                args=ocp.args.Composite(state=state, about=ocp.args.JsonSave(about)),
            )
        self._saved_at = time.monotonic()

    def restore(self, trainer: Trainer) -> Tree:
        """Put the newest checkpoint, if any, into the trainer. Returns the totals saved with it."""
        step = self._manager.latest_step()
        if step is None:
            return {}
        about = _about(self._directory, step)
        found = artifacts.Recipe(**about["recipe"])
        if found.key != self._recipe.key:
            raise artifacts.mismatch(str(self._directory), found, self._recipe)
        target = jax.tree.map(ocp.utils.to_shape_dtype_struct, trainer.state._asdict())
        # The device may have no room for two states.
        del trainer.state
        with _explaining_damage(self._directory, step):
            wanted = ocp.args.Composite(state=ocp.args.StandardRestore(target))
            trainer.state = TrainState(**self._manager.restore(step, args=wanted).state)
        trainer.step_count = step
        say(f"Resuming from step {step:,}.")
        return about["totals"]

    def close(self) -> None:
        """Waits for the save in progress."""
        with _explaining_full_disk():
            self._manager.close()


@contextlib.contextmanager
def _explaining_full_disk() -> Iterator[None]:
    """At once, since TensorStore calls a full disk RESOURCE_EXHAUSTED, like a full device."""
    try:
        yield
    except (OSError, ValueError) as error:
        if DiskFullError.explains(error):
            raise DiskFullError from None
        raise


def saved_steps(folder: Path) -> list[int]:
    """The steps of a pretraining folder's complete checkpoints, oldest first."""
    return _steps(_directory(folder))


def read_weights(folder: Path, step: int | None = None) -> tuple[BertShape, Weights]:
    """The model at `step`, or at the newest one, on the host and without the optimizer's state."""
    directory, steps = _directory(folder), saved_steps(folder)
    if not steps:
        raise UserError(f"{directory} holds no checkpoint.")
    step = steps[-1] if step is None else step
    if step not in steps:
        listed = ", ".join(map(str, steps))
        raise UserError(f"{folder} has no checkpoint at step {step}. It has: {listed}.")
    shape = BertShape(**_about(directory, step)["shape"])
    sizes = weight_shapes(shape, Head())
    target = {"weights": {path: np.empty(size, np.float32) for path, size in sizes.items()}}
    on_host = ocp.checkpoint_utils.construct_restore_args(target)
    wanted = ocp.args.PyTreeRestore(target, restore_args=on_host, partial_restore=True)
    # Only this host takes part, even where several are training.
    alone = ocp.options.MultiprocessingOptions(
        primary_host=None, active_processes={jax.process_index()}
    )
    reader = ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )
    with reader, _explaining_damage(directory, step):
        return shape, reader.restore(directory / str(step) / "state", args=wanted)["weights"]


def _steps(directory: epath.Path) -> list[int]:
    return sorted(ocp.utils.checkpoint_steps(directory)) if directory.exists() else []


def _about(directory: epath.Path, step: int) -> Tree:
    with _explaining_damage(directory, step):
        about = json.loads((directory / str(step) / "about" / "metadata").read_text())
    artifacts.require_known_format(directory, "checkpoint", about["format_version"], FORMAT_VERSION)
    return about


@contextlib.contextmanager
def _explaining_damage(directory: epath.Path, step: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax wraps a failed read in a bare Exception.
        if isinstance(error, jax.errors.JaxRuntimeError):
            raise
        cause = str(error).partition("\n")[0][:200]
        raise UserError(
            f"{directory / str(step)} cannot be read ({cause}). If it is damaged, move it away "
            "to fall back on the checkpoint before it."
        ) from None


def _directory(folder: Path) -> epath.Path:
    location = folder / _LOCATION
    if location.exists():
        return epath.Path(json.loads(location.read_text(encoding="utf-8")))
    return epath.Path(folder.resolve() / "checkpoints")


def _choose_directory(folder: Path, elsewhere: str | None) -> epath.Path:
    """Orbax needs an absolute path or a URL. One outside the folder is recorded inside it."""
    if elsewhere and "://" not in elsewhere:
        elsewhere = str(Path(elsewhere).resolve())
    chosen, before = epath.Path(elsewhere or folder.resolve() / "checkpoints"), _directory(folder)
    if chosen != before and _steps(before) and not _steps(chosen):
        raise UserError(
            f"This run's checkpoints are in {before}, but pretrain.checkpoint_dir now means "
            f"{chosen}. Restore the setting, or copy the checkpoints there."
        )
    if devices.is_first_host():
        if elsewhere:
            artifacts.write_json(folder / _LOCATION, elsewhere)
        else:
            (folder / _LOCATION).unlink(missing_ok=True)
    return chosen


def _require_shared(directory: epath.Path) -> None:
    """Every host writes its part of a checkpoint, so all must see one folder."""
    if jax.process_count() == 1:
        return
    probe = directory / f"{_SHARED_PROBE}-{devices.from_every_host(secrets.randbits(31))[0]}"
    if devices.is_first_host():
        directory.mkdir(parents=True, exist_ok=True)
        probe.touch()
    devices.from_every_host(0)
    seen = devices.from_every_host(int(probe.exists()))
    if devices.is_first_host():
        probe.unlink()
    if not all(seen):
        raise UserError(
            f"Host {seen.index(0)} does not see host 0's {directory}. Set pretrain.checkpoint_dir "
            "to a gs:// path or to a folder that all hosts share."
        )
