import platform
import subprocess
import sys

import pytest

# A block stands in for a step's scratch memory. Growth is counted in such blocks.
STEPS = """
import ctypes
import time
import jax
import numpy as np
from flaxtok.cli import allocator

allocator._GROWTH_BETWEEN_TRIMS = 2**25
allocator.keep_freed_memory()
assert not jax.config.values["jax_cpu_enable_async_dispatch"]
# What the imports freed would otherwise be released later, and count against the block.
ctypes.CDLL(None).malloc_trim(0)
start = allocator._resident_bytes()

def grown():
    return (allocator._resident_bytes() - start) / 2**26

def wait_until(has_happened):
    for _ in range(300):
        if has_happened():
            break
        time.sleep(0.1)

block, above = np.ones(2**26, np.uint8), np.empty(2**24, np.uint8)
time.sleep(1)
del block
time.sleep(0.3)
print(grown())
block = np.ones(2**26 + 2**22, np.uint8)
wait_until(lambda: grown() < 1.5)
print(grown())
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_freed_block_is_kept_until_another_takes_its_place():
    printed = subprocess.run([sys.executable, "-c", STEPS], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    after_freeing, after_replacing = map(float, printed.stdout.split())
    assert after_freeing > 0.9 and after_replacing < 1.5
