"""Many cached calls at once, on this machine's cores or on a Dask cluster."""

import asyncio
import gc
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import joblib
from filelock import Timeout
from threadpoolctl import threadpool_limits

from nids_lib.cache import Entry, cache_folder
from nids_lib.errors import InputError
from nids_lib.fingerprint import SOURCES, fingerprint

T = TypeVar("T")
Calls = dict[int, tuple[Any, ...]]  # Arguments, by their position in the caller's list.

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 60
# In processes of our own. At Python's 700, a fifth of an import goes to collecting garbage.
OBJECTS_PER_COLLECTION = 50_000
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_one_group_at_a_time = threading.Lock()


def run_all(
    function: Callable[..., T],
    calls: Iterable[Sequence[Any]],
    *,
    group: Callable[..., Hashable] | None = None,
    scheduler: str | None = None,
) -> list[T]:
    """`[function(*args) for args in calls]` for a `@cached` function, computed in parallel.

    Calls with the same `group(*args)` run in order in one process, so `@shared` values serve
    them all. `scheduler` is the address of a Dask scheduler; without one, local cores work.
    """
    compute = function.__wrapped__  # type: ignore[attr-defined]
    arguments: Calls = dict(enumerate(map(tuple, calls)))
    folder = cache_folder()
    entries = {i: Entry(folder, compute, *args) for i, args in arguments.items()} if folder else {}

    def missing() -> list[Calls]:
        groups: dict[Hashable, Calls] = {}
        for i, args in arguments.items():
            if not (entries and entries[i].exists()):
                groups.setdefault(group(*args) if group else i, {})[i] = args
        return sorted(groups.values(), key=len, reverse=True)  # Short ones fill the gaps.

    values: dict[int, T] = {}
    groups = missing()
    if groups and scheduler:
        for i, value in _on_cluster(function, groups, scheduler):
            if entries:
                entries[i].store(value)
            else:
                values[i] = value
    elif groups:
        # First leave alone whatever another notebook is computing, then come back for it.
        values = _on_cores(function, groups, entries, wait=False)
        if entries and (groups := missing()):
            _on_cores(function, groups, entries, wait=True)
    if not entries:
        return [values[i] for i in arguments]
    return [entries[i].get(partial(compute, *args)) for i, args in arguments.items()]


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _run_group(
    function: Any, calls: Calls, entries: dict[int, Entry], wait: bool, cache: str
) -> dict[int, Any]:
    """Store each result as soon as it is known, or return them where there are no entries."""
    # One thread, so that sums round alike on any number of cores. The variables reach the
    # libraries that a call has yet to import; a reused worker may hold an old NIDS_CACHE.
    variables = dict.fromkeys(_THREAD_VARIABLES, "1") | {"NIDS_CACHE": cache}
    with _environment(variables), threadpool_limits(1):
        if not entries:
            return {i: function.__wrapped__(*args) for i, args in calls.items()}
        for i, args in calls.items():
            lock = entries[i].lock()
            try:
                held = lock.acquire(blocking=wait)
            except Timeout:
                break
            with held:
                entries[i].fill(partial(function.__wrapped__, *args))
    return {}


def _on_cores(
    function: Any, groups: list[Calls], entries: dict[int, Entry], wait: bool
) -> dict[int, Any]:
    # joblib maps large arrays into the workers; "c" keeps them writable, each worker for itself.
    workers = joblib.cpu_count() if len(groups) > 1 else 1
    cache = str(cache_folder() or "off")
    options = {"initializer": gc.set_threshold, "initargs": (OBJECTS_PER_COLLECTION,)}
    parts = joblib.Parallel(workers, backend="loky", batch_size=1, mmap_mode="c", **options)(
        joblib.delayed(_run_group)(
            function, calls, {i: entries[i] for i in calls} if entries else {}, wait, cache
        )
        for calls in groups
    )
    return {i: value for part in parts for i, value in part.items()}


def _library_digest() -> str:
    return fingerprint({name: code for name, code in SOURCES.items() if ".present" not in name})


def _run_remote_group(index: int, job: tuple[Any, list[Calls], str, bool]) -> dict[int, Any]:
    function, groups, library, cache_is_off = job
    if library != _library_digest():
        raise InputError(
            "A Dask worker runs another version of nids_lib than this process. "
            "Install the same one on the cluster and restart its workers."
        )
    with _one_group_at_a_time:  # Seeds and thread limits belong to the whole process.
        cache = "off" if cache_is_off else os.environ.get("NIDS_CACHE", "")
        return _run_group(function, groups[index], {}, True, cache)


async def _greet(address: str) -> None:
    """Dask's own timeout spares the handshake: a port that stays silent would hang a Client."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as remote:
        identity = await asyncio.wait_for(remote.identity(), CONNECT_SECONDS)
    if identity["type"] != "Scheduler":
        raise ValueError(f"That is the address of a {identity['type']}.")


def _on_cluster(function: Any, groups: list[Calls], address: str) -> Iterator[tuple[int, Any]]:
    """Results as their groups finish. The caller stores them: workers may not see its disk."""
    try:
        import dask
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError(
            "The scheduler setting needs Dask: pip install 'nids-audit[dask]'."
        ) from error
    try:
        with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop already.
            thread.submit(asyncio.run, _greet(address)).result()
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, MemoryError) as error:  # Dask reads a web page as a huge size.
        reason = str(error) or f"Gave up after {CONNECT_SECONDS} s."
        raise InputError(f"No Dask scheduler answers at {address!r}. {reason}") from error
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        # Sent once, as a task: unlike scattered data, it outlives the worker that holds it.
        pickled = cloudpickle.dumps((function, groups, _library_digest(), cache_folder() is None))
        job = client.submit(cloudpickle.loads, pickled, pure=False)
        finished = as_completed(
            client.map(_run_remote_group, range(len(groups)), job=job, pure=False),
            loop=client.loop,
        )
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The Dask scheduler at {address!r} has no workers.") from error
        for future in finished:
            yield from future.result().items()
