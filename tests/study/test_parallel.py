"""The scheduler and its slots, with stand-ins for the devices and the work."""

import multiprocessing
import os
import random
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from flaxtok.errors import DiskFullError, FlaxtokError, PreemptedError, UserError
from flaxtok.study import parallel
from flaxtok.study.jobs import Job, job_graph
from flaxtok.study.plan import Plan
from flaxtok.study.slots import Host, Slot, divide, usual_jobs
from flaxtok.study.spec.study import load_study
from flaxtok.study.workers import Worker, _Failure
from tests.study.conftest import write_study

GPUS = Host("gpu", list("01234567"), [])


class Simulation:
    """Stands in for the plan and the workers. Each wait ends one running job, drawn at random."""

    def __init__(self, graph, slots, failing=()):
        self.graph, self.slots, self.failing = graph, slots, failing
        self.finished, self.started, self.running = set(), [], {}
        self.draw = random.Random(0)

    def output(self, job):
        # `twin` shares every artifact with `a`.
        return SimpleNamespace(folder=Path(job.name.replace("twin", "a")), recipe=self)

    key = ""

    def resolve(self, job):
        return self.output(job) if all(map(self.finished_folder, self.graph.needs[job])) else None

    def finished_folder(self, job):
        return self.output(job).folder in self.finished

    def worker(self, _plan, slot):
        def start(job, _key):
            assert self.resolve(job) and job.runs_a_model == slot.takes_models
            self.started.append(self.output(job).folder)
            self.running[id(worker)] = job

        def outcome():
            job = self.running.pop(id(worker))
            if job in self.failing:
                return FlaxtokError("out of memory")
            return self.finished.add(self.output(job).folder)

        worker = SimpleNamespace(start=start, outcome=outcome, is_alive=True, stop=int, wait=int)
        worker.connection = id(worker)
        return worker

    def wait(self, connections):
        ready = [j for j in self.graph if self.resolve(j) and j.runs_a_model]
        if any(self.output(job).folder not in self.started for job in ready):
            assert sum(job.runs_a_model for job in self.running.values()) == len(GPUS.devices)
        return [self.draw.choice(connections)]


@pytest.mark.parametrize("failing", [[], [Job("b", "pretrain", 1)]])
def test_no_device_idles_while_a_job_is_ready(tmp_path, monkeypatch, failing):
    arms = {name: {} for name in ("a", "twin", "b", "c", "d")}
    graph = job_graph(
        load_study(write_study(tmp_path, tokenizers=arms, pretrain={"seeds": [0, 1, 2]}))
    )
    simulation = Simulation(graph, divide(GPUS, 8, 1), failing)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parallel, "Worker", simulation.worker)
    monkeypatch.setattr(parallel, "wait", simulation.wait)
    monkeypatch.setattr("flaxtok.artifacts.record_failure", lambda *_: None)
    failures = parallel.run_side_by_side(simulation, graph, {}, simulation.slots)
    assert len(simulation.started) == len(set(simulation.started))
    assert list(failures) == [Path(job.name) for job in failing]
    held_back = [job for job in graph if set(failing) & {job, *graph.upstream(job)}]
    assert [job for job in graph if not simulation.finished_folder(job)] == held_back


@pytest.mark.parametrize(
    ("jobs", "visible", "memory"),
    [(2, ["0,1,2,3", "4,5,6,7"], None), (16, sorted("01234567" * 2), "0.425")],
)
def test_gpus_are_shared_out_and_text_stays_off_them(jobs, visible, memory):
    slots = divide(GPUS, jobs, 1)
    on_gpus = [slot.environment for slot in slots if slot.takes_models]
    assert [one["CUDA_VISIBLE_DEVICES"] for one in on_gpus] == visible
    assert {one.get("XLA_PYTHON_CLIENT_MEM_FRACTION") for one in on_gpus} == {memory}
    assert {slot.environment["JAX_PLATFORMS"] for slot in slots if slot.takes_text} == {"cpu"}


def test_cores_are_shared_out():
    host = Host("cpu", ["0"], [2, 3, 4, 5, 6])
    assert [slot.cores for slot in divide(host, 2, 1)] == [[2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("host", "jobs", "fsdp", "message"),
    [
        (GPUS, 3, 1, "evenly"),
        (GPUS, 4, 4, "fsdp is 4"),
        (GPUS._replace(platform="tpu"), 2, 1, "TPU"),
    ],
)
def test_a_division_that_cannot_work_is_refused(host, jobs, fsdp, message):
    with pytest.raises(UserError, match=message):
        divide(host, jobs, fsdp)


@pytest.mark.parametrize(
    ("trainings", "fsdp", "jobs"), [(12, 1, 8), (5, 1, 8), (1, 1, 1), (12, 2, 1)]
)
def test_by_default_small_models_take_one_gpu_each(trainings, fsdp, jobs):
    assert usual_jobs(GPUS, fsdp, trainings) == jobs


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_worker_fails_its_job_and_a_terminated_one_stops_the_run(tmp_path, number):
    worker = Worker(Plan(load_study(write_study(tmp_path)), tmp_path / "run", {}), Slot({}))
    os.kill(worker._process.pid, number)
    worker.start(Job("wp", "tokenizer"), "")
    if number == signal.SIGKILL:
        assert "memory runs out" in str(worker.outcome())
    else:
        with pytest.raises(PreemptedError):
            worker.outcome()
    worker.stop()
    worker.wait()
    assert not worker.is_alive


@pytest.mark.parametrize(("kind", "is_told"), [(DiskFullError, True), (PreemptedError, False)])
def test_a_last_save_that_fails_is_reported(tmp_path, capfd, kind, is_told):
    worker = Worker(Plan(load_study(write_study(tmp_path)), tmp_path / "run", {}), Slot({}))
    os.kill(worker._process.pid, signal.SIGKILL)  # The test answers in its place.
    worker.connection, its_end = multiprocessing.Pipe()
    worker.start(Job("wp", "pretrain"), "")
    worker.stop()
    its_end.send(_Failure(kind, "the cause"))
    worker.wait()
    said = " ".join(capfd.readouterr().err.split())
    assert ("seed 0 failed as the run stopped" in said) == ("the cause" in said) == is_told
