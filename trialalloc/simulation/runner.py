"""Runs the trial loop in chunks, on threads."""

import functools
import operator
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import ArrayLike

from trialalloc.decision import passing
from trialalloc.decision.design import Design
from trialalloc.errors import PolicyError
from trialalloc.index import checks
from trialalloc.policy import WAIT, Floats, Integers
from trialalloc.protocol import Protocol
from trialalloc.simulation.loop import Output, World, run_trials
from trialalloc.statistics.moments import Estimate, Moments
from trialalloc.text import quoted

MAX_RUNS = 100_000_000
CHUNK_PARTICIPANTS = 500_000  # small enough for Ctrl-C to be prompt


@dataclass(frozen=True)
class Effort:
    runs: int
    seed: int
    workers: int

    @classmethod
    def checked(cls, runs: int, seed: int | None, workers: int | None) -> "Effort":
        if seed is None:
            seed = secrets.randbelow(10**9)
        if workers is None:
            workers = min(os.cpu_count() or 1, 256)
        return cls(
            checks.count(runs, "runs", 1, MAX_RUNS),
            checks.count(seed, "seed", 0, 2**63 - 1),
            checks.count(workers, "workers", 1, 256),
        )


def world_of(
    protocol: Protocol, pools: ArrayLike, *, used_up: bool = False, tape: ArrayLike = ()
) -> World:
    return World(
        size=protocol.size,
        level_counts=np.array([len(levels) for levels in protocol.factors.values()], np.int64),
        pools=np.array(pools, np.float64, order="C"),
        used_up=float(used_up),
        tape=np.array(tape, np.int64, order="C").reshape(-1, 2),
    )


class Runner:
    """Runs one design. Each thread keeps its arrays, so the policy's cache stays warm."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._arrays = threading.local()

    def run(self, world: World, seed: int, first_run: int, runs: int) -> Output:
        design, arms = self.design, len(world.pools)
        if not hasattr(self._arrays, "workspace"):
            self._arrays.workspace = design.workspace()
        tallies, advised = np.zeros((runs, arms, 3), np.int64), np.zeros((len(world.tape), arms))
        output = Output(tallies, advised, world.pools.copy())
        view, advice, final = self._arrays.workspace
        arguments = (design.rules, world, seed, first_run, view, advice, final, output)
        types = (passing.DECIDE, passing.OBSERVE, *map(numba.typeof, arguments))
        loop = design.driver(run_trials, types)
        with design.blaming_policy():
            verdict = loop(design.policy.decide, design.observe, *arguments)
        design.check_verdict(verdict, advice)
        if verdict == WAIT:
            raise PolicyError(
                f"The policy {quoted(design.policy.name)} waits although no outcome is pending."
            )
        return output

    def estimate(
        self, world: World, effort: Effort, measure: Callable[[Integers], Floats]
    ) -> list[Estimate]:
        """Summarise `measure`, which maps [run, arm, outcome] tallies to [quantity, run]."""
        chunk = min(max(CHUNK_PARTICIPANTS // world.size, 1), 10_000)

        def moments(first_run: int) -> Moments:
            runs = min(chunk, effort.runs - first_run)
            return Moments.of(measure(self.run(world, effort.seed, first_run, runs).tallies))

        chunks = _in_order(moments, range(0, effort.runs, chunk), effort.workers)
        return functools.reduce(operator.add, chunks).estimates()


def _in_order(work: Callable[[int], Moments], jobs: range, workers: int) -> Iterator[Moments]:
    if workers == 1 or len(jobs) == 1:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(workers) as pool:
        batch = 64 * workers  # keeps the queue of jobs, and so the memory, bounded
        for first in range(0, len(jobs), batch):
            yield from pool.map(work, jobs[first : first + batch])
