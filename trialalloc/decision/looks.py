"""One interim look: the protocol's stopping rules, for live trials and simulations alike."""

import math
from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Floats, Integers
from trialalloc.compiled import leaf_kernel
from trialalloc.errors import InvalidInputError
from trialalloc.index.priors import Beta
from trialalloc.policy.normal import LEAST_OUTCOMES
from trialalloc.policy.view import ARM
from trialalloc.protocol import Protocol
from trialalloc.statistics.margins import chance_within

ENDINGS = ("superiority", "inferiority", "futility", "equivalence")
SUPERIORITY, INFERIORITY, FUTILITY, EQUIVALENCE = range(4)
GO_ON = -1
LEAST_PARAMETER = 0.5


class Looks(NamedTuple):
    """A protocol's rules, and room to apply them in."""

    schedule: Integers
    thresholds: Floats  # by ending; NaN for a rule that is not in force
    margins: Floats  # by ending
    control: int  # -1 if the arms are compared with the best of the others
    is_normal: bool
    sd: float  # 0 if it is not known
    priors: Floats  # [arm, 2]
    arms: Any  # the caller fills in `observed`, `total`, `spread` and `available`
    posteriors: Floats
    others: Any
    chances: Floats  # [ending, arm]: the probability that each rule was judged on


def looks_of(protocol: Protocol) -> Looks:
    rules, kind, count = protocol.stopping, protocol.outcome, len(protocol.arms)
    priors: Any = protocol.normal_priors
    if rules and not kind.is_normal:
        priors = [_parameters(prior) for prior in protocol.priors]
    return Looks(
        schedule=np.array(rules.schedule(protocol.size) if rules else [], np.int64),
        thresholds=np.array([getattr(rules, name, None) for name in ENDINGS], np.float64),
        margins=np.array([getattr(rules, f"{name}_margin", None) for name in ENDINGS], np.float64),
        control=protocol.control_number if rules and rules.against == "control" else -1,
        is_normal=kind.is_normal,
        sd=float(kind.sd or 0),
        priors=np.array(priors, np.float64),
        arms=np.zeros(count, ARM).view(np.recarray),
        posteriors=np.zeros((count, 2)),
        others=np.zeros(count, np.bool_),
        chances=np.zeros((len(ENDINGS), count)),
    )


def _parameters(prior: object) -> tuple[float, float]:
    plain = isinstance(prior, Beta) and (prior.low, prior.high) == (0, 1)
    if not (isinstance(prior, Beta) and plain and min(prior.alpha, prior.beta) >= LEAST_PARAMETER):
        raise InvalidInputError(
            f"Stopping rules need plain Beta priors, with parameters of {LEAST_PARAMETER} or more."
        )
    return prior.alpha, prior.beta


@leaf_kernel
def take_look(looks: Looks) -> tuple[int, int]:
    """Mark dropped arms unavailable. Returns the ending or GO_ON, and the superior arm or -1."""
    looks.chances.fill(math.nan)
    if not _fill_posteriors(looks):
        return GO_ON, -1
    return _against_best(looks) if looks.control < 0 else _against_control(looks)


@leaf_kernel
def _against_best(looks: Looks) -> tuple[int, int]:
    arms, chances, left, leader = looks.arms, looks.chances, 0, -1
    while True:  # dropping an arm raises the others' chances, so they are computed again
        left, leader, worst = 0, -1, -1
        for k in range(len(arms)):
            looks.others[k] = arms[k].available
        for k in range(len(arms)):
            if arms[k].available:
                best = chances[SUPERIORITY, k] = _chance(looks, k, -math.inf, 0.0)
                leader = k if left == 0 or best > chances[SUPERIORITY, leader] else leader
                worst = k if left == 0 or best < chances[SUPERIORITY, worst] else worst
                left += 1
        lowest = chances[SUPERIORITY, worst]
        # Arms that tie go together, unless that would leave none.
        if not lowest < min(looks.thresholds[INFERIORITY], chances[SUPERIORITY, leader] - 1e-9):
            break
        for k in range(len(arms)):
            arms[k].available &= not chances[SUPERIORITY, k] <= lowest + 1e-9
    if left == 1 or chances[SUPERIORITY, leader] > looks.thresholds[SUPERIORITY]:
        return SUPERIORITY, leader
    for rule in (EQUIVALENCE, FUTILITY):
        margin, total = looks.margins[rule], 0.0
        if margin > 0:
            low, high = (0.0, margin) if rule == EQUIVALENCE else (-math.inf, -margin)
            for k in range(len(arms)):
                total += _chance(looks, k, low, high) if arms[k].available else 0.0
            for k in range(len(arms)):
                chances[rule, k] = total if rule == EQUIVALENCE else 1 - total
            if chances[rule, 0] > looks.thresholds[rule]:
                return rule, -1
    return GO_ON, -1


@leaf_kernel
def _against_control(looks: Looks) -> tuple[int, int]:
    arms, chances, margins = looks.arms, looks.chances, looks.margins
    winner, ending, left = -1, INFERIORITY, 0
    for k in range(len(arms)):
        looks.others[k] = k == looks.control
    for k in range(len(arms)):
        if k == looks.control or not arms[k].available:
            continue
        better = chances[SUPERIORITY, k] = _chance(looks, k, -math.inf, 0.0)
        if margins[FUTILITY] > 0:
            chances[FUTILITY, k] = 1 - _chance(looks, k, -math.inf, -margins[FUTILITY])
        if margins[EQUIVALENCE] > 0:
            chances[EQUIVALENCE, k] = _chance(looks, k, -margins[EQUIVALENCE], margins[EQUIVALENCE])
        if better > looks.thresholds[SUPERIORITY]:
            winner = k if winner < 0 or better > chances[SUPERIORITY, winner] else winner
        elif better < looks.thresholds[INFERIORITY]:
            arms[k].available = False
        elif chances[EQUIVALENCE, k] > looks.thresholds[EQUIVALENCE]:
            arms[k].available, ending = False, EQUIVALENCE
        elif chances[FUTILITY, k] > looks.thresholds[FUTILITY]:
            arms[k].available, ending = False, max(ending, FUTILITY)
        left += arms[k].available
    return (SUPERIORITY, winner) if winner >= 0 else (GO_ON if left else ending, -1)


@leaf_kernel
def _chance(looks: Looks, arm: int, low: float, high: float) -> float:
    return chance_within(looks.posteriors, looks.is_normal, arm, looks.others, low, high)


@leaf_kernel
def _fill_posteriors(looks: Looks) -> bool:
    """False if too little is known of a normal outcome for every arm to have one."""
    spread, freedom = 0.0, 0
    for arm in looks.arms:
        spread, freedom = spread + arm.spread, freedom + max(arm.observed - 1, 0)
    sd = looks.sd or math.sqrt(spread / max(freedom, 1))
    for k in range(len(looks.arms)):
        arm, first, second = looks.arms[k], looks.priors[k, 0], looks.priors[k, 1]
        if not looks.is_normal:
            first, second = first + arm.total, second + arm.observed - arm.total
        elif arm.available:
            weight = second + arm.observed
            if sd == 0 or weight == 0 or (looks.sd == 0 and arm.observed < LEAST_OUTCOMES):
                return False
            first, second = (first * second + arm.total) / weight, sd / math.sqrt(weight)
        looks.posteriors[k, 0], looks.posteriors[k, 1] = first, second
    return True
