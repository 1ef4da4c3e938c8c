"""Everything that a policy plugin imports. docs/writing-a-policy.md is the guide."""

from trialalloc.compiled import kernel
from trialalloc.index.belief import pack_priors, posterior, posterior_mean
from trialalloc.index.brackets import BRACKET_CACHE_SIZE, gittins_bracket
from trialalloc.policy.contract import Policy, Prepared, Settings, Situation
from trialalloc.policy.hooks import Register, hookimpl
from trialalloc.policy.sharing import favour_highest, in_proportion
from trialalloc.policy.view import (
    ALLOCATE,
    ASSIGNED,
    MISSING,
    OBSERVED,
    STOP,
    WAIT,
    Advice,
    Fact,
    Floats,
    Integers,
    View,
)

__all__ = [
    "ALLOCATE",
    "ASSIGNED",
    "BRACKET_CACHE_SIZE",
    "MISSING",
    "OBSERVED",
    "STOP",
    "WAIT",
    "Advice",
    "Fact",
    "Floats",
    "Integers",
    "Policy",
    "Prepared",
    "Register",
    "Settings",
    "Situation",
    "View",
    "favour_highest",
    "gittins_bracket",
    "hookimpl",
    "in_proportion",
    "kernel",
    "pack_priors",
    "posterior",
    "posterior_mean",
]
