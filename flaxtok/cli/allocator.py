"""Has glibc keep a CPU step's scratch memory from one step to the next, and only one copy of it.

XLA allocates a step's activations anew each time, as one block. By default glibc hands so large a
block back to the kernel, which must then fault in and zero every page again. That can take a
quarter of the step, and the share swings with the load on a virtual machine's host.
"""

import ctypes
import functools
import importlib.util
import mmap
import os
import platform
import threading
import time
from pathlib import Path

# The option numbers of glibc's mallopt, from malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_NEVER = -1
_GROWTH_BETWEEN_TRIMS = 2**28
_SECONDS_BETWEEN_LOOKS = 0.1


def use_one_arena() -> None:
    """Call before any library starts a thread. Only the main arena keeps large blocks.

    A thread gets an arena of its own, and JAX's threads would later inherit it.
    """
    if _is_glibc_without_accelerator():
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


@functools.cache
def keep_freed_memory() -> None:
    """Call before JAX starts its backend."""
    if not _is_glibc_without_accelerator():
        return
    import jax

    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, _NEVER)
    # A step that is dispatched while the last one still runs gets a block of its own.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    threading.Thread(target=_release_abandoned_blocks, name="trim", daemon=True).start()


def _release_abandoned_blocks() -> None:
    """Return free memory to the system whenever the process has grown by a fixed amount.

    Now and then a small allocation splits the kept block, and the next step takes a new one. The
    process grows only while a step is filling that new block. Trimming at such a moment releases
    the old block and spares the new, whereas trimming between steps would release both.
    """
    trim = ctypes.CDLL(None).malloc_trim
    lowest = _resident_bytes()
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        resident = _resident_bytes()
        lowest = min(lowest, resident)
        if resident - lowest > _GROWTH_BETWEEN_TRIMS:
            trim(0)
            lowest = _resident_bytes()


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE


def _is_glibc_without_accelerator() -> bool:
    """JAX is not asked, because it would start its threads to answer."""
    has_accelerator = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    is_cpu = os.environ.get("JAX_PLATFORMS") == "cpu" or not has_accelerator
    return is_cpu and platform.libc_ver()[0] == "glibc"
