"""Runs the trial loop in chunks, on threads."""

import functools
import math
import operator
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numba
import numpy as np

from trialalloc.decision import passing
from trialalloc.decision.design import Design
from trialalloc.errors import PolicyError
from trialalloc.index import checks
from trialalloc.policy import WAIT, Floats
from trialalloc.policy.view import ARM
from trialalloc.simulation.loop import Lanes, Output, run_trials
from trialalloc.simulation.worlds import QUEUES, RATES, TAPE, World
from trialalloc.statistics.moments import Estimate, Moments
from trialalloc.text import quoted

LANES = 16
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


class Runner:
    """Runs one design. Each thread keeps its arrays, so the policy's cache stays warm."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._arrays = threading.local()
        within = design.protocol.guardrails.adapt_within
        self._strata = math.prod(design.protocol.stratum_shape(within))

    def run(self, world: World, seed: int, first_run: int, runs: int) -> Output:
        design, protocol = self.design, self.design.protocol
        if not hasattr(self._arrays, "workspace"):
            self._arrays.workspace = design.workspace()
        view, advice, _ = self._arrays.workspace
        arms = len(protocol.arms)
        output = Output(
            arms=np.zeros((runs, self._strata, arms), ARM).view(np.recarray),
            selected=np.full(runs, -1, np.int64),
            advised=np.zeros((world.size * (world.source == TAPE), arms)),
        )
        output.arms["available"] = True
        queues = world.table.shape if world.source == QUEUES else (0, 0)
        width = 1 if design.prepared.scratch_follows_trial else min(LANES, runs)
        extras = (
            len(view.levels),
            len(view.uniforms),
            len(view.memory),
            design.rules.update_every - 1,
        )
        lanes = Lanes(
            streams=np.zeros(width, np.int64),
            extras=(0,) if any(extras) or world.source != RATES else (),
            strata=np.zeros(width, np.int64),
            levels=np.zeros((width, len(view.levels)), np.int64),
            uniforms=np.zeros((width, len(view.uniforms))),
            arms=np.zeros(width, np.int64),
            values=np.zeros(width),
            margins=np.zeros((width, *view.margins.shape), np.int64),
            memory=np.zeros((width, len(view.memory))),
            tables=np.zeros((width, *queues)),
            enrolled=np.zeros((width, self._strata), np.int64),
            final=np.zeros((width, self._strata, arms)),
        )
        arguments = (design.rules, world, seed, first_run, view, advice, lanes, output)
        types = (design.decide_type, passing.OBSERVE, *map(numba.typeof, arguments))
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
        self, world: World, effort: Effort, measure: Callable[[Output], Floats]
    ) -> list[Estimate]:
        """Summarise `measure`, which maps a chunk of runs to [quantity, run]."""
        chunk = min(max(CHUNK_PARTICIPANTS // max(world.size, 10 * self._strata), 1), 10_000)

        def moments(first_run: int) -> Moments:
            runs = min(chunk, effort.runs - first_run)
            return Moments.of(measure(self.run(world, effort.seed, first_run, runs)))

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
