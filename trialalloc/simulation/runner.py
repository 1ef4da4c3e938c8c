"""Runs the trial loop in chunks, on threads."""

import itertools
import math
import os
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numba
import numpy as np

from trialalloc.decision import passing
from trialalloc.decision.design import Design
from trialalloc.errors import PolicyError
from trialalloc.index import checks
from trialalloc.index.waiting import Progress, unreported
from trialalloc.policy import WAIT, Advice, Floats, View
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
    progress: Progress = unreported

    def part(self, position: int, parts: int) -> "Effort":
        """For one of several equal parts of the work."""
        return replace(self, progress=lambda share: self.progress((position + share) / parts))

    @classmethod
    def checked(
        cls, runs: int, seed: int | None, workers: int | None, progress: Progress
    ) -> "Effort":
        if seed is None:
            seed = secrets.randbelow(10**9)
        if workers is None:
            workers = min(os.cpu_count() or 1, 256)
        return cls(
            checks.count(runs, "runs", 1, MAX_RUNS),
            checks.count(seed, "seed", 0, 2**63 - 1),
            checks.count(workers, "workers", 1, 256),
            progress,
        )


class Runner:
    """Runs one design. Its arrays are used again, so the policy's cache stays warm."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._spare: list[tuple[View, Advice, Floats]] = []
        self._abandoned = np.zeros(1, np.int64)
        within = design.protocol.guardrails.adapt_within
        self._strata = math.prod(design.protocol.stratum_shape(within))

    def run(self, world: World, seed: int, first_run: int, runs: int) -> Output:
        design, protocol = self.design, self.design.protocol
        try:
            view, advice, _ = workspace = self._spare.pop()
        except IndexError:
            view, advice, _ = workspace = design.workspace()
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
            abandoned=self._abandoned,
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
        self._spare.append(workspace)
        return output

    def estimate(
        self, world: World, effort: Effort, measure: Callable[[Output], Floats]
    ) -> list[Estimate]:
        """Summarise `measure`, which maps a chunk of runs to [quantity, run]."""
        chunk = min(max(CHUNK_PARTICIPANTS // max(world.size, 10 * self._strata), 1), 10_000)

        def moments(first_run: int) -> Moments:
            runs = min(chunk, effort.runs - first_run)
            return Moments.of(measure(self.run(world, effort.seed, first_run, runs)))

        starts, ahead = range(0, effort.runs, chunk), 64 * effort.workers  # bounds the memory
        with ThreadPoolExecutor(effort.workers) as pool:
            batches = (starts[first : first + ahead] for first in range(0, len(starts), ahead))
            chunks = itertools.chain.from_iterable(pool.map(moments, batch) for batch in batches)
            try:
                for total in itertools.accumulate(chunks):
                    effort.progress(total.runs / effort.runs)
            except BaseException:
                self._abandoned[0] = 1
                pool.shutdown(cancel_futures=True)
                raise
        return total.estimates()
