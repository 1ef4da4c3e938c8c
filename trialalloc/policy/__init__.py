"""Everything that a policy plugin imports. docs/writing-a-policy.md is the guide."""

from trialalloc.arrays import Floats, Integers
from trialalloc.compiled import helper_kernel, kernel
from trialalloc.index.belief import expected_rate
from trialalloc.index.brackets import BRACKET_CACHE_SIZE, fill_brackets, index_bracket, pack_priors
from trialalloc.plugging import hookimpl
from trialalloc.policy.contract import Policy, Prepared, Settings, Situation
from trialalloc.policy.hooks import Register
from trialalloc.policy.normal import outcome_sd
from trialalloc.policy.ranking import bracket_order, favour_highest_index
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
    View,
)
from trialalloc.statistics.best_arm import best_of_betas, best_of_normals, beta_grid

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
    "best_of_betas",
    "best_of_normals",
    "beta_grid",
    "bracket_order",
    "expected_rate",
    "favour_highest",
    "favour_highest_index",
    "fill_brackets",
    "helper_kernel",
    "hookimpl",
    "in_proportion",
    "index_bracket",
    "kernel",
    "outcome_sd",
    "pack_priors",
]
