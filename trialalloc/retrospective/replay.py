"""Replaying a recorded trial under other policies."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.index.waiting import Progress, unreported
from trialalloc.protocol import Protocol, ProtocolSource, Tally
from trialalloc.protocol.design import MAX_SIZE
from trialalloc.records.table import Records, Values, read_measurements, read_records
from trialalloc.retrospective.designs import cut_to, protocols_for, require_same_arms
from trialalloc.retrospective.shadow import Shadow, shadow
from trialalloc.simulation.effort import Effort
from trialalloc.simulation.results import Result, baselines, evaluate
from trialalloc.simulation.worlds import queues_of
from trialalloc.text import quoted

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
    recorded: dict[str, Tally]
    runs: int
    seed: int
    results: list[Result]  # by queues: one for each design, with equal allocation last
    shadows: list[Shadow]  # by shadowing


def replay(
    file: str | os.PathLike[str],
    *,
    arm: str,
    outcome: str,
    success: Values = (),
    failure: Values = (),
    missing: Values = (),
    better: Literal["higher", "lower"] | None = None,
    sd: float | None = None,
    policy: str | Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    protocol: ProtocolSource | Sequence[ProtocolSource] = (),
    control: str | None = None,
    method: Literal["queues", "shadow"] = "queues",
    runs: int = 1_000,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = unreported,
) -> Replay:
    """Replay a CSV file under each named `policy`, with `settings`, and each whole `protocol`.

    `arm` and `outcome` name columns. `success`, `failure` and `missing` give the meanings of the
    outcome's values: an empty cell is missing, and one value left over is the failure. For a
    measured outcome, give which way is `better`, and its `sd` if that is known.
    """
    names = [policy] if isinstance(policy, str) else list(policy)
    protocols = Protocol.several(protocol)
    if method not in ASSUMPTIONS:
        raise InvalidInputError(f'The method must be "queues" or "shadow", not {method!r}.')
    if not names and (settings or not protocols):
        raise InvalidInputError("Name a policy to replay, or give a protocol with no settings.")
    effort = Effort.checked(runs, seed, workers, progress)
    is_normal = _is_normal(protocols, success, better)
    if is_normal:
        records = read_measurements(file, arm, outcome, missing)
    else:
        records = read_records(file, arm, outcome, success, failure, missing)
    arms = list(records.counts)
    smallest = min(counts.allocated for counts in records.counts.values())
    for each in protocols:
        require_same_arms(each, arms)
    horizon = smallest if method == "queues" else len(records.participants)
    if control is not None:
        protocols = [each.replace(control=control) for each in protocols]
    kind = {"type": "normal" if is_normal else "binary", "better": better, "sd": sd}
    shared = {"outcome": kind, "control": control}
    protocols[:0] = protocols_for(names, settings or {}, arms, min(horizon, MAX_SIZE), shared)
    results, shadows = [], []
    if method == "queues":
        protocols = [cut_to(each, horizon) for each in protocols]
        designs = [Design(each) for each in protocols + baselines(protocols)]
        results = [
            _by_queues(design, records, effort.part(k, len(designs)))
            for k, design in enumerate(designs)
        ]
    else:
        shadows = [shadow(Design(each), records.participants, effort.seed) for each in protocols]
    assumes = ASSUMPTIONS[method].format(smallest=smallest)
    runs = effort.runs if results else 1
    return Replay(
        method, assumes, records.meanings, records.counts, runs, effort.seed, results, shadows
    )


def _by_queues(design: Design, records: Records, effort: Effort) -> Result:
    protocol = design.protocol
    donors: list[list[float]] = [[] for _ in protocol.arms]
    for (arm, outcome), count in Counter(records.participants).items():
        donors[protocol.arm_number(arm)] += [protocol.outcome.value(outcome)] * count
    for arm, outcomes in zip(protocol.arms, donors, strict=True):
        if all(map(math.isnan, outcomes)):
            raise InvalidInputError(f"No outcome is known on the arm {quoted(arm)}.")
    return evaluate(design, queues_of(protocol, donors), effort, "recorded")


def _is_normal(protocols: list[Protocol], success: Values, better: str | None) -> bool:
    """Whether the outcome is normal, provided that everything given agrees."""
    stated = {each.outcome.is_normal for each in protocols}
    stated |= {False} if success != () else set()
    stated |= {True} if better else set()
    if len(stated) != 1 or (stated == {False} and success == ()):
        raise InvalidInputError(
            "Give --success for a binary outcome, or --better higher or lower for a measured one. "
            "Any protocol must have that type of outcome."
        )
    return stated.pop()
