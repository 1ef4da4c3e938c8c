"""What a policy is given, and what it gives back: for one trial, or for many runs at once."""

from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Bools, Floats, Integers

# A policy's signals.
ALLOCATE = 0  # draw this participant's arm from the probabilities
WAIT = 1  # refuse for now: a pending outcome is needed
STOP = 2  # end enrolment, and select an arm; the probabilities say which

# The kinds of fact.
ASSIGNED = 0
OBSERVED = 1
MISSING = 2

# `observed` counts the known outcomes, and `total` adds them up, a success being 1. For a normal
# outcome, `spread` is their sum of squared distances from their mean, and higher is always better:
# where the protocol says that lower is, a policy sees the outcomes negated.
_COUNTS = ("allocated", "successes", "failures", "observed", "pending", "missing")
# The last two are only for a policy that `reads_posteriors`, and are NaN while too little is known.
_REALS = ("total", "spread", "posterior_mean", "posterior_sd")
ARM = np.dtype(
    [*((name, "i8") for name in _COUNTS), *((name, "f8") for name in _REALS), ("available", "?")],
    align=True,
)

# A tuple with an item for each arm, so that the number of arms is part of a kernel's types. Only
# then can a loop over runs, with loops over arms inside it, be vectorised. With many arms it is
# empty, and one kernel serves them all: write `len(width) or len(array)`.
Width = tuple[int, ...]
WIDEST = 4


def width_of(arms: int) -> Width:
    return (0,) * arms if arms <= WIDEST else ()


class View(NamedTuple):
    """What is known as a participant arrives. Only `scratch` may be written to."""

    number: int  # this participant's place, from 1; in their stratum, if strata adapt separately
    arms: Any  # a record for each arm, with the fields of ARM: `view.arms[k].successes`
    levels: Integers  # this participant's level of each factor
    margins: Integers  # participants so far, by [factor, level, arm]
    uniforms: Floats  # one for each purpose in `Prepared.uniforms`
    constants: Any
    memory: Floats
    scratch: Floats
    explain: bool  # the scores will be kept, so they are worth computing accurately


class Advice(NamedTuple):
    """One entry for each arm, for `decide` to fill."""

    probabilities: Floats  # zero to begin with
    scores: Floats  # whatever explains the decision; NaN for none


class ManyView(NamedTuple):
    """The same for many runs. Arrays are [arm, run], unless a comment says otherwise."""

    width: Width
    number: Integers  # [run]
    deciding: Bools  # [run]: the advice for any other is ignored, so it need not be worked out
    allocated: Floats
    successes: Floats
    failures: Floats
    observed: Floats
    pending: Floats
    missing: Floats
    total: Floats
    spread: Floats
    available: Bools
    sums: Floats  # [sum, arm, run]: as the outcome's type keeps them
    posteriors: Floats  # [2, arm, run]: means and sds; empty unless the policy `reads_posteriors`
    levels: Integers  # [factor, run]
    margins: Integers  # [run, factor, level, arm]
    uniforms: Floats  # [purpose, run]
    memory: Floats  # [run, number]
    scratch: Floats  # [run, number] if it follows a trial, and otherwise one row for them all
    explain: bool


class ManyAdvice(NamedTuple):
    """For `decide_many` to fill."""

    probabilities: Floats  # [arm, run]: zero to begin with
    scores: Floats  # [arm, run]: needed only to `explain`
    signals: Any  # [run]: ALLOCATE to begin with


class Fact(NamedTuple):
    """Something that happened to one participant."""

    kind: int
    number: int
    arm: int  # the arm really assigned, which may not be the one advised
    value: float  # of an OBSERVED outcome: as it counts towards `total`
    levels: Integers
    uniforms: Floats  # those that `decide` was given for this participant
