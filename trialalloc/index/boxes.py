"""Weitzman's search among boxes that cost something to open, as in Weber's slides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.index.prizes import Prize, as_prize, integral
from trialalloc.index.sweep import Floats


class Box(NamedTuple):
    prize: Any  # a Prize, or a frozen SciPy distribution
    cost: float


@dataclass(frozen=True)
class Search:
    reservation_values: list[float]  # in the order given
    order: list[int]  # in which to open them, until a prize is at least the next one's value
    value: float  # the expected prize taken, less the costs


def reservation_value(prize: Any, cost: float, discount: float = 1.0) -> float:
    """The prize in hand z at which opening the box is just worthwhile:
    z = discount * E max(prize, z) - cost."""
    prize, cost = as_prize(prize), checks.number(cost, "cost", 0)
    discount = checks.discount(discount, or_one=True)
    if cost == 0 and discount == 1:
        if prize.highest == math.inf:
            raise InvalidInputError("A free box with no highest prize has no reservation value.")
        return float(prize.highest)
    level = discount * prize.mean - cost
    while True:  # Newton's method climbs a convex function's root from below
        chance, gain = prize.beyond(level)
        surplus = discount * gain - cost - (1 - discount) * level
        step = surplus / (1 - discount + discount * chance) if surplus > 0 else 0.0
        level += step
        if step <= 1e-14 * (abs(level) + gain):
            return float(level)


def pandora(boxes: Sequence[Box], discount: float = 1.0, in_hand: float | None = None) -> Search:
    """The best search. It ends by taking the best prize found, or else `in_hand` if there is one.

    Opening a box takes one step, and is paid for at its start.
    """
    if not boxes:
        raise InvalidInputError("Give at least one box.")
    reserves = [reservation_value(prize, cost, discount) for prize, cost in boxes]
    prizes = [as_prize(prize) for prize, _ in boxes]
    floor = -math.inf if in_hand is None else checks.number(in_hand, "in_hand")

    def nothing_above(level: Floats) -> Floats:
        """E discount^(boxes opened), counted where the search has not found more than `level`."""
        weight = np.ones_like(level)
        for prize, reserve in zip(prizes, reserves, strict=True):
            weight *= np.where(reserve <= level, 1, discount * prize.at_most(level))
        return weight

    top = max(*reserves, floor)
    landmarks = np.concatenate([reserves, *(prize.landmarks for prize in prizes)])
    edges = np.unique(landmarks.clip(floor, top))
    if all(isinstance(prize, Prize) for prize in prizes):  # a step function
        shortfall = float(np.diff(edges) @ nothing_above(edges[:-1]))
    else:
        shortfall = integral(nothing_above, edges)
    order = sorted(range(len(boxes)), key=reserves.__getitem__, reverse=True)
    return Search(reserves, order, top - shortfall)
