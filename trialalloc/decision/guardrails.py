"""From a policy's probabilities to the final ones, and from those to an arm, for many runs."""

from typing import Any

import numpy as np

from trialalloc.arrays import Bools, Floats
from trialalloc.compiled import array_kernel, inline_kernel
from trialalloc.policy import ALLOCATE, WAIT
from trialalloc.policy.view import Width

TOLERANCE = 1e-9  # in a distribution's total


@array_kernel
def check_and_floor(
    width: Width,
    floor: float,
    deciding: Bools,
    available: Bools,
    proposed: Floats,
    verdicts: Any,
    final: Floats,
) -> int:
    """Fill `final`, and return how many runs have something other than a plain allocation.

    The floor is a mixture: clipping and renormalising would go back below it.
    """
    arms, unusual = len(width) or len(final), 0
    for run in range(len(deciding)):
        offered = 0.0
        for arm in range(arms):
            offered += 1.0 if available[arm, run] else 0.0
        is_plain = verdicts[run] == ALLOCATE
        least = floor if is_plain else 0.0
        for arm in range(arms):
            chance = (least if available[arm, run] else 0.0) + (1 - offered * least) * proposed[
                arm, run
            ]
            final[arm, run] = chance if deciding[run] else final[arm, run]
        unusual += deciding[run] & (
            not (is_plain & is_distribution(arms, available, proposed, run))
        )
    return unusual


@inline_kernel
def is_distribution(arms: int, available: Bools, chances: Floats, run: int) -> bool:
    total, is_sound = 0.0, True
    for arm in range(arms):
        total += chances[arm, run]
        is_sound &= (chances[arm, run] == 0) | ((chances[arm, run] > 0) & available[arm, run])
    return is_sound & (abs(total - 1) <= TOLERANCE)


def faulty_runs(deciding: Bools, available: Bools, proposed: Floats, verdicts: Any) -> Bools:
    """Return which runs needed a distribution over the available arms, and were not given one."""
    is_sound = is_distribution.py_func(len(proposed), available, proposed, slice(None))  # type: ignore[attr-defined]
    return np.asarray(deciding & (verdicts != WAIT) & ~is_sound)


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
        for arm in range(arms):
            is_fewer = available[arm, run] & (allocated[arm, run] < fewest)
            fewest = allocated[arm, run] if is_fewer else fewest
        # Places beyond a whole number for each arm go to different arms.
        places, total = max(float(length // arms), fewest + 1), 0.0
        for arm in range(arms):
            total += max(places - allocated[arm, run], 0.0) if available[arm, run] else 0.0
        for arm in range(arms):
            left = max(places - allocated[arm, run], 0.0) if available[arm, run] else 0.0
            final[arm, run] = left / total if runs[run] else final[arm, run]


@inline_kernel
def drawn_arm(arms: int, chances: Any, run: Any, uniform: float) -> int:
    """Return the first arm at which the running total of the chances passes `uniform`."""
    passed, last, total = 0, 0, 0.0
    for arm in range(arms):
        total += chances[arm, run]
        passed += total <= uniform
        last = arm if chances[arm, run] > 0 else last
    return min(passed, last)  # The total can fall a rounding error short of 1.


def draw(probabilities: Any, uniform: float) -> int:
    """The same for one trial. It runs uncompiled, so that a draw can be checked without numba."""
    chances = {(arm, 0): chance for arm, chance in enumerate(probabilities)}
    return int(drawn_arm.py_func(len(chances), chances, 0, uniform))  # type: ignore[attr-defined]
