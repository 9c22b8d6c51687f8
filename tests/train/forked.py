"""Imported once by the process from which test runs are forked, and never by pytest's own."""

import atexit
import importlib.util
import os

# Most users have no PyTorch, and it is slow to import.
find_spec = importlib.util.find_spec
importlib.util.find_spec = lambda name, *rest: None if name == "torch" else find_spec(name, *rest)

import jax

from flaxtok.cli.main import main

# The commands import these only when they run, and so each would do it again.
for module in (
    "flaxtok.finetuning.run",
    "flaxtok.pretraining.run",
    "flaxtok.report.write",
    "matplotlib.backends.backend_pdf",
    "sklearn.linear_model",
    "tensorboardX",
    "transformers.models.auto.tokenization_auto",
):
    importlib.import_module(module)


def run(arguments, logs, devices, cached):
    for descriptor, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(logs / name, os.O_WRONLY), descriptor)
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_enable_compilation_cache", cached)
    try:
        main(arguments)
    finally:
        atexit._run_exitfuncs()
