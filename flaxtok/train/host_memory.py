"""Keeps a CPU step's scratch memory mapped from one step to the next."""

import ctypes
import importlib.util
import platform

import jax

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8
_NEVER = -1


def reuse_freed_memory() -> None:
    """Call before JAX starts its threads, which is also before it can name its backend.

    XLA allocates a step's activations anew each time. glibc hands so large a block back to the
    kernel, which must then fault in and zero every page again: a quarter of a small model's step.
    """
    has_accelerator = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
    is_cpu = jax.config.values["jax_platforms"] == "cpu" or not has_accelerator
    if is_cpu and platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_ARENA_MAX, 1)
        set_option(_MMAP_MAX, 0)
        set_option(_TRIM_THRESHOLD, _NEVER)


def release_freed_memory() -> None:
    """Call after the first step, whose block glibc cannot reuse: its aligned edges stay taken.

    The second step's block then serves all later ones.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
