"""Worker processes, which keep each system's threads, memory and crashes from the others."""

import contextlib
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection, wait
from typing import Any


class WorkerError(Exception):
    """A request raised, crashed or took too long. Its worker has been ended."""


class Worker:
    """A process group that runs the methods of `make_host()` on request."""

    def __init__(self, make_host: Callable[[], Any], start_method: str, timeout: float) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(make_host, theirs, self.connection))
        self._process.start()
        theirs.close()
        self._timeout = timeout
        self.deadline = 0.0

    def send(self, method: str, *arguments: Any) -> None:
        self._signal(signal.SIGCONT)
        self.deadline = time.monotonic() + self._timeout
        with contextlib.suppress(OSError):  # receive() reports a dead worker
            self.connection.send((method, arguments))

    def receive(self) -> Any:
        try:
            if self.connection.poll(max(self.deadline - time.monotonic(), 0)):
                complaint, result = self.connection.recv()
            else:
                complaint = f"no answer in {self._timeout:g} s"
        except (EOFError, OSError):
            self._process.join(5)
            code = self._process.exitcode or 0
            complaint = f"crashed: {signal.strsignal(-code) if code < 0 else f'status {code}'}"
        if complaint:
            self.close()
            raise WorkerError(complaint)
        return result

    def ask(self, method: str, *arguments: Any) -> Any:
        self.send(method, *arguments)
        return self.receive()

    def pause(self) -> None:
        """Stops every thread until the next request, so that none spins on another's time."""
        self._signal(signal.SIGSTOP)
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def kill(self) -> None:
        if not self.connection.closed:
            self._signal(signal.SIGKILL)
            self._process.kill()  # it may not lead its group yet
            self.connection.close()

    def close(self) -> None:
        self.kill()
        self._process.join()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)


def finished(workers: Iterable[Worker]) -> list[Worker]:
    """Waits until some have answered or run out of time."""
    busy = list(workers)
    patience = min(worker.deadline for worker in busy) - time.monotonic()
    ready = wait([worker.connection for worker in busy], max(patience, 0))
    return [w for w in busy if w.connection in ready or w.deadline <= time.monotonic()]


def _serve(make_host: Callable[[], Any], connection: Connection, parents_end: Connection) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it now prints from the background
    parents_end.close()
    host = None
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            os._exit(0)
        try:
            host = host or make_host()
            connection.send(("", getattr(host, method)(*arguments)))
        except Exception as error:
            traceback.print_exc(limit=-4, chain=False)
            text = " ".join(f"{type(error).__name__}: {error}".split())
            connection.send((text[:300], None))
