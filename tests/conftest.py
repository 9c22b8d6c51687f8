"""What every test shares: a CPU-only, closed environment, and the optional resources."""

import dataclasses
import functools
import gc
import importlib.metadata
import json
import os
import tempfile
from pathlib import Path

import pytest

# Before any library is imported, and inherited by every subprocess.
os.environ |= {
    "JAX_PLATFORMS": "cpu",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    "NO_GCE_CHECK": "true",
    # Recording each operation's Python stack slows the lowering of every program.
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
    # Each core has a test already, and OpenMP's threads spin while they wait for one another.
    "OMP_NUM_THREADS": "1",
}
os.environ.pop("FLAXTOK_DATA", None)

# Tiny models spend their time compiling, and these flags make that up to six times as quick.
# To test the machine code that users get, set XLA_FLAGS to nothing.
_QUICK_COMPILING = "--xla_backend_optimization_level=0"
if importlib.metadata.version("jaxlib").startswith("0.10."):
    _QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false"  # JAX 0.12 refuses this flag.
os.environ.setdefault("XLA_FLAGS", _QUICK_COMPILING)

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def pytest_configure(config):
    """Many tests and their subprocesses need the same programs, so each is compiled once a run."""
    gc.set_threshold(50_000)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="flaxtok-compiled-")
        config.add_cleanup(cache.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "torch" in item.fixturenames:
            item.add_marker("torch")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Where every resource is meant to be present, a skipped test is a failed one."""
    report = yield
    may_skip = any(map(item.get_closest_marker, ("privileged", "history", "latex", "h100")))
    if report.skipped and os.environ.get("FLAXTOK_FORBID_SKIPS") and not may_skip:
        report.outcome = "failed"
        report.longrepr = f"Skipped, although FLAXTOK_FORBID_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def cases():
    return ROOT / "tests" / "cases"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real datasets in ../shared")
    return SHARED


@pytest.fixture
def real_data(shared, monkeypatch):
    """The folder of real datasets, with $FLAXTOK_DATA pointing at it."""
    monkeypatch.setenv("FLAXTOK_DATA", str(shared / "data"))
    return shared / "data"


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture(scope="session")
def hub_model():
    """Returns a hub model's name, after checking that it can be downloaded."""
    import huggingface_hub

    def reachable(name):
        try:
            huggingface_hub.hf_hub_download(name, "config.json")
        except OSError as error:
            pytest.skip(f"needs a network to download {name}: {type(error).__name__}")
        return name

    return reachable


@dataclasses.dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd):
    """Runs a `flaxtok` command in this process."""
    from flaxtok.cli.main import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def interpreted_triton(monkeypatch):
    """Has JAX run the Triton kernels' own code on the CPU."""
    from jax.experimental import pallas

    monkeypatch.setattr(
        pallas, "pallas_call", functools.partial(pallas.pallas_call, interpret=True)
    )
