"""The one adapter from a policy that is written for one trial to one that serves many runs.

It is compiled together with the policy, or runs as plain Python if the policy does.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Floats, Integers, read_only
from trialalloc.compiled import adapter_for, is_compiled, unowned
from trialalloc.policy import ALLOCATE, MISSING, OBSERVED, STOP, WAIT, Advice, Fact, View
from trialalloc.policy.view import ARM, ManyAdvice, ManyView

NOT_A_SIGNAL = -1


class Room(NamedTuple):
    """Where one run's values are laid out."""

    arms: Any
    levels: Integers
    uniforms: Floats
    probabilities: Floats
    scores: Floats
    # The first three again, as a policy is given them.
    arms_shown: Any
    levels_shown: Integers
    uniforms_shown: Floats


def room_for(arms: int, factors: int, uniforms: int) -> Room:
    inputs = np.zeros(arms, ARM).view(np.recarray), np.zeros(factors, np.int64), np.zeros(uniforms)
    return Room(*inputs, np.zeros(arms), np.zeros(arms), *map(read_only, inputs))


@functools.cache
def lift_decide(decide: Callable[[View, Advice], int]) -> Callable[..., None]:
    def decide_each(many: ManyView, constants: Any, advice: ManyAdvice, room: Room) -> None:
        width = many.width
        arms = room.arms
        count = len(width) or len(arms)
        own = Advice(unowned(room.probabilities, width), unowned(room.scores, width))
        for run in range(len(many.deciding)):
            if not many.deciding[run]:
                continue
            for k in range(count):
                arm = arms[k]
                arm.allocated = many.allocated[k, run]
                arm.successes = many.successes[k, run]
                arm.failures = many.failures[k, run]
                arm.observed = many.observed[k, run]
                arm.pending = many.pending[k, run]
                arm.missing = many.missing[k, run]
                arm.total = many.total[k, run]
                arm.spread = many.spread[k, run]
                arm.available = many.available[k, run]
                own.probabilities[k] = 0.0
                own.scores[k] = math.nan
            for k in range(count if len(many.posteriors) else 0):
                arms[k].posterior_mean = many.posteriors[0, k, run]
                arms[k].posterior_sd = many.posteriors[1, k, run]
            for factor in range(len(room.levels)):
                room.levels[factor] = many.levels[factor, run]
            for purpose in range(len(room.uniforms)):
                room.uniforms[purpose] = many.uniforms[purpose, run]
            view = View(
                many.number[run],
                unowned(room.arms_shown, width),
                unowned(room.levels_shown, ()),
                unowned(many.margins[run], ()),
                unowned(room.uniforms_shown, ()),
                unowned(constants, ()),
                unowned(many.memory[run], ()),
                unowned(many.scratch[min(run, len(many.scratch) - 1)], ()),
                many.explain,
            )
            signal = decide(view, own)
            if signal != ALLOCATE:
                advice.signals[run] = signal if signal in (WAIT, STOP) else NOT_A_SIGNAL
            for k in range(count):
                advice.probabilities[k, run] = own.probabilities[k]
                advice.scores[k, run] = own.scores[k]

    return adapter_for(decide, decide_each) if is_compiled(decide) else decide_each


class Facts(NamedTuple):
    """Each array is by fact. One with an arm of -1 is passed over."""

    kinds: Integers  # ASSIGNED or OBSERVED; the second is MISSING if its value is NaN
    numbers: Integers
    arms: Integers
    values: Floats
    levels: Integers  # [factor, fact]
    uniforms: Floats  # [purpose, fact]


@functools.cache
def lift_observe(observe: Callable[[Fact, Any, Floats], None]) -> Callable[..., None]:
    """`memory` has a row for each fact, as for many runs; or one, for a trial's facts in turn."""

    def observe_each(facts: Facts, constants: Any, memory: Floats, room: Room) -> None:
        for each in range(len(facts.arms)):
            if facts.arms[each] < 0:
                continue
            for factor in range(len(room.levels)):
                room.levels[factor] = facts.levels[factor, each]
            for purpose in range(len(room.uniforms)):
                room.uniforms[purpose] = facts.uniforms[purpose, each]
            kind, value = facts.kinds[each], facts.values[each]
            if kind == OBSERVED and math.isnan(value):
                kind = MISSING
            fact = Fact(
                kind,
                facts.numbers[each],
                facts.arms[each],
                value if kind == OBSERVED else 0.0,
                unowned(room.levels_shown, ()),
                unowned(room.uniforms_shown, ()),
            )
            observe(fact, unowned(constants, ()), unowned(memory[min(each, len(memory) - 1)], ()))

    return adapter_for(observe, observe_each) if is_compiled(observe) else observe_each
