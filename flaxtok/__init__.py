"""Train tokenizers and encoders in JAX, and find out which tokenizer is better.

`__all__` is the whole public API. The modules below it may change in any release.
"""

from typing import TYPE_CHECKING

from flaxtok.errors import FlaxtokError, UserError

__version__ = "0.1.0"
__all__ = [  # noqa: F405
    "Encoding",
    "Figure",
    "FlaxtokError",
    "Model",
    "RunResult",
    "ScreenResult",
    "Tokenizer",
    "UserError",
    "Verdict",
    "__version__",
    "finetune",
    "load_model",
    "load_run",
    "load_tokenizer",
    "pretrain",
    "run_study",
    "screen",
    "train_tokenizer",
]

if TYPE_CHECKING:
    from flaxtok.api import *  # noqa: F403
else:  # A type checker that saw `__getattr__` would accept any misspelled name.

    def __getattr__(name: str) -> object:
        """The API is slow to import, which `flaxtok --help` must not wait for."""
        if name not in __all__:
            raise AttributeError(f"module 'flaxtok' has no attribute '{name}'")
        from flaxtok import api

        return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
