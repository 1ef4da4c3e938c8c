"""Wei and Durham's urn, drawn with replacement."""

from typing import Any

from pydantic import Field

from trialalloc.policy import (
    Floats,
    ManyAdvice,
    ManyView,
    Policy,
    Register,
    Settings,
    array_kernel,
    hookimpl,
    share_in_proportion,
)


class UrnSettings(Settings):
    initial: float = Field(1.0, gt=0, le=1e6, description="Balls of each arm to begin with.")
    added: float = Field(1.0, ge=0, le=1e6, description="Balls added for each outcome.")


def decide_many(view: ManyView, urn: Any, advice: ManyAdvice) -> None:
    _count_balls(view.width, view.successes, view.failures, urn.initial, urn.added, advice.scores)
    share_in_proportion(view, advice, advice.scores)


@array_kernel
def _count_balls(
    width: Any, successes: Floats, failures: Floats, initial: float, added: float, balls: Floats
) -> None:
    arms = len(width) or len(balls)
    for run in range(balls.shape[1]):
        failed = 0.0
        for k in range(arms):
            failed += failures[k, run]
        for k in range(arms):
            earned = successes[k, run] + (failed - failures[k, run]) / (arms - 1)
            balls[k, run] = initial + added * earned


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="randomised-play-the-winner",
            summary="Draw from an urn, to which a success adds balls of its own arm, and a "
            "failure adds balls of the others.",
            revision=1,
            reads_prior=False,
            settings=UrnSettings,
            decide_many=decide_many,
            score="balls",
            deterministic=False,
            keeps_every_arm=True,
            counts_only=True,
            reads_number=False,
        )
    )
