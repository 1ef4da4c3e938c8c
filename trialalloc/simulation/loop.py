"""The one trial loop. It runs compiled, or from this source when the policy is plain Python."""

from collections.abc import Callable
from typing import NamedTuple

from trialalloc.compiled import leaf_kernel
from trialalloc.decision.passing import borrowed
from trialalloc.decision.step import Rules, draw, step
from trialalloc.policy import (
    ALLOCATE,
    ASSIGNED,
    MISSING,
    OBSERVED,
    STOP,
    Advice,
    Fact,
    Floats,
    Integers,
    View,
)
from trialalloc.simulation.streams import DRAW, FACTOR, OUTCOME, POLICY, stream_of, uniform

# The columns of a pool and of a run's tally, and the outcomes on a tape.
SUCCESSES, FAILURES, LOST = range(3)


class World(NamedTuple):
    """Where participants and their outcomes come from. Each outcome is known at once."""

    size: int
    level_counts: Integers  # for each factor; its levels are equally common
    pools: Floats  # [arm, outcome] weights: true rates, or recorded participants
    used_up: float  # 1 to draw from the pools without replacement, else 0
    tape: Integers  # [participant, (arm, outcome)]; if it has rows, they are what happens


class Output(NamedTuple):
    tallies: Integers  # [run, arm, outcome]
    advised: Floats  # [participant, arm]: with a tape, the probabilities at each step
    left: Floats  # what remains of the pools in the current run


@leaf_kernel
def run_trials(
    decide: Callable[[View, Advice], int],
    observe: Callable[[Fact, Floats, Floats], None],
    rules: Rules,
    world: World,
    seed: int,
    first_run: int,
    start: View,
    advice: Advice,
    final: Floats,
    output: Output,
) -> int:
    """Run a trial for each row of `output.tallies`. Returns ALLOCATE, or the verdict at fault."""
    _, arms, _, margins, _, _, _, scratch, _ = start
    levels, uniforms = borrowed(start.levels), borrowed(start.uniforms)
    constants, memory, left = borrowed(start.constants), borrowed(start.memory), output.left
    for run in range(len(output.tallies)):
        stream = stream_of(seed, first_run + run)
        _reset(start, world, left)
        for number in range(1, world.size + 1):
            for factor in range(len(levels)):
                share = uniform(stream, number, FACTOR + factor)
                levels[factor] = int(share * world.level_counts[factor])
            for purpose in range(len(uniforms)):
                uniforms[purpose] = uniform(stream, number, POLICY + purpose)
            view = View(number, arms, levels, margins, uniforms, constants, memory, scratch, False)
            verdict = step(decide, rules, view, advice, final)
            if verdict == STOP:
                break
            if verdict != ALLOCATE:
                return verdict
            if len(world.tape):
                arm, outcome = world.tape[number - 1, 0], world.tape[number - 1, 1]
                for k in range(len(arms)):
                    output.advised[number - 1, k] = final[k]
            else:
                arm = draw(final, uniform(stream, number, DRAW))
                outcome = _take(left, arm, world.used_up, uniform(stream, number, OUTCOME))
            arms[arm].allocated += 1
            arms[arm].successes += outcome == SUCCESSES
            arms[arm].failures += outcome == FAILURES
            arms[arm].missing += outcome == LOST
            for factor in range(len(levels)):
                margins[factor, levels[factor], arm] += 1
            if len(memory):
                kind, value = MISSING if outcome == LOST else OBSERVED, 1.0 * (outcome == SUCCESSES)
                observe(Fact(ASSIGNED, number, arm, 0.0, levels, uniforms), constants, memory)
                observe(Fact(kind, number, arm, value, levels, uniforms), constants, memory)
        for k in range(len(arms)):
            output.tallies[run, k, SUCCESSES] = arms[k].successes
            output.tallies[run, k, FAILURES] = arms[k].failures
            output.tallies[run, k, LOST] = arms[k].missing
    return ALLOCATE


@leaf_kernel
def _reset(view: View, world: World, left: Floats) -> None:
    view.margins.fill(0)
    view.memory.fill(0)
    for k in range(len(view.arms)):
        arm = view.arms[k]
        arm.allocated = arm.successes = arm.failures = arm.missing = 0
        for outcome in range(3):
            left[k, outcome] = world.pools[k, outcome]


@leaf_kernel
def _take(left: Floats, arm: int, used_up: float, share: float) -> int:
    """Draw an outcome from an arm's pool. Without replacement, that is a shuffled queue."""
    known = left[arm, SUCCESSES] + left[arm, FAILURES]
    position = share * (known + left[arm, LOST])
    outcome = int(position >= left[arm, SUCCESSES]) + int(position >= known)
    if used_up:
        left[arm, outcome] -= used_up
    return outcome
