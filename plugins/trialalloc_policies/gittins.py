"""Give the arm with the highest Gittins index (Gittins, 1979)."""

import math
from functools import partial

import numpy as np
from pydantic import Field

from trialalloc import InvalidInputError, index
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
    favour_highest_index,
    fill_brackets,
    hookimpl,
    kernel,
    pack_priors,
)
from trialalloc.protocol import Protocol

# Constants end with these. For a binary outcome they begin with the priors; for a normal one, with
# each arm's prior mean and weight, then the bonus at POINTS weights, evenly spaced in their logs.
FIRST_LOG, LOG_STEP, SIGN, IS_NORMAL, DISCOUNT = range(-5, 0)
POINTS = 1_000


class GittinsSettings(Settings):
    discount: float = Field(
        0.99,
        ge=0,
        le=0.99999,
        description="How much each participant counts against the one before. "
        "Nearer 1 explores for longer.",
    )


def prepare(settings: GittinsSettings, protocol: Protocol) -> Prepared:
    if not protocol.outcome.is_normal:
        constants = [*pack_priors(protocol.priors), False, settings.discount]
        warm_up = partial(fill_brackets, protocol.priors, protocol.size, settings.discount)
        return Prepared(constants, scratch=BRACKET_CACHE_SIZE, warm_up=warm_up)
    if protocol.outcome.sd is None:
        raise InvalidInputError(
            "With a normal outcome, gittins needs its sd: under [outcome], or as --sd."
        )
    weights = [weight for _, weight in protocol.normal_priors]
    least, most = min(weight or 1 for weight in weights), max(weights) + protocol.size + 1
    logs, step = np.linspace(math.log(least), math.log(most), POINTS, retstep=True)
    bonuses = protocol.outcome.sd * index.normal_bonuses(np.exp(logs), settings.discount)
    ending = [logs[0], step, protocol.outcome.sign, True, settings.discount]
    return Prepared([*np.ravel(protocol.normal_priors), *bonuses, *ending])


@kernel
def decide(view: View, advice: Advice) -> int:
    if view.constants[IS_NORMAL]:
        return _decide_normal(view, advice)
    return favour_highest_index(view, advice, view.constants[DISCOUNT], math.inf)


@kernel
def _decide_normal(view: View, advice: Advice) -> int:
    constants, bonuses = view.constants, view.constants[2 * len(view.arms) :]
    for k, arm in enumerate(view.arms):
        value, weight = math.inf, constants[2 * k + 1] + arm.observed
        if weight > 0:
            place = (math.log(weight) - constants[FIRST_LOG]) / constants[LOG_STEP]
            point = int(place)
            bonus = bonuses[point] + (place - point) * (bonuses[point + 1] - bonuses[point])
            value = (constants[2 * k] * constants[2 * k + 1] + arm.total) / weight + bonus
        advice.probabilities[k], advice.scores[k] = value, constants[SIGN] * value
    return favour_highest(view, advice, advice.probabilities)


def reason(settings: GittinsSettings, situation: Situation) -> str:
    protocol = situation.protocol
    if protocol.outcome.is_normal:
        return (
            f"Here a {protocol.outcome.better} index is better, and an arm with none comes first."
        )
    if all(prior == index.Beta() for prior in protocol.priors):
        return ""
    means = (index.gittins(discount=0, prior=prior).value for prior in protocol.priors)
    expected = (f"{mean:.0%} for {arm}" for arm, mean in zip(protocol.arms, means, strict=True))
    return f"The indices include the protocol's priors, which expect {', '.join(expected)}."


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="gittins",
            summary="Give the arm with the highest Gittins index: its expected outcome, "
            "plus a bonus for what trying it could teach.",
            revision=1,
            settings=GittinsSettings,
            prepare=prepare,
            decide=decide,
            reason=reason,
            score="Gittins index",
            counts_only=True,
            outcomes=("binary", "normal"),
        )
    )
