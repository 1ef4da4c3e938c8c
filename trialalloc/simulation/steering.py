"""Where a tape of real participants overrules the trial loop."""

import math
from typing import Any

from trialalloc.arrays import Floats
from trialalloc.compiled import shared_source
from trialalloc.simulation.lanes import THAWED, Lanes, Output
from trialalloc.simulation.streams import KEEP, uniform
from trialalloc.simulation.worlds import SHADOW, STREAM, World


@shared_source
def is_settled(world: World, lanes: Lanes, lane: int, output: Output, first: int) -> bool:
    """Give the arm, if an earlier stage chose it or it was allocated elsewhere."""
    current = lanes.current[lane]
    if current.row < world.tape.resumed:
        row = world.tape.rows[current.row]  # An entered arm may since have been corrected.
        current.arm = row.arm if row.fixed else output.trace[first + lane, current.row].arm
    elif world.tape.rows[current.row].fixed:
        current.arm = world.tape.rows[current.row].arm
        lanes.final[lane, current.stratum, 0] = math.nan
        if len(output.frozen):
            output.frozen[first + lane, current.stratum, 0].allocated = THAWED
    return bool(current.arm >= 0)


@shared_source
def offer(offered: Any, arms: Any, available: Any) -> Any:
    """If a rerun's looks have dropped every arm that this person could have, offer the rest."""
    count = 0
    for k in range(len(arms)):
        offered[k] = arms[k]
        offered[k].available &= available[k]
        count += offered[k].available
    for k in range(len(arms) * (count == 0)):
        offered[k].available = arms[k].available
    return offered


@shared_source
def is_enrolled(
    world: World, output: Output, run: int, current: Any, arrival: int, final: Floats
) -> bool:
    """Let the tape have its say on the arm that was drawn."""
    if world.source == STREAM:
        row = world.tape.rows[current.row]
        if row.arm != current.arm or uniform(current.stream, arrival, KEEP) >= row.keep:
            current.arm = -1
            return False
    elif world.source == SHADOW:
        current.arm = world.tape.rows[current.row].arm
    for k in range(len(final) * (len(output.advised) > 0)):
        output.advised[current.number - 1, k] += final[k]
    for k in range(len(final) * (len(output.latest) > 0)):
        output.latest[run, k] = final[k]
    return True
