"""For the tests of a plugin: the conformance kit, and a policy's answer after any history."""

from trialalloc.testing.conformance import Conformance
from trialalloc.testing.histories import probabilities_after
from trialalloc.testing.outcomes import assert_outcome_type_conforms, check_outcome_type
from trialalloc.testing.policies import assert_conforms, check_policy

__all__ = [
    "Conformance",
    "assert_conforms",
    "assert_outcome_type_conforms",
    "check_outcome_type",
    "check_policy",
    "probabilities_after",
]
