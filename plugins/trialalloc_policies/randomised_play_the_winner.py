"""Wei and Durham's urn, drawn with replacement."""

from pydantic import Field

from trialalloc.policy import (
    Advice,
    Policy,
    Register,
    Settings,
    View,
    hookimpl,
    in_proportion,
    kernel,
)

INITIAL, ADDED = range(2)


class UrnSettings(Settings):
    initial: float = Field(1.0, gt=0, le=1e6, description="Balls of each arm to begin with.")
    added: float = Field(1.0, ge=0, le=1e6, description="Balls added for each outcome.")


@kernel
def decide(view: View, advice: Advice) -> int:
    arms, failures = view.arms, 0
    for k in range(len(arms)):
        failures += arms[k].failures
    for k in range(len(arms)):
        earned = arms[k].successes + (failures - arms[k].failures) / (len(arms) - 1)
        advice.scores[k] = view.constants[INITIAL] + view.constants[ADDED] * earned
    return in_proportion(view, advice, advice.scores)


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="randomised-play-the-winner",
            summary="Draw from an urn, to which a success adds balls of its own arm, and a "
            "failure adds balls of the others.",
            revision=1,
            settings=UrnSettings,
            decide=decide,
            score="balls",
            deterministic=False,
            keeps_every_arm=True,
            counts_only=True,
        )
    )
