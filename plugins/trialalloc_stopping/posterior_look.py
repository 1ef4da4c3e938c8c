"""One look at the posteriors."""

import math
from typing import Any, NamedTuple

import numpy as np

from trialalloc import Protocol
from trialalloc.statistics import chance_within
from trialalloc.stopping import (
    ENDINGS,
    EQUIVALENCE,
    FUTILITY,
    GO_ON,
    INFERIORITY,
    SUPERIORITY,
    Bools,
    Evidence,
    Findings,
    Floats,
    Integers,
    leaf_kernel,
)
from trialalloc_stopping.predictive import chances_of_success
lazy from trialalloc_stopping.posterior import Posterior


class _Found(NamedTuple):
    """Each array is by run."""

    endings: Integers
    winners: Integers
    kept: Bools
    chances: Floats  # [run, ending, arm]: the probability that each rule was judged on; or NaN


class _Look(NamedTuple):
    """A protocol's rules, and one run's part of the arrays."""

    thresholds: Floats  # by ending; NaN for a rule that is not in force
    margins: Floats  # by ending
    control: int  # -1 if the arms are compared with the best of the others
    is_beta: bool
    posteriors: Floats  # as the evidence gives them
    available: Bools
    others: Bools
    chances: Floats


def judge(rules: Posterior, protocol: Protocol, evidence: Evidence) -> Findings:
    arms, runs = evidence.available.shape
    is_beta, posteriors, known = evidence.posteriors(rules.against)
    found = _Found(
        endings=np.full(runs, GO_ON),
        winners=np.full(runs, -1),
        kept=evidence.available.T.copy(),
        chances=np.full((runs, len(ENDINGS), arms), np.nan),
    )
    thresholds = _thresholds(rules, protocol, evidence)
    if runs:
        _judge_each(
            thresholds,
            np.array([getattr(rules, f"{name}_margin", None) for name in ENDINGS], np.float64),
            protocol.control_number if rules.is_against_control else -1,
            is_beta,
            posteriors,
            np.ascontiguousarray(known),
            np.zeros(arms, np.bool_),
            found,
        )
    if rules.is_against_control:  # Several arms can pass at one look.
        superior = found.chances[:, SUPERIORITY] > thresholds[:, [SUPERIORITY]]
    else:
        superior = np.arange(arms) == found.winners[:, None]
    claims = {
        "better than control" if rules.is_against_control else "best": SUPERIORITY,
        "futile": FUTILITY,
        "equivalent": EQUIVALENCE,
    }
    chances = {claim: found.chances[:, ending] for claim, ending in claims.items()}
    worst = None
    if rules.worst:
        chances["worst"] = np.full((runs, arms), np.nan)
        if runs:
            at_end = known & evidence.is_last & evidence.available.all(axis=0)
            available = evidence.available.T.copy()
            _fill_worst(is_beta, posteriors, at_end, available, chances["worst"])
        worst = chances["worst"] > rules.worst
    if rules.predictive_futility:
        goes_on = known & (found.endings == GO_ON) & ~evidence.is_last
        kept = found.kept & goes_on[:, None]
        hopes = chances_of_success(rules, protocol, evidence, is_beta, posteriors, kept)
        chances["success at the end"] = hopes
        _give_up(rules, hopes < rules.predictive_futility, found)
    return Findings(found.endings, found.winners, found.kept, superior, chances, {}, worst)


def _give_up(rules: Posterior, are_hopeless: Bools, found: _Found) -> None:
    is_over = are_hopeless.any(axis=1)
    if rules.is_against_control:
        found.kept[are_hopeless] = False
        is_over &= found.kept.sum(axis=1) == 1
    found.endings[is_over] = FUTILITY


@leaf_kernel
def _fill_worst(
    is_beta: bool, posteriors: Floats, runs: Bools, available: Bools, chances: Floats
) -> None:
    for run in range(len(runs)):
        for arm in range(available.shape[1] if runs[run] else 0):
            if available[run, arm]:
                own = posteriors[run, min(arm, posteriors.shape[1] - 1)]
                chances[run, arm] = chance_within(own, is_beta, arm, available[run], 0.0, math.inf)


