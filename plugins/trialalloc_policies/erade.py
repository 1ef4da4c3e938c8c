"""Hu, Zhang and He's efficient randomised adaptive design, for two arms."""

from typing import Literal, NamedTuple

from pydantic import Field

from trialalloc import InvalidInputError
from trialalloc.policy import (
    ALLOCATE,
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    View,
    hookimpl,
    kernel,
)
from trialalloc.protocol import Protocol
from trialalloc_policies.targets import fill_targets, target_code


class Constants(NamedTuple):
    target: int
    damping: float


class EradeSettings(Settings):
    target: Literal["rsihr", "neyman", "urn"] = Field(
        "rsihr", description='The share to aim for: "rsihr", "neyman" or "urn".'
    )
    damping: float = Field(
        0.5, gt=0, le=1, description="An arm above its target share gets this times that share."
    )


def prepare(settings: EradeSettings, protocol: Protocol) -> Prepared:
    if len(protocol.arms) != 2:
        raise InvalidInputError("erade is for two arms. For more, use dbcd.")
    return Prepared(Constants(target_code(settings.target, protocol), settings.damping))


@kernel
def decide(view: View, advice: Advice) -> int:
    targets = advice.scores
    allocated = fill_targets(view, view.constants.target, 0.0, targets)
    advice.probabilities[0], advice.probabilities[1] = targets[0], targets[1]
    for k in range(2):
        if view.arms[k].available and view.arms[k].allocated > targets[k] * allocated + 1e-9:
            advice.probabilities[k] = view.constants.damping * targets[k]
            advice.probabilities[1 - k] = 1 - advice.probabilities[k]
    return ALLOCATE


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="erade",
            summary="Estimate the share that each of two arms should have, and cut the "
            "chance of the one that is above it.",
            revision=1,
            reads_prior=False,
            settings=EradeSettings,
            prepare=prepare,
            decide=decide,
            score="target share",
            deterministic=False,
            balances=True,
            keeps_every_arm=True,
            counts_only=True,
            reads_number=False,
        )
    )
