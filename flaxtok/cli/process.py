"""Tuning that affects the whole process, and so is the program's to do and never the library's."""

import atexit
import contextlib
import functools
import gc
import os
import sys
from pathlib import Path

from flaxtok.cli import allocator
from flaxtok.train import hooks


def tune_for_jax() -> None:
    """Call first thing. Most of it takes effect when JAX starts, so text stages are unaffected."""
    _quiet_orbax()
    _collect_garbage_rarely()
    hooks.before_jax_starts = allocator.keep_freed_memory
    hooks.after_jax_starts = _tune_for_backend


def tune_for_training() -> None:
    """Call first thing in a command that will train, before any library starts a thread."""
    allocator.use_one_arena()


def keep_to_cores(cores: list[int]) -> None:
    """Call after `tune_for_jax`. It takes effect once JAX has counted the cores.

    XLA splits its sums by that count, so with fewer it would round unlike a run on all of them.
    """

    def tune_and_move() -> None:
        _tune_for_backend()
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    hooks.after_jax_starts = tune_and_move


def hide_accelerators() -> None:
    """Call before JAX is imported."""
    os.environ["JAX_PLATFORMS"] = "cpu"


@functools.cache
def _collect_garbage_rarely() -> None:
    """JAX and transformers make millions of lasting objects. Searching those for cycles takes a
    sixth of the time to import them, and more on the way out."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


@functools.cache
def _quiet_orbax() -> None:
    """Orbax logs routine events, and logs each failure before it raises it."""
    from absl import logging

    logging.set_verbosity(logging.FATAL)
    report = sys.unraisablehook

    def report_unless_late_write(unraisable: "sys.UnraisableHookArgs") -> None:
        # After a failed save, each write still under way finds Orbax's event loop closed.
        if str(unraisable.exc_value) != "Event loop is closed":
            report(unraisable)

    sys.unraisablehook = report_unless_late_write


def _tune_for_backend() -> None:
    import jax

    is_cpu, is_alone = jax.default_backend() == "cpu", jax.process_count() == 1
    if is_alone and not is_cpu:
        _cache_compiled_steps()
    elif is_cpu and not is_alone:
        _silence_gloo()


def _cache_compiled_steps() -> None:
    """Share compiled steps between runs, arms and seeds.

    Not for the CPU, where compiling takes seconds and cached code is tied to one processor model.
    Nor for several hosts: only the first writes the cache. If the others cannot see it, they
    compile without that host, and on GPUs wait for ever for its share of the autotuning.
    """
    import jax

    from flaxtok.artifacts.disk import cache_folder

    if jax.config.values["jax_compilation_cache_dir"]:
        return
    cache = cache_folder() / "jax"
    with contextlib.suppress(OSError):  # A compute node's home may be missing or read-only.
        cache.mkdir(parents=True, exist_ok=True)
    if os.access(cache, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(cache))


def _silence_gloo() -> None:
    """Gloo reports each connection on standard output, which --json promises to keep clean.

    Python's `sys.stdout` moves to a copy of descriptor 1, and the original is discarded.
    """
    is_unchanged = sys.stdout is sys.__stdout__
    if is_unchanged:
        sys.stdout.flush()
        sys.stdout = os.fdopen(os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
