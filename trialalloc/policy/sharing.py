"""The two usual ways to turn scores into probabilities. Both pass over unavailable arms."""

import math

from trialalloc.arrays import Floats
from trialalloc.compiled import kernel
from trialalloc.policy.view import ALLOCATE, Advice, View


@kernel
def favour_highest(view: View, advice: Advice, values: Floats) -> int:
    """Share all the probability evenly among the arms with the highest of `values`."""
    arms, chances, highest, leaders = view.arms, advice.probabilities, -math.inf, 0.0
    for k in range(len(arms)):
        highest = max(highest, values[k] if arms[k].available else -math.inf)
    for k in range(len(arms)):
        chances[k] = 1.0 if arms[k].available & (values[k] >= highest) else 0.0
        leaders += chances[k]
    if leaders > 1:
        for k in range(len(arms)):
            chances[k] /= leaders
    return ALLOCATE


@kernel
def in_proportion(view: View, advice: Advice, weights: Floats) -> int:
    """Give each arm a probability in proportion to its weight, or evenly if all weigh nothing."""
    arms, total = view.arms, 0.0
    for k in range(len(arms)):
        if weights[k] < 0:
            raise ValueError("in_proportion needs weights that are not negative")
        total += weights[k] * arms[k].available
    if total == 0:
        return favour_highest(view, advice, weights)
    for k in range(len(arms)):
        advice.probabilities[k] = weights[k] * arms[k].available / total
    return ALLOCATE
