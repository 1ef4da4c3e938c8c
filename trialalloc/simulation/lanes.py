"""The state of the runs in progress, and the bookkeeping on it."""

import math
from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Floats, Integers
from trialalloc.compiled import inline_kernel, leaf_kernel
from trialalloc.decision.looks import ENDINGS, GO_ON, Looks, take_look
from trialalloc.simulation.streams import stream_of
from trialalloc.simulation.worlds import World

# How a run ends, beyond a look's endings.
FULL, BY_POLICY = len(ENDINGS), len(ENDINGS) + 1

_WHOLE = ("ending", "selected", "enrolled", "turned_away", "reported", "looks")
RUN = np.dtype([*((name, "i8") for name in _WHOLE), ("guessed", "f8")])
_PERSON = [
    *((name, "i8") for name in ("number", "row", "arm", "stratum")),
    *((name, "f8") for name in ("value", "time", "due")),
]
PERSON = np.dtype(_PERSON)
LANE = np.dtype([*_PERSON, ("stream", "i8"), ("arrived", "f8")])
THAWED = -1  # in place of the first arm's number allocated, if a batch has no counts yet


class Lanes(NamedTuple):
    """Each array is by lane."""

    abandoned: Integers  # another thread sets its one entry when the results are no longer wanted
    tells_outcomes: bool  # to the policy
    current: Any  # LANE records, of the participant who is arriving
    levels: Integers
    uniforms: Floats
    margins: Integers
    memory: Floats
    order: Integers  # of the tape's rows, as shuffled so far
    taken: Integers  # [lane, arm]: from each queue
    offered: Any  # [lane, arm]: the counts, with the arms that this participant can have
    pending: Any  # PERSON records, whose outcomes are awaited
    enrolled: Integers  # [lane, stratum]
    final: Floats  # [lane, stratum, arm]: the batch's probabilities; NaN if they no longer hold


class Output(NamedTuple):
    runs: Any  # RUN records, with `ending` and `selected` at -1 to begin with
    arms: Any  # [run, stratum, arm] records, zero and available to begin with
    frozen: Any  # the same, for the counts with which each batch began
    # These are filled in if they have rows.
    advised: Floats  # [participant, arm]: the probabilities, added over the runs
    trace: Any  # [run, participant]: PERSON records
    levels: Integers  # [run, participant, factor]
    latest: Floats  # [run, arm]: the last participant's probabilities


@leaf_kernel
def reset(lanes: Lanes, world: World, seed: int, first_run: int) -> None:
    lanes.margins.fill(0)
    lanes.memory.fill(0)
    lanes.enrolled.fill(0)
    lanes.taken.fill(0)
    lanes.final.fill(math.nan)
    for lane in range(len(lanes.current)):
        current = lanes.current[lane]
        current.stream, current.arrived, current.stratum = stream_of(seed, first_run + lane), 0, 0
        for place in range(lanes.order.shape[1]):
            lanes.order[lane, place] = world.tape.order[place]


@inline_kernel
def copy_person(to: Any, source: Any) -> None:
    to.number, to.row, to.arm, to.stratum = source.number, source.row, source.arm, source.stratum
    to.value, to.time, to.due = source.value, source.time, source.due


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
