"""Runs tiles on Dask workers, which read their own windows and send back only the instances."""

import logging
import os
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from orthoseg.errors import OrthosegError
from orthoseg.mosaic.reader import open_mosaic
from orthoseg.mosaic.tiles import Tile
from orthoseg.segment.loading import load_model
from orthoseg.segment.model import Model
from orthoseg.segment.protocol import Segmenter
from orthoseg.workflows.finding.resume import pack, unpack
from orthoseg.workflows.finding.run_plan import Plan
from orthoseg.workflows.finding.tile_work import Stopwatch, TileResult, TileWorker, view_for

_MAX_TILES_A_TASK = 16
_CONNECT_TIMEOUT_S = 15
_NO_WORKER_TIMEOUT_S = 300

# In a worker: its model, and a lock, since a plug-in need not be safe for threads.
_loaded: dict[tuple[str, str], Model] = {}
_turn = threading.Lock()


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to see the same pixels with the same model."""

    mosaic: Path
    bands: tuple[int, ...]
    crs: str | None
    resolution_m: float
    model: str | Path | Segmenter
    fingerprint: str
    device: str
    gpus: tuple[str, ...]
    """The GPUs to share out among local workers."""


def cluster_results(
    plan: Plan, tiles: Iterable[Tile], stopwatch: Stopwatch
) -> Generator[TileResult, None, None]:
    """A result for each tile, in order. Dask gives a lost worker's tiles to the others."""
    options, model = plan.options, plan.options.model
    if isinstance(model, str | Path) and Path(model).is_dir():
        model = Path(model).absolute()
    gpus = _local_gpus() if options.workers and "cuda" in plan.model.backend else ()
    mosaic = plan.mosaic
    job = _Job(
        mosaic.path.absolute(),
        mosaic.source.bands,
        options.crs,
        plan.view.resolution_m,
        model,
        plan.model.fingerprint,
        options.device,
        gpus,
    )
    remaining = iter(tiles)
    with _connect(options.workers, options.scheduler) as client:
        pending: deque[tuple[list[Tile], Any]] = deque()
        while True:
            # Asked anew each time, as workers come and go.
            depth = 3 * max(1, len(client.nthreads()))
            size = min(_MAX_TILES_A_TASK, max(1, len(plan.tile_indexes) // (4 * depth)))
            while len(pending) < depth and (task := list(islice(remaining, size))):
                pending.append((task, client.submit(_run_tiles, job, task, pure=False)))
            if not pending:
                return
            task, future = pending.popleft()
            packed, seconds = _outcome(client, future)
            for stage, spent in seconds.items():
                stopwatch.add(stage, spent)
            yield from map(unpack, task, packed)


@contextmanager
def _connect(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    try:
        import dask
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise OrthosegError(
            "--workers and --scheduler need Dask. Install it with: pip install distributed"
        ) from error
    with ExitStack() as stack:
        target: Any = scheduler
        if workers:
            threads = max(1, (os.cpu_count() or 1) // workers)
            stack.enter_context(
                dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": threads})
            )
            # On loopback only: whoever can reach a scheduler can run code on it.
            target = stack.enter_context(
                LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    memory_limit=0,
                    silence_logs=logging.ERROR,
                )
            )
        try:
            client = Client(target, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OrthosegError(
                f"No Dask scheduler answers at {scheduler} ({error}). Check the address that "
                "`dask scheduler` printed."
            ) from error
        yield stack.enter_context(client)


def _outcome(client: Any, future: Any) -> tuple[list[bytes], dict[str, float]]:
    from distributed import KilledWorker

    again = "then give the same command again: it goes on where it stopped."
    while True:
        try:
            return future.result(timeout=_NO_WORKER_TIMEOUT_S)
        except TimeoutError:
            if future.done():
                return future.result()
            if not client.nthreads():
                raise OrthosegError(f"The cluster has no workers. Start some, {again}") from None
        except (KilledWorker, CancelledError) as error:
            raise OrthosegError(
                f"The cluster gave up on some tiles ({type(error).__name__}). See its logs, {again}"
            ) from error


def _local_gpus() -> tuple[str, ...]:
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(visible.split(",") if visible else map(str, range(torch.cuda.device_count())))


def _run_tiles(job: _Job, tiles: list[Tile]) -> tuple[list[bytes], dict[str, float]]:
    """Runs in a worker."""
    with _turn, open_mosaic(job.mosaic, job.bands, job.crs) as mosaic:
        model = _worker_model(job)
        view = view_for(model, mosaic.view(job.resolution_m))
        worker = TileWorker(view, model)
        with mosaic.row_cache(view, max(tile.window.shape[0] for tile in tiles)):
            return [pack(result) for result in worker.results(tiles)], worker.stopwatch.seconds


def _worker_model(job: _Job) -> Model:
    from distributed import get_worker

    if not isinstance(job.model, str | Path):
        return load_model(job.model)
    key = job.fingerprint, job.device
    if key not in _loaded:
        if job.gpus:  # A local cluster names its workers 0, 1, 2 and so on.
            os.environ["CUDA_VISIBLE_DEVICES"] = job.gpus[int(get_worker().name) % len(job.gpus)]
        _loaded.clear()
        model = load_model(job.model, job.device)
        if model.fingerprint != job.fingerprint:
            raise OrthosegError(
                f"A worker has another version of the model {model.name}. Copy it again."
            )
        _loaded[key] = model
    return _loaded[key]
