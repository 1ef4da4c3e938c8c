"""Every course that a two-arm trial could take, in one forward pass of the decision step.

Outcomes are weighted as a uniform prior would predict them. That keeps every weight between 0 and
1, and the final weights serve any true rates.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from trialalloc.arrays import Floats, Integers
from trialalloc.compiled import inline_kernel, leaf_kernel
from trialalloc.decision.design import Design
from trialalloc.decision.passing import borrowed, by_reference, replaced
from trialalloc.decision.step import Rules, step
from trialalloc.errors import InvalidInputError
from trialalloc.index.waiting import Progress
from trialalloc.policy import ALLOCATE, Advice, View
from trialalloc.text import quoted

WEIGHT, GUESSES = range(2)  # the second is the first, times the right guesses so far
BLOCKS_A_CALL = 32  # few enough for Ctrl-C to be prompt


def obstacle_to_enumerating(design: Design, size: int, limit: int) -> str:
    protocol = design.protocol
    obstacles = {
        "it has more than two arms": len(protocol.arms) > 2,
        "its outcome is not binary": protocol.outcome.is_normal,
        "its policy depends on more than the counts": not design.policy.counts_only,
        "it allocates in batches": design.rules.update_every > 1,
        "it adapts within strata": bool(protocol.guardrails.adapt_within),
        "it has stopping rules": protocol.stopping is not None,
        f"its size is over {limit:,}": size > limit,
    }
    return next((obstacle for obstacle, present in obstacles.items() if present), "")


def final_weights(design: Design, size: int, progress: Progress) -> list[Floats]:
    """For each number on the first arm, the weights of [its successes, the other's successes]."""
    on_first = np.arange(size + 1)
    starts = np.append(0, np.cumsum((on_first + 1) * (size - on_first + 1)))
    weights = np.zeros((starts[-1], 2))
    weights[0, WEIGHT] = 1
    view, advice, final = design.workspace(warm=size >= 50)
    fixed = (design.rules, view, advice, final, starts, weights)
    types = (design.decide_type, *map(numba.typeof, (*fixed, 0, 0, 0)))
    advance = design.driver(_advance, types)
    for level in range(size):
        for top in range(level, -1, -BLOCKS_A_CALL):
            progress((level / size) ** 4)
            bottom = max(top - BLOCKS_A_CALL + 1, 0)
            with design.blaming_policy():
                verdict = advance(design.decide, *fixed, level, top, bottom)
            design.check_verdict(verdict, advice)
            if verdict != ALLOCATE:
                raise InvalidInputError(
                    f"{quoted(design.protocol.name)} cannot be evaluated exactly: its policy can "
                    "stop the trial, or wait."
                )
    return [weights[starts[n1] : starts[n1 + 1]].reshape(n1 + 1, -1, 2) for n1 in on_first]


@leaf_kernel
def _advance(
    decide: Callable[[View, Advice], int],
    rules: Rules,
    blank: View,
    advice: Advice,
    chances: Floats,
    starts: Integers,
    weights: Floats,
    level: int,
    top: int,
    bottom: int,
) -> int:
    """Allocate one more participant from the states with `top` down to `bottom` on the first arm.
    Going downwards, each state moves only to places that have been dealt with."""
    size, arms, final = len(starts) - 2, blank.arms, borrowed(chances, rules.width)
    view = replaced(by_reference(blank, rules.width), "number", level + 1)
    given = by_reference(advice, rules.width)
    for n1 in range(top, bottom - 1, -1):
        n2, width = level - n1, size - n1 + 1
        step_size = 1 / (n2 + 2)
        for s1 in range(n1 + 1):
            _set(arms, 0, n1, s1)
            row, mean = weights[starts[n1] + s1 * width :], (s1 + 1) / (n1 + 2)
            after_failure = weights[starts[n1 + 1] + s1 * (width - 1) :]
            after_success = after_failure[width - 1 :]
            for s2 in range(n2, -1, -1):
                if row[s2, WEIGHT] == 0:
                    continue
                _set(arms, 1, n2, s2)
                verdict = step(decide, rules, view, given, final)
                if verdict != ALLOCATE:
                    return verdict
                weight = row[s2, WEIGHT]
                row[s2, GUESSES] += weight * max(final[0], final[1])
                rate = (s2 + 1) * step_size
                for part in range(2):
                    first, second = row[s2, part] * final[0], row[s2, part] * final[1]
                    after_success[s2, part] += first * mean
                    after_failure[s2, part] += first * (1 - mean)
                    row[s2 + 1, part] += second * rate
                    row[s2, part] = second * (1 - rate)
    return ALLOCATE


@inline_kernel
def _set(arms: Any, k: int, allocated: int, successes: int) -> None:
    arm = arms[k]
    arm.allocated = arm.observed = allocated
    arm.successes, arm.failures, arm.total = successes, allocated - successes, successes
