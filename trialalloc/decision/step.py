"""The decision step. Live trials, verification, simulation and replay all run this one source."""

from collections.abc import Callable
from typing import NamedTuple

from trialalloc.arrays import Floats
from trialalloc.compiled import shared_source
from trialalloc.decision.passing import Width
from trialalloc.policy import ALLOCATE, STOP, WAIT, Advice, View

NOT_A_VERDICT = -1
NOT_A_DISTRIBUTION = -2


class Rules(NamedTuple):
    burn_in: int
    update_every: int
    floor: float
    ceiling: float
    control: int
    control_share: float
    width: Width


@shared_source
def within_batch(rules: Rules, number: int) -> bool:
    """Whether this participant is decided on the counts that the one before was."""
    place = number - 1 - rules.burn_in
    return rules.update_every > 1 and place > 0 and place % rules.update_every != 0


@shared_source
def step(
    decide: Callable[[View, Advice], int], rules: Rules, view: View, advice: Advice, final: Floats
) -> int:
    """Fill `advice` from the policy, and `final` with its probabilities after the guardrails.

    `view` and `advice` come from `by_reference`.
    """
    arms, proposed = view.arms, advice.probabilities
    if view.number <= rules.burn_in:
        _burn_in(rules.burn_in, view, final)
        return ALLOCATE
    for k in range(len(arms)):
        proposed[k] = 0.0
    verdict = decide(view, advice)
    if verdict == WAIT:
        return WAIT
    if verdict != ALLOCATE and verdict != STOP:
        return NOT_A_VERDICT
    total, available = 0.0, 0
    for k in range(len(arms)):
        total += proposed[k]
        available += arms[k].available
        if proposed[k] < 0 or (not arms[k].available and proposed[k] > 0):
            return NOT_A_DISTRIBUTION
    if not abs(total - 1) <= 1e-9:
        return NOT_A_DISTRIBUTION
    for k in range(len(arms)):
        final[k] = proposed[k]
    if verdict == STOP:
        return STOP
    if rules.floor > 0:  # a mixture: clipping and renormalising would go back below the floor
        for k in range(len(arms)):
            final[k] = rules.floor * arms[k].available + (1 - available * rules.floor) * final[k]
    if rules.control_share > 0:
        _protect_control(rules, view, available, final)
    if rules.ceiling < 1:
        _cap(max(rules.ceiling, 1 / available), view, final)
    return ALLOCATE


@shared_source
def _protect_control(rules: Rules, view: View, available: int, final: Floats) -> None:
    """Raise the control to its share, from what the other arms have above the floor."""
    shortfall = rules.control_share - final[rules.control]
    if shortfall > 0 and view.arms[rules.control].available:
        spare = 1 - final[rules.control] - (available - 1) * rules.floor
        taken = shortfall / max(spare, shortfall)
        for k in range(len(final)):
            final[k] -= taken * max(final[k] - rules.floor, 0.0)
        final[rules.control] = rules.control_share


@shared_source
def _cap(ceiling: float, view: View, final: Floats) -> None:
    """Move what is above the ceiling to the other arms, in proportion to their room under it."""
    excess = room = 0.0
    for k in range(len(final)):
        excess += max(final[k] - ceiling, 0.0)
        room += max(ceiling - final[k], 0.0) * view.arms[k].available
    if excess > 0:
        filled = excess / max(room, excess)
        for k in range(len(final)):
            gain = filled * max(ceiling - final[k], 0.0) * view.arms[k].available
            final[k] = min(final[k], ceiling) + gain


@shared_source
def _burn_in(length: int, view: View, final: Floats) -> None:
    """One permuted block, so that only its last few places can be foreseen."""
    arms = view.arms
    places = length // len(arms)
    total = 0.0
    while total == 0:  # places beyond a whole number for each arm go to different arms
        for k in range(len(arms)):
            final[k] = max(places - arms[k].allocated, 0) * arms[k].available
            total += final[k]
        places += 1
    for k in range(len(arms)):
        final[k] /= total


@shared_source
def draw(probabilities: Floats, uniform: float) -> int:
    """The first arm at which the running total of the probabilities passes `uniform`."""
    arm, total = 0, 0.0
    for k in range(len(probabilities) - 1):
        total += probabilities[k]
        arm += total <= uniform
    while probabilities[arm] == 0:  # the total fell a rounding error short of 1
        arm -= 1
    return arm
