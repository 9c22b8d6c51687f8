"""Train tokenizers and encoders in JAX, and find out which tokenizer is better.

`__all__` is the whole public API. The modules below it may change in any release.
"""

from typing import TYPE_CHECKING, Any

from flaxtok.errors import FlaxtokError, UserError

if TYPE_CHECKING:
    from flaxtok.api import RunResult, ScreenResult, run_study, screen

__version__ = "0.1.0"
__all__ = [
    "FlaxtokError",
    "RunResult",
    "ScreenResult",
    "UserError",
    "__version__",
    "run_study",
    "screen",
]


def __getattr__(name: str) -> Any:
    """These are slow to import, which `flaxtok --help` and the text stages must not wait for."""
    if name in ("RunResult", "ScreenResult", "run_study", "screen"):
        from flaxtok import api

        return getattr(api, name)
    raise AttributeError(f"module 'flaxtok' has no attribute '{name}'")
