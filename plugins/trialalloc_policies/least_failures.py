"""Kelly's (1981) least failures rule: the limit of the Gittins rule as the discount nears 1."""

import numpy as np

from trialalloc.policy import (
    Floats,
    ManyAdvice,
    ManyView,
    Policy,
    Register,
    hookimpl,
    share_highest,
)

ONE_FAILURE = 2.0**32  # outweighs any number of successes


def decide_many(view: ManyView, constants: Floats, advice: ManyAdvice) -> None:
    ranks = np.multiply(view.failures, -ONE_FAILURE, out=advice.scores)
    ranks += view.successes
    share_highest(view, advice, ranks)
    if view.explain:
        advice.scores[:] = view.failures


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="least-failures",
            summary="Give the arm with the fewest failures; among those, the most successes.",
            revision=1,
            reads_prior=False,
            decide_many=decide_many,
            score="failures",
            counts_only=True,
            reads_number=False,
            outcomes=("binary", "ordinal"),
        )
    )
