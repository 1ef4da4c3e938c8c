"""From a policy's probabilities to the final ones, and from those to an arm, for many runs."""

from typing import Any

import numpy as np

from trialalloc.arrays import Bools, Floats
from trialalloc.compiled import array_kernel, inline_kernel, uncompiled
from trialalloc.policy import ALLOCATE, WAIT
from trialalloc.policy.view import Width
from trialalloc.protocol import Guardrails

TOLERANCE = 1e-9  # in a distribution's total


@array_kernel
def count_unusual(
    width: Width, deciding: Bools, available: Bools, proposed: Floats, signals: Any
) -> int:
    """Return how many runs have something other than a plain allocation."""
    unusual = 0
    for run in range(len(deciding)):
        is_plain = (signals[run] == ALLOCATE) & is_distribution(width, available, proposed, run)
        unusual += deciding[run] > is_plain
    return unusual


@array_kernel
def check_and_floor(
    width: Width,
    deciding: Bools,
    available: Bools,
    proposed: Floats,
    signals: Any,
    floor: float,
    final: Floats,
) -> int:
    """Fill `final`, and in the same pass `count_unusual`.

    The floor is a mixture: clipping and renormalising would go back below it.
    """
    arms = len(width) or len(final)
    unusual = 0
    for run in range(len(deciding)):
        is_deciding = deciding[run]
        is_plain = signals[run] == ALLOCATE
        least = floor if is_plain else 0.0
        rest = 0.0
        for arm in range(arms):
            rest += available[arm, run]
        rest = 1 - rest * least
        unusual += is_deciding > (is_plain & is_distribution(width, available, proposed, run))
        for arm in range(arms):
            chance = least * available[arm, run] + rest * proposed[arm, run]
            kept = final[arm, run]
            final[arm, run] = chance if is_deciding else kept
    return unusual


@inline_kernel
def is_distribution(width: Width, available: Bools, chances: Floats, run: Any) -> Any:
    total, is_sound = 0.0, True
    for arm in range(len(width) or len(chances)):
        chance = chances[arm, run]
        total += chance
        is_sound &= (chance == 0) | ((chance > 0) & available[arm, run])
    return is_sound & (abs(total - 1) <= TOLERANCE)


def faulty_runs(deciding: Bools, available: Bools, proposed: Floats, signals: Any) -> Bools:
    """Return which runs needed a distribution over the available arms, and were not given one."""
    is_sound = uncompiled(is_distribution)((), available, proposed, slice(None))
    return np.asarray(deciding & (signals != WAIT) & ~is_sound)


def protect_control(
    control: int, share: float, floor: float, runs: Bools, available: Bools, final: Floats
) -> None:
    """Raise the control to its share, from what the other arms have above the floor."""
    shortfall = share - final[control]
    is_short = runs & (shortfall > 0) & available[control]
    spare = 1 - final[control] - (available.sum(axis=0) - 1) * floor
    taken = np.divide(shortfall, np.maximum(spare, shortfall), np.zeros_like(spare), where=is_short)
    final -= taken * np.maximum(final - floor, 0)
    final[control, is_short] = share


def fix_control(
    guardrails: Guardrails, control: int, runs: Any, available: Bools, final: Floats
) -> None:
    """Give the control just its share. The others divide what is left above their floors, in the
    proportions that they had; or evenly, if the policy wanted none of them."""
    floor = guardrails.min_probability or 0
    others = available & (np.arange(len(final)) != control)[:, None]
    count = others.sum(axis=0)
    share = guardrails.fixed_share_beside(count)
    claims = np.maximum(final - floor, 0) * others
    claims = np.where(claims.sum(axis=0) > TOLERANCE, claims, others)
    spare = 1 - share - count * floor
    fixed = floor * others + spare * claims / claims.sum(axis=0).clip(TOLERANCE)
    fixed[control] = share
    np.copyto(final, fixed, where=runs & available[control] & (count > 0))


def cap(highest: float, runs: Bools, available: Bools, final: Floats) -> None:
    """Move what is above the ceiling to the other arms, in proportion to their room under it."""
    ceiling = np.maximum(highest, 1 / available.sum(axis=0).clip(1))
    excess = np.maximum(final - ceiling, 0).sum(axis=0)
    rooms = np.maximum(ceiling - final, 0) * available
    is_over = runs & (excess > 0)
    room = np.maximum(rooms.sum(axis=0), excess)
    filled = np.divide(excess, room, np.zeros_like(excess), where=is_over)
    np.copyto(final, np.minimum(final, ceiling) + filled * rooms, where=is_over)


@array_kernel
def burn_in(
    width: Width, length: int, runs: Bools, available: Bools, allocated: Floats, final: Floats
) -> None:
    """One permuted block, so that only its last few places can be foreseen."""
    arms = len(width) or len(final)
    for run in range(len(runs)):
        fewest = np.inf
        is_burning = runs[run]
        for arm in range(arms):
            count = allocated[arm, run]
            fewest = count if available[arm, run] & (count < fewest) else fewest
        # Places beyond a whole number for each arm go to different arms.
        places = max(float(length // arms), fewest + 1)
        total = 0.0
        for arm in range(arms):
            total += max(places - allocated[arm, run], 0.0) * available[arm, run]
        for arm in range(arms):
            left = max(places - allocated[arm, run], 0.0) * available[arm, run]
            kept = final[arm, run]
            final[arm, run] = left / total if is_burning else kept


@inline_kernel
def drawn_arm(width: Width, chances: Any, run: int, uniform: float) -> int:
    """Return the first arm at which the running total of the chances passes `uniform`."""
    passed = 0
    last = 0
    total = 0.0
    for arm in range(len(width) or len(chances)):
        chance = chances[arm, run]
        total += chance
        passed += total <= uniform
        last = arm if chance > 0 else last
    return passed if passed < last else last  # The total can fall a rounding error short of 1.


def draw(probabilities: Any, uniform: float) -> int:
    """The same for one trial. It runs uncompiled, so that a draw can be checked without numba."""
    chances = {(arm, 0): chance for arm, chance in enumerate(probabilities)}
    return int(uncompiled(drawn_arm)((), chances, 0, uniform))
