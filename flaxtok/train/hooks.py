"""The moments at which a program may tune its process. flaxtok as a library tunes nothing.

The training code calls them before JAX starts its backend, and after it has. They do nothing
unless the `flaxtok` command replaces them. This module imports nothing heavy, so a command that
never starts JAX pays nothing for setting them.
"""

from collections.abc import Callable


def _do_nothing() -> None:
    pass


before_jax_starts: Callable[[], None] = _do_nothing
after_jax_starts: Callable[[], None] = _do_nothing
