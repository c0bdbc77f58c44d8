"""Worker processes. Requests go round them in turn and are answered in turn, so batches keep their order."""

from __future__ import annotations

import collections
import enum
import itertools
import os
import pickle
import queue
import random
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jitgraph._core.random import seed
from jitgraph.codegen.system.process import START_METHOD
from jitgraph.io._batches import Reader

if TYPE_CHECKING:
    from multiprocessing.connection import Connection
    from multiprocessing.process import BaseProcess


class _Request(enum.Enum):
    READ = enum.auto()  # the batch at the indices that come with it
    NEXT = enum.auto()  # the next batch of the worker's stream
    RESTART = enum.auto()  # of that stream; it has no answer


class _Answer(enum.Enum):
    BATCH = enum.auto()
    END = enum.auto()  # of the stream
    ERROR = enum.auto()


class WorkerInfo(NamedTuple):
    id: int
    num_workers: int
    dataset: Any
    seed: int


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a `DataLoader` worker, its `id`, `num_workers`, `dataset` and `seed`; elsewhere None."""
    return _this_worker


def _portable(error: Exception, worker: int) -> Exception:
    """`error` with the worker's traceback as a note, or a RuntimeError if it cannot be sent."""
    note = f"In DataLoader worker {worker}:\n{''.join(traceback.format_tb(error.__traceback__)).rstrip()}"
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(note)
    return error


def _send_all(connection: Connection, answers: queue.SimpleQueue[bytes]) -> None:
    try:
        while True:
            connection.send_bytes(answers.get())
    except OSError:  # the loader is gone
        os._exit(0)


def _serve(
    connection: Connection,
    other_end: Connection,
    reader: Reader,
    info: WorkerInfo,
    initialize: Callable[[int], Any] | None,
) -> None:
    global _this_worker
    _this_worker = info
    other_end.close()  # so that the loader's death ends the connection
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the loader's to handle
    for restart in (random.seed, np.random.seed, seed):
        restart(info.seed)
    # A thread does the sending, so that the next batch is made while this one waits to be taken.
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(connection, answers), daemon=True).start()
    stream = reader.stream()
    while True:
        try:
            request, indices = connection.recv()
        except (EOFError, OSError):
            return
        if request == _Request.RESTART:
            stream = reader.stream()
            continue
        try:
            if initialize is not None:
                initialize(info.id)
                initialize = None
            batches = [reader.read(indices)] if request == _Request.READ else list(itertools.islice(stream, 1))
            reply = (_Answer.BATCH, batches[0]) if batches else (_Answer.END, None)
            answer = pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            answer = pickle.dumps((_Answer.ERROR, _portable(error, info.id)))
        sys.stdout.flush()  # a worker is ended by a signal
        answers.put(answer)


def _stop(owner: int, processes: list[BaseProcess], connections: list[Connection]) -> None:
    if os.getpid() == owner:  # later workers inherit this finalizer
        for process in processes:
            process.kill()
        for process, connection in zip(processes, connections):
            process.join()
            connection.close()


class Workers:
    """`count` processes with a copy of `reader` each. They end with `close`, or when this object is dropped."""

    def __init__(self, reader: Reader, count: int, initialize: Callable[[int], Any] | None) -> None:
        import multiprocessing  # slow to import

        # As in Paddle, fork where it is safe: the dataset then need not be picklable, nor the script guarded.
        context: Any = multiprocessing.get_context(START_METHOD)
        self._processes: list[BaseProcess] = []
        self._connections: list[Connection] = []
        self.close = weakref.finalize(self, _stop, os.getpid(), self._processes, self._connections)
        first_seed = int(np.random.randint(0, 2**63 - 1, dtype=np.int64))
        for index in range(count):
            ours, theirs = context.Pipe()
            info = WorkerInfo(index, count, reader.dataset, (first_seed + index) % 2**32)
            process = context.Process(target=_serve, args=(theirs, ours, reader, info, initialize), daemon=True)
            process.start()
            theirs.close()
            self._processes.append(process)
            self._connections.append(ours)

    def batches(self, indices: Iterator[Any] | None, ahead: int, timeout: float) -> Iterator[Any]:
        """The batch for each of `indices`, or with None those that the workers' streams give."""
        waiting: collections.deque[int] = collections.deque()

        def ask(worker: int) -> None:
            for item in [None] if indices is None else itertools.islice(indices, 1):
                self._send(worker, _Request.NEXT if indices is None else _Request.READ, item)
                waiting.append(worker)

        workers = range(len(self._processes))
        for worker in workers:
            self._send(worker, _Request.RESTART, None)
        for worker in [*workers] * ahead:
            ask(worker)
        while waiting:
            worker = waiting.popleft()
            kind, content = self._receive(worker, timeout)
            if kind == _Answer.ERROR:
                raise content
            if kind == _Answer.BATCH:
                ask(worker)
                yield content

    def _send(self, worker: int, request: _Request, indices: Any) -> None:
        try:
            self._connections[worker].send((request, indices))
        except OSError:
            raise self._death(worker) from None

    def _receive(self, worker: int, timeout: float) -> Any:
        from multiprocessing.connection import wait

        # On Windows, a worker that dies while it starts leaves its end of the connection open.
        connection = self._connections[worker]
        if not (ready := wait([connection, self._processes[worker].sentinel], timeout or None)):
            raise TimeoutError(f"DataLoader worker {worker} gave no batch within the timeout of {timeout} s")
        if connection not in ready:
            raise self._death(worker)
        try:
            return connection.recv()
        except (EOFError, OSError):
            raise self._death(worker) from None

    def _death(self, worker: int) -> Exception:
        self._processes[worker].join(1)
        status = self._processes[worker].exitcode
        return RuntimeError(f"DataLoader worker {worker} ended with status {status}; num_workers=0 may show why")
