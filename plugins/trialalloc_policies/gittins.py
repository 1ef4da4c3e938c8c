"""Give the arm with the highest Gittins index (Gittins, 1979)."""

import math

from pydantic import Field

from trialalloc import index
from trialalloc.policy import (
    BRACKET_CACHE_SIZE,
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    Situation,
    View,
    favour_highest,
    gittins_bracket,
    hookimpl,
    kernel,
    pack_priors,
)
from trialalloc.protocol import Protocol

TIE = 1e-9  # indices closer than this are equal
FINEST = 1e-10
SCORE_TOLERANCE = 1e-6


class GittinsSettings(Settings):
    discount: float = Field(
        0.99,
        ge=0,
        le=0.99999,
        description="How much each participant counts against the one before. "
        "Nearer 1 explores for longer.",
    )


def prepare(settings: GittinsSettings, protocol: Protocol) -> Prepared:
    return Prepared([*pack_priors(protocol.priors), settings.discount], scratch=BRACKET_CACHE_SIZE)


@kernel
def decide(view: View, advice: Advice) -> int:
    # Until the order is settled, the two arrays hold each arm's bracket.
    lower, upper = advice.scores, advice.probabilities
    target, tolerance = -1, SCORE_TOLERANCE if view.explain else 1.0
    while True:
        for k in range(len(view.arms)):
            if target < 0 or _alike(view, k, target):
                arm = view.arms[k]
                lower[k], upper[k] = gittins_bracket(
                    view.constants,
                    k,
                    arm.successes,
                    arm.failures,
                    view.constants[-1],
                    tolerance,
                    view.scratch,
                )
        target, best = _in_doubt(view, advice)
        if target < 0:
            break
        tolerance = (upper[target] - lower[target]) / 16
        tolerance = tolerance if tolerance > 10 * TIE else FINEST
    for k in range(len(view.arms)):
        leads = lower[k] > best - TIE
        advice.scores[k] = (lower[k] + upper[k]) / 2
        advice.probabilities[k] = leads
    return favour_highest(view, advice, advice.probabilities)


@kernel
def _in_doubt(view: View, advice: Advice) -> tuple[int, float]:
    """The arm whose bracket most needs narrowing, or -1; and the highest lower bound."""
    lower, upper = advice.scores, advice.probabilities
    leader, best = 0, -math.inf
    for k in range(len(view.arms)):
        if view.arms[k].available & (lower[k] > best):
            leader, best = k, lower[k]
    target, widest, contested = -1, FINEST, False
    for k in range(len(view.arms)):
        if view.arms[k].available & (upper[k] > best - 2 * TIE):
            contested |= not _alike(view, k, leader)
            if upper[k] - lower[k] > widest:
                target, widest = k, upper[k] - lower[k]
    return target if contested else -1, best


@kernel
def _alike(view: View, one: int, other: int) -> bool:
    """Whether two arms have the same prior and outcomes, and so tie without any arithmetic."""
    first, second = view.arms[one], view.arms[other]
    return bool(
        (first.successes == second.successes)
        & (first.failures == second.failures)
        & (view.constants[2 * one] == view.constants[2 * other])
    )


def reason(settings: GittinsSettings, situation: Situation) -> str:
    priors = situation.protocol.priors
    if all(prior == index.Beta() for prior in priors):
        return ""
    means = (
        f"{index.gittins(discount=0, prior=prior).value:.0%} for {arm}"
        for arm, prior in zip(situation.counts, priors, strict=True)
    )
    return f"The indices include the protocol's priors, which expect {', '.join(means)}."


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="gittins",
            summary="Give the arm with the highest Gittins index: its expected success rate, "
            "plus a bonus for what trying it could teach.",
            revision=1,
            settings=GittinsSettings,
            prepare=prepare,
            decide=decide,
            reason=reason,
            score="Gittins index",
            counts_only=True,
        )
    )
