"""Keeps the advice and progress bars of the Hugging Face libraries off the terminal."""

import contextlib
import logging
from collections.abc import Iterator


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    """Import transformers inside this block: it logs on import when PyTorch is absent."""
    from huggingface_hub import utils

    earlier_level, had_bars = logging.root.manager.disable, not utils.are_progress_bars_disabled()
    logging.disable(logging.WARNING)
    if had_bars:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        logging.disable(earlier_level)
        if had_bars:
            utils.enable_progress_bars()
