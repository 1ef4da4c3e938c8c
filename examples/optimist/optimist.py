"""A trialalloc policy: the best success rate, after adding some imagined successes to each arm."""

from pydantic import Field

from trialalloc.policy import Policy, Settings, favour_highest, hookimpl, kernel


class OptimistSettings(Settings):
    bonus: float = Field(2.0, gt=0, description="Imagined successes on every arm.")


@kernel
def decide(view, advice):
    bonus = view.constants[0]
    for k, arm in enumerate(view.arms):
        advice.scores[k] = (arm.successes + bonus) / (arm.observed + bonus)
    return favour_highest(view, advice, advice.scores)


@hookimpl
def register_policies(register):
    register(
        Policy(
            name="optimist",
            summary="Give the arm with the best success rate, looking on the bright side.",
            revision=1,
            settings=OptimistSettings,
            decide=decide,
            counts_only=True,
        )
    )
