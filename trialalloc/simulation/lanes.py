"""The state of the runs in progress, and the bookkeeping on it."""

import math
from typing import Any, NamedTuple

import numpy as np

from trialalloc.compiled import inline_kernel, leaf_kernel
from trialalloc.decision.looks import ENDINGS, GO_ON, Looks, take_look
from trialalloc.policy import Floats, Integers
from trialalloc.simulation.streams import stream_of
from trialalloc.simulation.worlds import World

# How a run ends, beyond a look's endings.
FULL, BY_POLICY = len(ENDINGS), len(ENDINGS) + 1

_WHOLE = ("ending", "selected", "enrolled", "turned_away", "reported", "looks")
RUN = np.dtype([*((name, "i8") for name in _WHOLE), ("guessed", "f8")])
_LANE_WHOLE = ("stream", "stratum", "arm")
LANE = np.dtype(
    [*((n, "i8") for n in _LANE_WHOLE), *((n, "f8") for n in ("value", "arrived", "time"))]
)
PENDING = np.dtype(
    [("due", "f8"), ("value", "f8"), *((n, "i8") for n in ("number", "arm", "stratum"))]
)


class Lanes(NamedTuple):
    """Each array is by lane."""

    abandoned: Integers  # another thread sets its one entry when the results are no longer wanted
    tells_outcomes: bool  # to the policy
    current: Any  # LANE records, of the participant who is arriving
    levels: Integers
    uniforms: Floats
    margins: Integers
    memory: Floats
    tables: Floats  # what is left of the world's queues
    pending: Any  # in order of when they are due, from the run's `reported` to its `enrolled`
    enrolled: Integers  # [lane, stratum]
    frozen: Any  # [lane, stratum, arm]: the counts with which the batch began
    final: Floats  # [lane, stratum, arm]: the batch's probabilities; NaN if an arm has since gone


class Output(NamedTuple):
    runs: Any  # RUN records, with `ending` and `selected` at -1 to begin with
    arms: Any  # [run, stratum, arm] records, zero and available to begin with
    advised: Floats  # [participant, arm]: if it has rows, the probabilities, added over the runs


@leaf_kernel
def reset(lanes: Lanes, world: World, seed: int, first_run: int) -> None:
    lanes.margins.fill(0)
    lanes.memory.fill(0)
    lanes.enrolled.fill(0)
    for lane in range(len(lanes.current)):
        current = lanes.current[lane]
        current.stream, current.arrived, current.stratum = stream_of(seed, first_run + lane), 0, 0
        for arm in range(lanes.tables.shape[1]):
            for column in range(lanes.tables.shape[2]):
                lanes.tables[lane, arm, column] = world.table[arm, column]


@inline_kernel
def tally(arm: Any, value: float, is_normal: bool) -> None:
    if math.isnan(value):
        arm.missing += 1
        return
    if not is_normal:
        arm.successes += int(value)
        arm.failures += 1 - int(value)
    elif arm.observed:  # Welford's update
        arm.spread += (value - arm.total / arm.observed) ** 2 * arm.observed / (arm.observed + 1)
    arm.observed += 1
    arm.total += value


@inline_kernel
def await_outcome(pending: Any, run: Any, current: Any, due: float) -> None:
    place = run.enrolled - 1
    while place > run.reported and pending[place - 1].due > due:
        pending[place] = pending[place - 1]
        place -= 1
    entry = pending[place]
    entry.due, entry.value, entry.number = due, current.value, run.enrolled
    entry.arm, entry.stratum = current.arm, current.stratum


@leaf_kernel
def look(looks: Looks, run: Any, strata: Any, final: Floats) -> None:
    """Apply the stopping rules to the pooled strata. They take effect at once."""
    while run.looks < len(looks.schedule) and looks.schedule[run.looks] <= run.reported:
        run.looks += 1
    for k in range(len(looks.arms)):
        pooled = looks.arms[k]
        pooled.observed, pooled.total, pooled.spread = 0, 0.0, 0.0
        pooled.available = strata[0, k].available
        for stratum in range(len(strata)):
            pooled.observed += strata[stratum, k].observed
            pooled.total += strata[stratum, k].total
        for stratum in range(len(strata) * looks.is_normal):
            part = strata[stratum, k]
            offset = part.total / max(part.observed, 1) - pooled.total / max(pooled.observed, 1)
            pooled.spread += part.spread + part.observed * offset**2
    ending, run.selected = take_look(looks)
    run.ending = run.ending if ending == GO_ON else ending
    for k in range(len(looks.arms)):
        if strata[0, k].available != looks.arms[k].available:
            for stratum in range(len(strata)):
                strata[stratum, k].available, final[stratum, 0] = False, math.nan
