"""Running a design many times, and summing up what is measured on each run."""

import functools
import json
from collections.abc import Generator
from contextlib import closing

import numpy as np

from trialalloc.arrays import Floats
from trialalloc.decision.design import Design
from trialalloc.protocol import Protocol
from trialalloc.simulation.final_tests import p_values, prepare_test, reruns_for
from trialalloc.simulation.measures import measures
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.sharing import Effort, chunks_of, in_order
from trialalloc.simulation.worlds import World
from trialalloc.statistics.moments import Estimate, Moments

Chunk = tuple[list[str], Moments, Floats | None]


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


def _chunks(runner: Runner, world: World, effort: Effort, keep: bool) -> Generator[Chunk]:
    subject = json.dumps(runner.design.protocol.to_dict()) if effort.executor else runner
    effort.require_affordable(world.size)
    prepare_test(runner, world, effort.runs)
    work = max(world.size, 10 * runner.strata) * (1 + reruns_for(runner.design.protocol) // 4)
    chunks = chunks_of(effort.runs, work)
    return in_order(
        [runner], effort, _chunk, ((subject, world, effort.seed, *c, keep) for c in chunks)
    )


def _chunk(
    subject: Runner | str, world: World, seed: int, first: int, runs: int, keep: bool
) -> Chunk:
    runner = _remote_runner(subject) if isinstance(subject, str) else subject
    protocol = runner.design.protocol
    output = runner.run(world, seed, first, runs, trace=reruns_for(protocol) > 0)
    tested = p_values(runner, world, output, seed, first)
    measured = measures(protocol, output.runs, output.arms, tested)
    values = np.array(list(measured.values()), np.float64)
    return list(measured), Moments.of(values), values if keep else None


@functools.lru_cache(maxsize=4)
def _remote_runner(protocol: str) -> Runner:
    """A worker elsewhere prepares each design once, from its own installed plugins."""
    return Runner(Design(Protocol(**json.loads(protocol))))
