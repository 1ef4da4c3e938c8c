"""Everything that a policy plugin imports. docs/writing-a-policy.md is the guide."""

from trialalloc.arrays import Floats, Integers
from trialalloc.compiled import array_kernel, helper_kernel, kernel
from trialalloc.hookspecs import hookimpl
from trialalloc.index.belief import expected_rate
from trialalloc.index.brackets import BRACKET_CACHE_SIZE, fill_brackets, index_bracket, pack_priors
from trialalloc.policy.contract import Policy, Prepared, Register, Settings, Situation
from trialalloc.policy.indices import (
    IndexTable,
    fill_index_table,
    index_table,
    share_highest_index,
    table_bracket,
)
from trialalloc.policy.normal import outcome_sd, outcome_sds
from trialalloc.policy.probabilities import (
    favour_highest,
    in_proportion,
    share_highest,
    share_in_proportion,
)
from trialalloc.policy.ranking import bracket_order, favour_highest_index
from trialalloc.policy.view import (
    ALLOCATE,
    ASSIGNED,
    MISSING,
    OBSERVED,
    STOP,
    WAIT,
    Advice,
    Fact,
    ManyAdvice,
    ManyView,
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
    "IndexTable",
    "Integers",
    "ManyAdvice",
    "ManyView",
    "Policy",
    "Prepared",
    "Register",
    "Settings",
    "Situation",
    "View",
    "array_kernel",
    "best_of_betas",
    "best_of_normals",
    "beta_grid",
    "bracket_order",
    "expected_rate",
    "favour_highest",
    "favour_highest_index",
    "fill_brackets",
    "fill_index_table",
    "helper_kernel",
    "hookimpl",
    "in_proportion",
    "index_bracket",
    "index_table",
    "kernel",
    "outcome_sd",
    "outcome_sds",
    "pack_priors",
    "share_highest",
    "share_highest_index",
    "share_in_proportion",
    "table_bracket",
]
