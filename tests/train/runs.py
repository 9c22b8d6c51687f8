"""A tiny pretraining run, in this process or in a real one that can be signalled."""

import dataclasses
import functools
import multiprocessing
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from flaxtok import artifacts
from flaxtok.data.corpus.corpus import Corpus, CorpusConfig
from flaxtok.packing.pack import pack_corpus
from flaxtok.tokenizer.config import DEFAULT_NORMALIZE, TokenizerConfig
from flaxtok.tokenizer.tokenizer import Tokenizer
from flaxtok.tokenizer.training import train_tokenizer
from flaxtok.train.checkpoints import read_weights, saved_steps
from flaxtok.train.metrics import read_metrics
from tests.conftest import ROOT, Finished

SAMPLE = ROOT / "flaxtok" / "sample"
_PATIENCE_SECONDS = 600
_MODEL = {"layers": 1, "width": 32, "heads": 2}
_PRETRAIN = {
    "steps": 12,
    "batch_size": 8,
    "learning_rate": 0.003,
    "dropout": 0,
    "precision": "float32",
    "log_every": 1,
    "evaluate_every": 1000,
}
_SCRATCH = functools.cache(tempfile.TemporaryDirectory)
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.train.forked"])


def scratch(name):
    return Path(_SCRATCH().name, name)


@functools.cache
def packed(vocab_size=400, held_out=0.1):
    corpus = Corpus(CorpusConfig(files=str(SAMPLE / "corpus.txt"), held_out=held_out))
    tokenizer, out = (scratch(f"{name}-{vocab_size}-{held_out}") for name in ("tokenizer", "rows"))
    train_tokenizer(corpus, TokenizerConfig(vocab_size=vocab_size), DEFAULT_NORMALIZE, tokenizer)
    pack_corpus(corpus, Tokenizer.load(tokenizer), out, max_length=32)
    return out


def command(out, *more, store=None, model=_MODEL, hardware=(), **pretrain):
    """The arguments of `flaxtok pretrain`; other keywords are `pretrain` keys."""
    sections = {"model": model, "pretrain": _PRETRAIN | pretrain, "hardware": dict(hardware)}
    keys = [f"--set={name}.{k}={v}" for name, each in sections.items() for k, v in each.items()]
    return ["pretrain", store or packed(), "--out", out, "--json", *keys, *more]


def series(folder, name="loss"):
    records = [record for record in read_metrics(folder) if name in record]
    values = {record["step"]: record[name] for record in records}
    assert len(values) == len(records), "a step was logged twice"
    return values


def last_logged(folder):
    return max((record["step"] for record in read_metrics(folder)), default=0)


def assert_same_weights(folder, other):
    ours, theirs = read_weights(folder)[1], read_weights(other)[1]
    assert ours.keys() == theirs.keys()
    assert all(np.array_equal(ours[path], theirs[path]) for path in ours)


def copy_as_if_stopped(finished, out, step):
    """What a kill between the checkpoint of `step` and the next one leaves."""
    shutil.copytree(finished, out, dirs_exist_ok=True)
    artifacts.write_manifest(
        out, dataclasses.replace(artifacts.peek(out), finished=False, files=None)
    )
    for later in saved_steps(out):
        if later > step:
            shutil.rmtree(out / "checkpoints" / str(later))
    return out


def _enter(*arguments):
    from tests.train import forked

    forked.run(*arguments)


class Process:
    """A `flaxtok` command. Forking spares it the imports, and a cache most of the compiling."""

    def __init__(self, arguments, devices=1, cached=True):
        self._logs = Path(tempfile.mkdtemp(dir=_SCRATCH().name))
        for name in ("out", "err"):
            (self._logs / name).touch()
        given = list(map(str, arguments)), self._logs, devices, cached
        self._process = _FORKS.Process(target=_enter, args=given, daemon=True)
        self._process.start()

    @property
    def err(self):
        return (self._logs / "err").read_text()

    @property
    def is_running(self):
        return self._process.is_alive()

    def wait_for(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert self.is_running and time.monotonic() < deadline, self.err
            time.sleep(0.02)
        return self

    def send(self, signal):
        if self.is_running:
            os.kill(self._process.pid, signal)
        return self

    def finish(self):
        self._process.join(_PATIENCE_SECONDS)
        self._process.kill()
        return Finished(self._process.exitcode, (self._logs / "out").read_text(), self.err)
