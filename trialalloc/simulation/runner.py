"""Lays out the arrays for the trial loop, and calls it."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from trialalloc.arrays import Floats
from trialalloc.decision import passing
from trialalloc.decision.design import Design
from trialalloc.decision.looks import GO_ON, Looks, looks_of
from trialalloc.errors import PolicyError
from trialalloc.policy import WAIT, Advice, View
from trialalloc.policy.view import ARM
from trialalloc.simulation.lanes import LANE, PERSON, RUN, THAWED, Lanes, Output
from trialalloc.simulation.loop import run_trials
from trialalloc.simulation.worlds import QUEUES, STREAM, World
from trialalloc.text import quoted

LANES = 16
LANE_PARTICIPANTS = 2_000_000  # long trials get fewer lanes, to bound the memory
WORTH_WARMING = 100_000  # participants in one call


class Runner:
    """Runs one design, on any number of threads. The policy's cache stays warm between calls."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.strata = math.prod(
            design.protocol.stratum_shape(design.protocol.guardrails.adapt_within)
        )
        self.exact_test: Callable[..., Floats] | None = None  # a final state's p-value
        self.rerunner: Runner | None = None  # for a re-randomisation test
        self._spare: list[tuple[View, Advice, Looks]] = []
        self._is_warm = False
        self._loops: dict[bool, Callable[..., int]] = {}
        self._abandoned = np.zeros(1, np.int64)

    def abandon(self) -> None:
        self._abandoned[0] = 1

    def output(
        self, world: World, runs: int, *, advice: bool = False, trace: bool = False
    ) -> Output:
        """Room for the results; for the probabilities at each step, and each participant, too."""
        protocol = self.design.protocol
        by_arm, people = (runs, self.strata, len(protocol.arms)), (runs * trace, world.size)
        output = Output(
            runs=_records(runs, RUN),
            arms=_records(by_arm, ARM),
            frozen=_records(by_arm if self.design.rules.update_every > 1 else (0, 0, 0), ARM),
            advised=np.zeros((world.size * advice, len(protocol.arms))),
            trace=_records(people, PERSON),
            levels=np.zeros((*people, len(protocol.factors)), np.int64),
            latest=np.zeros((runs * trace, len(protocol.arms))),
        )
        output.runs["ending"], output.runs["selected"] = GO_ON, -1
        output.arms["available"], output.frozen["allocated"] = protocol.open_arms, THAWED
        return output

    def run(self, world: World, seed: int, first_run: int, runs: int, **wanted: bool) -> Output:
        return self.fill(self.output(world, runs, **wanted), world, seed, first_run)

    def fill(self, output: Output, world: World, seed: int, first_run: int) -> Output:
        design, runs = self.design, len(output.runs)
        if not self._is_warm and runs * world.size >= WORTH_WARMING:
            self._is_warm, self._spare = True, []
        try:
            view, advice, looks = self._spare.pop()
        except IndexError:
            (view, advice, _), looks = design.workspace(self._is_warm), looks_of(design.protocol)
        extras = view.levels, view.uniforms, view.memory, looks.schedule
        wanted = output.frozen, output.advised, output.trace
        plain = world.is_plain and not any(map(len, (*extras, *wanted)))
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
            verdict = self._loops[plain](design.decide, design.observe, *arguments)
        design.check_verdict(verdict, advice)
        if verdict == WAIT:
            raise PolicyError(
                f"The policy {quoted(design.policy.name)} waits although no outcome is pending."
            )
        self._spare.append((view, advice, looks))
        return output

    def _lanes(self, view: View, world: World, runs: int) -> Lanes:
        width = max(min(LANES, runs, LANE_PARTICIPANTS // max(world.size, len(world.tape.rows))), 1)
        width = 1 if self.design.prepared.scratch_follows_trial else width
        by_arm, shuffles = (width, self.strata, len(view.arms)), world.source in (QUEUES, STREAM)
        return Lanes(
            tells_outcomes=len(view.memory) > 0 and not self.design.prepared.ignores_outcomes,
            abandoned=self._abandoned,
            current=_records(width, LANE),
            levels=np.zeros((width, len(view.levels)), np.int64),
            uniforms=np.zeros((width, len(view.uniforms))),
            margins=np.zeros((width, *view.margins.shape), np.int64),
            memory=np.zeros((width, len(view.memory))),
            order=np.zeros((width, len(world.tape.order) * shuffles), np.int64),
            taken=np.zeros((width, len(view.arms)), np.int64),
            offered=_records((width, len(view.arms)), ARM),
            pending=_records((width, world.size * world.is_delayed), PERSON),
            enrolled=np.zeros(by_arm[:2], np.int64),
            final=np.zeros(by_arm),
        )


def _records(shape: int | tuple[int, ...], kind: np.dtype[Any]) -> Any:
    """With fields as attributes, for the loop's source when it runs uncompiled."""
    return np.zeros(shape, kind).view(np.recarray)
