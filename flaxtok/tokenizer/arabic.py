"""PyArabic's tables of letters and marks."""

import warnings

# Python 3.12 warns of PyArabic's escape sequences in each process that has to compile it.
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*invalid escape sequence")
    from pyarabic import araby

__all__ = ["araby"]
