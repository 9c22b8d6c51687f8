"""Runs a study's jobs side by side: each starts once its inputs are there and a slot is free."""

import collections
import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path

from flaxtok.console import say, warn
from flaxtok.errors import PreemptedError, UserError
from flaxtok.study.executors import (
    EarlierFolders,
    Failures,
    announce,
    announce_cached,
    explain_redoing,
    note_failure,
    require_a_tokenizer,
)
from flaxtok.study.jobs import STAGES, Job, JobGraph
from flaxtok.study.plan import Plan
from flaxtok.study.slots import Slot, divide, this_host, usual_jobs
from flaxtok.study.spec.arms import has_large_model
from flaxtok.study.workers import Worker


def slots_for(plan: Plan, unfinished: Sequence[Job], jobs: int | None) -> list[Slot]:
    """Where the jobs run side by side. Empty if they are to run one by one, in this process."""
    hardware = plan.study.config.hardware
    if jobs is not None and jobs < 1:
        raise UserError(f"jobs is {jobs}. Give 1 or more.")
    if jobs == 1 or not unfinished:
        return []
    if hardware.spans_hosts:
        if jobs:
            raise UserError("Several hosts train one model together, so --jobs does not apply.")
        return []
    trainings = [job for job in unfinished if job.kind in ("pretrain", "finetune")]
    if jobs is None and not trainings:
        return []
    host = this_host()
    if jobs is None:
        if host.platform != "gpu":
            return []
        arms = {job.arm for job in unfinished if job.runs_a_model}
        is_small = not any(has_large_model(plan.arms[arm]) for arm in arms)
        jobs = usual_jobs(host, hardware.fsdp, len(trainings) if is_small else 0)
    return divide(host, jobs, hardware.fsdp) if jobs > 1 else []


class Backlog:
    """The jobs that can start, as others finish. Jobs that share a folder take turns."""

    def __init__(self, plan: Plan, graph: JobGraph, earlier: EarlierFolders):
        self._plan, self._earlier = plan, earlier
        self._order = {job: place for place, job in enumerate(graph)}
        self._lacking = {job: len(graph.needs[job]) for job in graph}
        self._dependants: dict[Job, list[Job]] = collections.defaultdict(list)
        for job in graph:
            for needed in graph.needs[job]:
                self._dependants[needed].append(job)
        self._ready: list[Job] = []
        self._sharers: dict[Path, list[Job]] = {}
        self._made: set[Path] = set()
        self.cached: dict[Path, Job] = {}
        self.failures: Failures = {}
        self.done = 0
        self._admit(job for job in graph if not graph.needs[job])

    def take(self, slot: Slot) -> Job | None:
        """The earliest in the graph's order, which puts long pretrainings before short jobs."""
        for job in self._ready:
            if slot.takes_models if job.runs_a_model else slot.takes_text:
                self._ready.remove(job)
                return job
        return None

    def finish(self, job: Job, error: Exception | None) -> None:
        output = self._plan.output(job)
        sharers = self._sharers.pop(output.folder)
        if error is None and not self._plan.finished_folder(job):
            error = UserError(f"{output.folder} was changed as soon as it was made. Run it again.")
        if error:
            warn(note_failure(job, output, error, self.failures))
        else:
            self._made.add(output.folder)
            announce(job, output, f"[{self.done + 1}/{len(self._order)}] ")
            self._admit([job, *sharers])

    def _admit(self, jobs: Iterable[Job]) -> None:
        waiting, new = collections.deque(jobs), []
        while waiting:
            job = waiting.popleft()
            output = self._plan.resolve(job)
            if output is None or output.folder in self.failures:
                continue
            if self._plan.finished_folder(job):
                self.done += 1
                if output.folder not in self._made:
                    self.cached[output.folder] = job
                for dependant in self._dependants[job]:
                    self._lacking[dependant] -= 1
                    if not self._lacking[dependant]:
                        waiting.append(dependant)
            elif output.folder in self._sharers:
                self._sharers[output.folder].append(job)
            else:
                self._sharers[output.folder] = []
                new.append(job)
        explain_redoing(self._plan, new, self._earlier)
        self._ready = sorted([*self._ready, *new], key=self._order.__getitem__)


def run_side_by_side(
    plan: Plan, graph: JobGraph, earlier: EarlierFolders, slots: Sequence[Slot]
) -> Failures:
    """A failure, even of a whole process, holds back only the jobs that need it."""
    backlog, running = Backlog(plan, graph, earlier), dict[int, Job]()
    say(f"Running up to {len(slots)} jobs side by side.")
    with _workers() as workers:
        while True:
            for place, slot in enumerate(slots):
                if place not in running and (job := backlog.take(slot)):
                    if place in workers and not workers[place].is_alive:
                        workers[place].stop()
                        workers.pop(place).wait()
                    if place not in workers:
                        workers[place] = Worker(plan, slot)
                    workers[place].start(job, plan.output(job).recipe.key)
                    running[place] = job
            if not running:
                break
            answered = wait([workers[place].connection for place in running])
            for place in [place for place in running if workers[place].connection in answered]:
                backlog.finish(running.pop(place), workers[place].outcome())
    require_a_tokenizer(plan, graph, backlog.failures)
    for stage in STAGES:
        announce_cached(stage, sum(job.stage == stage for job in backlog.cached.values()))
    return backlog.failures


@contextlib.contextmanager
def _workers() -> Iterator[dict[int, Worker]]:
    """Yields the workers by their slots' numbers. However the run ends, they save and stop."""

    def preempt(_number: int, _frame: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A second one must not cut the saves short.
        raise PreemptedError("Stopped by SIGTERM. The same command resumes.")

    workers: dict[int, Worker] = {}
    with contextlib.ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, preempt)
            restoring.callback(signal.signal, signal.SIGTERM, previous)
        try:
            yield workers
        except (KeyboardInterrupt, PreemptedError):
            say("Stopping once the trainings have saved. The same command resumes.")
            raise
        finally:
            for worker in workers.values():
                worker.stop()
            for worker in workers.values():
                worker.wait()
