"""Replaying a recorded trial under other policies."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.protocol import Counts, Protocol, ProtocolSource
from trialalloc.protocol.design import MAX_SIZE
from trialalloc.records.table import Values, read_records
from trialalloc.retrospective.designs import cut_to, protocols_for, require_same_arms
from trialalloc.retrospective.shadow import Shadow, shadow
from trialalloc.simulation.results import Result, baselines, evaluate
from trialalloc.simulation.runner import Effort, world_of
from trialalloc.text import fold, quoted

ASSUMPTIONS = {
    "queues": "Each run gives every arm its own recorded participants in a new random order, with "
    "outcomes known at once, and goes no further than the smallest arm ({smallest:,}). That is "
    "unbiased on average over trials, though a small file can be well off, and only if the "
    "recorded allocation ignored outcomes; if it adapted, shadow it instead.",
    "shadow": "The file's order is taken as the order of enrolment, with each outcome known before "
    "the next participant. Shadowing shows advice, not what would have come of following it.",
}


@dataclass(frozen=True)
class Replay:
    method: str
    assumes: str
    meanings: dict[str, str]  # each value in the outcome column, and what it was read as
    recorded: dict[str, Counts]
    runs: int
    seed: int
    results: list[Result]  # by queues: one for each design, with equal allocation last
    shadows: list[Shadow]  # by shadowing


def replay(
    file: str | os.PathLike[str],
    *,
    arm: str,
    outcome: str,
    success: Values,
    failure: Values = (),
    missing: Values = (),
    policy: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    protocol: ProtocolSource | Sequence[ProtocolSource] = (),
    control: str | None = None,
    method: Literal["queues", "shadow"] = "queues",
    runs: int = 1_000,
    seed: int | None = None,
    workers: int | None = None,
) -> Replay:
    """Replay a CSV file under each named `policy`, with `settings`, and each whole `protocol`.

    `arm` and `outcome` name columns. `success`, `failure` and `missing` give the meanings of the
    outcome's values: an empty cell is missing, and one value left over is the failure.
    """
    names = [policy] if isinstance(policy, str) else list(policy)
    protocols = Protocol.several(protocol)
    if method not in ASSUMPTIONS:
        raise InvalidInputError(f'The method must be "queues" or "shadow", not {method!r}.')
    if not names and (settings or not protocols):
        raise InvalidInputError("Name a policy to replay, or give a protocol with no settings.")
    effort = Effort.checked(runs, seed, workers)
    records = read_records(file, arm, outcome, success, failure, missing)
    arms = list(records.counts)
    smallest = min(counts.allocated for counts in records.counts.values())
    for each in protocols:
        require_same_arms(each, arms)
    horizon = smallest if method == "queues" else len(records.participants)
    protocols[:0] = protocols_for(names, settings or {}, arms, min(horizon, MAX_SIZE))
    if control is not None:
        protocols = [each.replace(control=control) for each in protocols]
    results, shadows = [], []
    if method == "queues":
        protocols = [cut_to(each, horizon) for each in protocols]
        designs = [Design(each) for each in protocols + baselines(protocols)]
        results = [_by_queues(design, records.counts, effort) for design in designs]
    else:
        shadows = [shadow(Design(each), records.participants, effort.seed) for each in protocols]
    assumes = ASSUMPTIONS[method].format(smallest=smallest)
    runs = effort.runs if results else 1
    return Replay(
        method, assumes, records.meanings, records.counts, runs, effort.seed, results, shadows
    )


def _by_queues(design: Design, recorded: Mapping[str, Counts], effort: Effort) -> Result:
    by_name = {fold(arm): counts for arm, counts in recorded.items()}
    pools = []
    for arm in design.protocol.arms:
        counts = by_name[fold(arm)]
        if counts.missing == counts.allocated:
            raise InvalidInputError(f"No outcome is known on the arm {quoted(arm)}.")
        pools.append((counts.successes, counts.failures, counts.missing))
    return evaluate(design, world_of(design.protocol, pools, used_up=True), effort)
