"""Lays out the arrays for the trial loop, and calls it."""

import math
from collections.abc import Callable

import numba
import numpy as np

from trialalloc.decision import passing
from trialalloc.decision.design import Design
from trialalloc.decision.looks import GO_ON, Looks, looks_of
from trialalloc.errors import PolicyError
from trialalloc.policy import WAIT, Advice, View
from trialalloc.policy.view import ARM
from trialalloc.simulation.lanes import LANE, PENDING, RUN, Lanes, Output
from trialalloc.simulation.loop import run_trials
from trialalloc.simulation.worlds import QUEUES, World
from trialalloc.text import quoted

LANES = 16
LANE_PARTICIPANTS = 2_000_000  # long trials get fewer lanes, to bound the memory


class Runner:
    """Runs one design, on any number of threads. The policy's cache stays warm between calls."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.strata = math.prod(
            design.protocol.stratum_shape(design.protocol.guardrails.adapt_within)
        )
        self._spare: list[tuple[View, Advice, Looks]] = []
        self._loops: dict[bool, Callable[..., int]] = {}
        self._abandoned = np.zeros(1, np.int64)

    def abandon(self) -> None:
        self._abandoned[0] = 1

    def run(
        self, world: World, seed: int, first_run: int, runs: int, trace: bool = False
    ) -> Output:
        """With `trace`, the probabilities at each step are added up too."""
        design, arms = self.design, len(self.design.protocol.arms)
        try:
            view, advice, looks = self._spare.pop()
        except IndexError:
            (view, advice, _), looks = design.workspace(), looks_of(design.protocol)
        output = Output(
            runs=np.zeros(runs, RUN).view(np.recarray),
            arms=np.zeros((runs, self.strata, arms), ARM).view(np.recarray),
            advised=np.zeros((world.size * trace, arms)),
        )
        output.runs["ending"], output.runs["selected"], output.arms["available"] = GO_ON, -1, True
        extras = view.levels, view.uniforms, view.memory, looks.schedule, output.advised
        plain = world.is_plain and design.rules.update_every == 1 and not any(map(len, extras))
        lanes = self._lanes(view, world, runs)
        arguments = (
            design.rules,
            looks if design.protocol.stopping else None,
            world,
            None if plain else True,
            seed,
            first_run,
            view,
            advice,
            lanes,
            output,
        )
        if plain not in self._loops:  # working out the types takes longer than a small chunk
            types = (design.decide_type, passing.OBSERVE, *map(numba.typeof, arguments))
            self._loops[plain] = design.driver(run_trials, types)
        with design.blaming_policy():
            verdict = self._loops[plain](design.policy.decide, design.observe, *arguments)
        design.check_verdict(verdict, advice)
        if verdict == WAIT:
            raise PolicyError(
                f"The policy {quoted(design.policy.name)} waits although no outcome is pending."
            )
        self._spare.append((view, advice, looks))
        return output

    def _lanes(self, view: View, world: World, runs: int) -> Lanes:
        width = max(min(LANES, runs, LANE_PARTICIPANTS // world.size), 1)
        width = 1 if self.design.prepared.scratch_follows_trial else width
        by_arm = width, self.strata, len(view.arms)
        return Lanes(
            tells_outcomes=len(view.memory) > 0 and not self.design.prepared.ignores_outcomes,
            abandoned=self._abandoned,
            current=np.zeros(width, LANE).view(np.recarray),
            levels=np.zeros((width, len(view.levels)), np.int64),
            uniforms=np.zeros((width, len(view.uniforms))),
            margins=np.zeros((width, *view.margins.shape), np.int64),
            memory=np.zeros((width, len(view.memory))),
            tables=np.zeros((width, *(world.table.shape if world.source == QUEUES else (0, 0)))),
            pending=np.zeros((width, world.size * bool(world.delay)), PENDING).view(np.recarray),
            enrolled=np.zeros(by_arm[:2], np.int64),
            frozen=np.zeros(by_arm, ARM).view(np.recarray),
            final=np.zeros(by_arm),
        )
