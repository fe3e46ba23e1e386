"""Worker pools: this process, local processes, or a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_worker_shutdown_requested = threading.Event()


@dataclass(frozen=True)
class PoolConfig:
    """The limits and timeouts of worker pools.

    Attributes:
        max_consecutive_crashes: the number of worker crashes without a result that raises an error.
        shutdown_timeout_s: the time allowed for an interrupted worker process to exit normally.
        max_connect_timeout_s: the upper bound on the timeout for connecting to a Dask scheduler.
        worker_check_period_s: the period of the check that a cluster still has workers.
    """

    max_consecutive_crashes: int = 5
    shutdown_timeout_s: float = 2.0
    max_connect_timeout_s: float = 10.0
    worker_check_period_s: float = 1.0


DEFAULT_POOL_CONFIG = PoolConfig()


class WorkerPool:
    """A context manager that maps a function over items. The base class has no workers."""

    @property
    def worker_count(self) -> int:
        return 1

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Return the results in order. `function` must be picklable, and safe to call again."""
        return map(function, items)

    def close(self) -> None:
        """Stop the workers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


class ProcessPool(WorkerPool):
    """Local processes. If one is killed, the pool restarts and resubmits the unfinished items."""

    def __init__(self, worker_count: int, config: PoolConfig = DEFAULT_POOL_CONFIG) -> None:
        self._worker_count = worker_count
        self._config = config
        self._unfinished_count = 0
        self._executor = self._start_executor()

    @property
    def worker_count(self) -> int:
        return self._worker_count

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        all_items = list(items)
        finished_count = 0
        crash_count = 0
        self._unfinished_count += len(all_items)
        while finished_count < len(all_items):
            try:
                for result in self._submit_items(function, all_items[finished_count:]):
                    finished_count += 1
                    crash_count = 0
                    self._unfinished_count -= 1
                    yield result
            except BrokenProcessPool:
                crash_count += 1
                if crash_count == self._config.max_consecutive_crashes:
                    raise BpeError(
                        f"worker processes crashed {crash_count} times in a row: is memory "
                        "exhausted, or does your script lack `if __name__ == '__main__':`?"
                    ) from None
                self.close()
                self._executor = self._start_executor()

    def close(self) -> None:
        """Interrupt any work, and let the workers exit normally so they flush the user's files."""
        if self._unfinished_count:
            self._shutdown_writer.close()
        self._executor.shutdown(cancel_futures=True)
        self._shutdown_writer.close()

    def _submit_items[Item, Result](
        self, function: Callable[[Item], Result], items: list[Item]
    ) -> Iterator[Result]:
        # A worker inherits this signal mask, so Ctrl-C cannot interrupt its start-up.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._executor.map(partial(_call_interruptibly, function), items)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)

    def _start_executor(self) -> Executor:
        context = multiprocessing.get_context("spawn")  # a fork is unsafe with the threads of DDS
        shutdown_reader, self._shutdown_writer = context.Pipe(duplex=False)
        return ProcessPoolExecutor(
            max_workers=self._worker_count,
            mp_context=context,
            initializer=_initialize_worker,
            initargs=(shutdown_reader, self._config.shutdown_timeout_s),
        )


class ClusterPool(WorkerPool):
    """A Dask cluster, whose scheduler reassigns the tasks of a worker that is lost."""

    def __init__(
        self, address: str, timeout: float, config: PoolConfig = DEFAULT_POOL_CONFIG
    ) -> None:
        """Connect to the scheduler at `address`, and wait up to `timeout` seconds for a worker."""
        try:
            from distributed import Client
        except ImportError:
            raise BpeError("the setting cluster needs Dask: pip install distributed") from None
        connect_timeout = min(timeout, config.max_connect_timeout_s)
        try:
            self._client = Client(address, timeout=connect_timeout, set_as_default=False)
        except (OSError, ValueError):
            raise BpeError(f"no Dask scheduler responds at {address}") from None
        self._address = address
        self._timeout = timeout
        self._config = config
        self._wait_for_workers()

    @property
    def worker_count(self) -> int:
        return self._thread_count

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        from distributed import KilledWorker

        try:
            for future in self._client.map(function, list(items), pure=False):
                yield self._wait_for_result(future)
        except (CancelledError, KilledWorker) as error:
            raise BpeError(f"the cluster at {self._address} lost a task: {error}") from None

    def close(self) -> None:
        self._client.close()

    def _wait_for_result(self, future: Any) -> Any:
        from distributed import TimeoutError

        while True:
            try:
                return future.result(timeout=self._config.worker_check_period_s)
            except TimeoutError:
                self._wait_for_workers()

    def _wait_for_workers(self) -> None:
        from distributed import TimeoutError

        try:
            self._client.wait_for_workers(1, timeout=self._timeout)
            self._thread_count = max(1, sum(self._client.nthreads().values()))
        except (OSError, TimeoutError):
            self.close()
            raise BpeError(f"the cluster at {self._address} has no workers") from None


def create_pool(settings: Settings) -> WorkerPool:
    """Return the pool that the settings `workers` and `cluster` select."""
    if settings.cluster:
        return ClusterPool(settings.cluster, timeout=settings.patience)
    if settings.workers > 1:
        return ProcessPool(settings.workers)
    return WorkerPool()


def _call_interruptibly[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    """Call `function` in a worker, with SIGUSR1 raising `KeyboardInterrupt` during the call."""
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        if _worker_shutdown_requested.is_set():
            raise KeyboardInterrupt
        return function(item)
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)


def _initialize_worker(shutdown_reader: "Connection", shutdown_timeout: float) -> None:
    """Ignore Ctrl-C, and exit when the parent closes its end of the pipe or is terminated."""
    main_thread_id = threading.get_ident()

    def wait_for_shutdown() -> None:
        shutdown_reader.poll(None)
        _worker_shutdown_requested.set()
        signal.pthread_kill(main_thread_id, signal.SIGUSR1)
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join(shutdown_timeout)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    threading.Thread(target=wait_for_shutdown, daemon=True).start()
