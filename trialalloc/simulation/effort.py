"""Sharing a simulation's runs out in chunks, among threads or any other executor."""

import functools
import json
import os
import secrets
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.index.waiting import Progress, unreported
from trialalloc.policy import Floats
from trialalloc.protocol import Protocol
from trialalloc.simulation.measures import measures
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.worlds import World
from trialalloc.statistics.moments import Estimate, Moments

MAX_RUNS = 100_000_000
MAX_KEPT_RUNS = 2_000_000
CHUNK_PARTICIPANTS = 500_000
IN_HAND = 8  # jobs for each worker, so that memory does not grow with the runs

Done = TypeVar("Done")
Chunk = tuple[list[str], Moments, Floats | None]


@dataclass(frozen=True)
class Effort:
    runs: int
    seed: int
    workers: int
    progress: Progress = unreported
    executor: Executor | None = None
    per_run: bool = False

    @classmethod
    def checked(
        cls,
        runs: int,
        seed: int | None,
        workers: int | None,
        progress: Progress,
        executor: Executor | None = None,
        per_run: bool = False,
    ) -> "Effort":
        runs = checks.count(runs, "runs", 1, MAX_RUNS)
        if per_run and runs > MAX_KEPT_RUNS:
            raise InvalidInputError(
                f"Each run's results can be kept for {MAX_KEPT_RUNS:,} at most."
            )
        seed = checks.count(secrets.randbelow(10**9) if seed is None else seed, "seed", 0, 2**62)
        workers = min(os.cpu_count() or 1, 256) if workers is None else workers
        return cls(
            runs, seed, checks.count(workers, "workers", 1, 256), progress, executor, per_run
        )

    def part(self, position: int, parts: int) -> "Effort":
        """For one of several equal parts of the work."""
        return replace(self, progress=lambda share: self.progress((position + share) / parts))


def summarise(
    runner: Runner, world: World, effort: Effort, keep: bool = True
) -> tuple[dict[str, Estimate], dict[str, Floats] | None]:
    """Each measure's estimate; and its value in each run, if that is asked for."""
    keep, total, kept = keep and effort.per_run, None, []
    with closing(_chunks(runner, world, effort, keep)) as chunks:
        for names, moments, values in chunks:  # noqa: B007
            total = moments if total is None else total + moments
            kept += [] if values is None else [values]
            effort.progress(total.runs / effort.runs)
    assert total is not None
    estimates = dict(zip(names, total.estimates(), strict=True))
    return estimates, dict(zip(names, np.hstack(kept), strict=True)) if keep else None


def in_order(
    runner: Runner, effort: Effort, work: Callable[..., Done], jobs: Iterable[tuple[Any, ...]]
) -> Generator[Done]:
    """The results of `work` on each job's arguments. Close it to abandon the rest."""
    pool = effort.executor or ThreadPoolExecutor(effort.workers)
    futures: deque[Future[Done]] = deque()
    try:
        for job in jobs:
            futures.append(pool.submit(work, *job))
            if len(futures) > IN_HAND * effort.workers * (16 if effort.executor else 1):
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    except BaseException:
        runner.abandon()
        for future in futures:
            future.cancel()
        raise
    finally:
        if effort.executor is None:
            pool.shutdown(wait=False)


def chunks_of(runs: int, participants: int) -> Iterator[tuple[int, int]]:
    """Each one's first run and length. No worker affects them, so a seed fixes every digit."""
    size = min(max(CHUNK_PARTICIPANTS // participants, 1), 10_000)
    return ((first, min(size, runs - first)) for first in range(0, runs, size))


def _chunks(runner: Runner, world: World, effort: Effort, keep: bool) -> Generator[Chunk]:
    subject = json.dumps(runner.design.protocol.to_dict()) if effort.executor else runner
    chunks = chunks_of(effort.runs, max(world.size, 10 * runner.strata))
    return in_order(
        runner, effort, _chunk, ((subject, world, effort.seed, *c, keep) for c in chunks)
    )


def _chunk(
    subject: Runner | str, world: World, seed: int, first: int, runs: int, keep: bool
) -> Chunk:
    runner = _remote_runner(subject) if isinstance(subject, str) else subject
    output = runner.run(world, seed, first, runs)
    measured = measures(runner.design.protocol, output.runs, output.arms)
    values = np.array(list(measured.values()), np.float64)
    return list(measured), Moments.of(values), values if keep else None


@functools.lru_cache(maxsize=4)
def _remote_runner(protocol: str) -> Runner:
    """A worker elsewhere prepares each design once, from its own installed plugins."""
    return Runner(Design(Protocol(**json.loads(protocol))))
