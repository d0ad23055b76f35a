"""Spreads problems over processes, and gives their results in order."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Generic, TypeVar

from dnnl.cli.benchdnn.result import Result

T = TypeVar("T")

_MAX_AHEAD = 10_000  # results that wait for a slow problem before them


def _serve(run: Callable[[T], Result], connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(run(connection.recv()))


class _Worker(Generic[T]):
    """A process with one problem at a time, so that its death has one culprit."""

    def __init__(self, run: Callable[[T], Result]) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive fork
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(run, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def give(self, problem: T) -> None:
        with contextlib.suppress(ConnectionError):  # `result` reports a death
            self.connection.send(problem)

    def result(self) -> Result:
        try:
            result: Result = self.connection.recv()
        except (EOFError, OSError):
            self._process.join()
            reason = f"its process died with exit code {self._process.exitcode}"
            return Result("FAILED", reason, spoils_process=True)
        return result

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def in_processes(
    run: Callable[[T], Result], problems: Iterable[T], jobs: int
) -> Iterator[tuple[T, Result]]:
    # With a BLAS thread for each core in each process, the reference takes ten times as long.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    waiting = enumerate(problems)
    idle: list[_Worker[T]] = []
    busy: dict[_Worker[T], tuple[int, T]] = {}
    finished: dict[int, tuple[T, Result]] = {}
    due = 0
    try:
        while True:
            while len(busy) < jobs and len(finished) < _MAX_AHEAD and (task := next(waiting, None)):
                worker = idle.pop() if idle else _Worker(run)
                busy[worker] = task
                worker.give(task[1])
            if not busy:
                return
            ready = wait([worker.connection for worker in busy])
            for worker in [worker for worker in busy if worker.connection in ready]:
                result = worker.result()
                number, problem = busy.pop(worker)
                finished[number] = problem, result
                if result.spoils_process:
                    worker.end()
                else:
                    idle.append(worker)
            while due in finished:
                yield finished.pop(due)
                due += 1
    finally:
        for worker in (*idle, *busy):
            worker.end()