def _thresholds(rules: Posterior, protocol: Protocol, evidence: Evidence) -> Floats:
    """Return [run, ending]. A look that is late has the threshold of the latest one reached."""
    steady = np.array([getattr(rules, name) for name in ENDINGS], np.float64)
    thresholds = np.tile(steady, (len(evidence.is_last), 1))
    if rules.superiority_by_look:
        looks = (
            np.searchsorted(rules.with_last(protocol.last_look), evidence.reported[-1], "right") - 1
        )
        looks = np.where(evidence.is_last, -1, looks.clip(0))
        thresholds[:, SUPERIORITY] = np.take(rules.superiority_by_look, looks)
    return thresholds


@leaf_kernel
def _judge_each(
    thresholds: Floats,
    margins: Floats,
    control: int,
    is_beta: bool,
    posteriors: Floats,
    known: Bools,
    others: Any,
    found: _Found,
) -> None:
    for run in range(len(known)):
        if known[run]:
            own = posteriors[run], found.kept[run], others, found.chances[run]
            look = _Look(thresholds[run], margins, control, is_beta, *own)
            decided = _against_best(look) if control < 0 else _against_control(look)
            found.endings[run], found.winners[run] = decided


@leaf_kernel
def _against_best(look: _Look) -> tuple[int, int]:
    available = look.available
    chances = look.chances
    left = 0
    leader = -1
    while True:  # dropping an arm raises the others' chances, so they are computed again
        left = 0
        leader = -1
        worst = -1
        for k in range(len(available)):
            look.others[k] = available[k]
        for k in range(len(available)):
            if available[k]:
                best = chances[SUPERIORITY, k] = _chance(look, k, -math.inf, 0.0)
                leader = k if left == 0 or best > chances[SUPERIORITY, leader] else leader
                worst = k if left == 0 or best < chances[SUPERIORITY, worst] else worst
                left += 1
        lowest = chances[SUPERIORITY, worst]
        # Arms that tie go together, unless that would leave none.
        if not lowest < min(look.thresholds[INFERIORITY], chances[SUPERIORITY, leader] - 1e-9):
            break
        for k in range(len(available)):
            available[k] &= not chances[SUPERIORITY, k] <= lowest + 1e-9
    if left == 1 or chances[SUPERIORITY, leader] > look.thresholds[SUPERIORITY]:
        return SUPERIORITY, leader
    for rule in (EQUIVALENCE, FUTILITY):
        margin = look.margins[rule]
        total = 0.0
        if margin > 0:
            low, high = (0.0, margin) if rule == EQUIVALENCE else (-math.inf, -margin)
            for k in range(len(available)):
                total += _chance(look, k, low, high) if available[k] else 0.0
            for k in range(len(available)):
                chances[rule, k] = total if rule == EQUIVALENCE else 1 - total
            if chances[rule, 0] > look.thresholds[rule]:
                return rule, -1
    return GO_ON, -1


@leaf_kernel
def _against_control(look: _Look) -> tuple[int, int]:
    available = look.available
    chances = look.chances
    margins = look.margins
    winner = -1
    ending = INFERIORITY
    left = 0
    for k in range(len(available)):
        look.others[k] = k == look.control
    for k in range(len(available)):
        if k == look.control or not available[k]:
            continue
        better = chances[SUPERIORITY, k] = _chance(look, k, -math.inf, 0.0)
        if margins[FUTILITY] > 0:
            chances[FUTILITY, k] = 1 - _chance(look, k, -math.inf, -margins[FUTILITY])
        if margins[EQUIVALENCE] > 0:
            chances[EQUIVALENCE, k] = _chance(look, k, -margins[EQUIVALENCE], margins[EQUIVALENCE])
        if better > look.thresholds[SUPERIORITY]:
            winner = k if winner < 0 or better > chances[SUPERIORITY, winner] else winner
        elif better < look.thresholds[INFERIORITY]:
            available[k] = False
        elif chances[EQUIVALENCE, k] > look.thresholds[EQUIVALENCE]:
            available[k], ending = False, EQUIVALENCE
        elif chances[FUTILITY, k] > look.thresholds[FUTILITY]:
            available[k], ending = False, max(ending, FUTILITY)
        left += available[k]
    return (SUPERIORITY, winner) if winner >= 0 else (GO_ON if left else ending, -1)


@leaf_kernel
def _chance(look: _Look, arm: int, low: float, high: float) -> float:
    posteriors = look.posteriors[min(arm, len(look.posteriors) - 1)]
    if math.isnan(posteriors[arm, 0]):  # It cannot be compared yet, so no rule applies to it.
        return math.nan
    return chance_within(posteriors, look.is_beta, arm, look.others, low, high)
