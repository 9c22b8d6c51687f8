"""A process that runs a study's jobs in one slot, and the handle by which the run directs it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from multiprocessing.connection import Connection
from typing import NamedTuple

from flaxtok.console import warn
from flaxtok.errors import DiskFullError, FlaxtokError, PreemptedError, UserError
from flaxtok.packing.workers import child_environment
from flaxtok.study.executors import STOPS_THE_RUN, error_of, run_job
from flaxtok.study.jobs import Job
from flaxtok.study.plan import Plan
from flaxtok.study.slots import Slot

_PROGRAM = "flaxtok.cli.worker"


class _Failure(NamedTuple):
    """Sent in place of the error, since not every exception can be pickled."""

    kind: type[FlaxtokError]
    message: str = ""


class Worker:
    """It keeps its compiled steps and its loaded tokenizers from one job to the next."""

    def __init__(self, plan: Plan, slot: Slot):
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", _PROGRAM, *map(str, (theirs.fileno(), *slot.cores))],
                stdin=subprocess.PIPE,
                env=os.environ | child_environment() | slot.environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the run, which then stops its workers.
            )
        self.connection = Connection(ours.detach())
        self._plan: Plan | None = plan
        self._job: Job | None = None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self, job: Job, key: str) -> None:
        plan, self._plan, self._job = self._plan, None, job
        with contextlib.suppress(ConnectionError):  # `outcome` tells how the process ended.
            if plan:
                self.connection.send((plan.study, plan.folder, plan.tasks, plan.input_files))
            self.connection.send((job, key))

    def outcome(self) -> Exception | None:
        """The job's error, if it has one. A signal or a full disk is raised, to stop the run."""
        failure = self._answer()
        if failure is None:
            return None
        if failure.kind is DiskFullError:
            raise DiskFullError
        if failure.kind is PreemptedError:
            raise PreemptedError(failure.message)
        return failure.kind(failure.message)

    def stop(self) -> None:
        """A training saves first."""
        assert self._process.stdin
        self._process.stdin.close()

    def wait(self) -> None:
        """Call it after `stop`. It warns if the job could not save."""
        job = self._job
        if job and (failure := self._answer()) and failure.kind is not PreemptedError:
            warn(f"{job.name} failed as the run stopped, and may not have saved: {failure.message}")
        self.connection.close()
        self._process.wait()

    def _answer(self) -> _Failure | None:
        self._job = None
        try:
            failure: _Failure | None = self.connection.recv()
        except (EOFError, ConnectionError):
            return self._ending()
        return failure

    def _ending(self) -> _Failure:
        status = self._process.wait()
        if status == -signal.SIGTERM:
            return _Failure(PreemptedError, "Stopped by SIGTERM. The same command resumes.")
        cause = f"ended with status {status}"
        if status == -signal.SIGKILL:
            cause = "was killed, as happens when memory runs out. Try fewer --jobs"
        return _Failure(FlaxtokError, f"its process {cause}.")


def serve(descriptor: int) -> None:
    """The worker's side. It ends with the run, even if that was killed."""
    threading.Thread(target=_stop_with_the_run, daemon=True).start()
    with Connection(descriptor) as connection, contextlib.suppress(EOFError, ConnectionError):
        plan = Plan(*connection.recv())
        while True:
            connection.send(_failure_of(plan, *connection.recv()))


def _stop_with_the_run() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _failure_of(plan: Plan, job: Job, key: str) -> _Failure | None:
    def work() -> None:
        output = plan.resolve(job)
        if output is None or output.recipe.key != key:
            raise UserError("An input changed after the run had started. Run it again.")
        run_job(plan, job)

    error = error_of(work)
    if error is None:
        return None
    kinds = (kind for kind in (*STOPS_THE_RUN, UserError) if isinstance(error, kind))
    return _Failure(next(kinds, FlaxtokError), str(error))
