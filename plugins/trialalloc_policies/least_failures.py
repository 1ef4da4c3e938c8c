"""Kelly's (1981) least failures rule: the limit of the Gittins rule as the discount nears 1."""

from trialalloc.policy import Advice, Policy, Register, View, favour_highest, hookimpl, kernel

ONE_FAILURE = 2.0**32  # outweighs any number of successes


@kernel
def decide(view: View, advice: Advice) -> int:
    for k in range(len(view.arms)):
        arm = view.arms[k]
        advice.probabilities[k] = arm.successes - ONE_FAILURE * arm.failures
        advice.scores[k] = arm.failures
    return favour_highest(view, advice, advice.probabilities)


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="least-failures",
            summary="Give the arm with the fewest failures; among those, the most successes.",
            revision=1,
            decide=decide,
            score="failures",
            counts_only=True,
        )
    )
