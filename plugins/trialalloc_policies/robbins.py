"""Robbins's (1952) rule, as Kelly (1981, Remark 4.13) states it for any number of arms."""

import math
from typing import NamedTuple

from pydantic import Field

from trialalloc.policy import (
    ALLOCATE,
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    Situation,
    View,
    favour_highest,
    hookimpl,
    kernel,
)
from trialalloc.protocol import Guardrails, Protocol


class Constants(NamedTuple):
    spacing: int


class RobbinsSettings(Settings):
    spacing: int = Field(
        1,
        ge=1,
        le=1_000_000,
        description="Forced round r = 0, 1, 2, ... starts after spacing * arms * r^2 participants.",
    )


def prepare(settings: RobbinsSettings, protocol: Protocol) -> Prepared:
    return Prepared(Constants(settings.spacing))


@kernel
def decide(view: View, advice: Advice) -> int:
    arms = view.arms
    for k in range(len(arms)):
        advice.scores[k] = arms[k].successes / max(arms[k].successes + arms[k].failures, 1)
    forced = _forced_arm(view.number, len(arms), view.constants.spacing)
    if forced >= 0 and arms[forced].available:
        advice.probabilities[forced] = 1
        return ALLOCATE
    return favour_highest(view, advice, advice.scores)


@kernel
def _forced_arm(number: int, arms: int, spacing: int) -> int:
    """The arm whose turn it is, or -1 between rounds."""
    latest_round = int(math.sqrt((number - 1) / (spacing * arms)))
    place = number - 1 - spacing * arms * latest_round**2
    return place if place < arms else -1


def reason(settings: RobbinsSettings, situation: Situation) -> str:
    if (
        _forced_arm(
            1 + sum(arm.allocated for arm in situation.counts.values()),
            len(situation.counts),
            settings.spacing,
        )
        >= 0
    ):
        return "This participant fell in a forced round."
    return "This participant fell between forced rounds, so it went by the success rates."


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="robbins",
            summary="Give the arm with the best success rate so far, except in ever rarer "
            "forced rounds that give each arm in turn.",
            revision=1,
            reads_prior=False,
            settings=RobbinsSettings,
            prepare=prepare,
            decide=decide,
            reason=reason,
            score="success rate",
            counts_only=True,
            symmetric=False,
            guardrails=set(Guardrails.model_fields) - {"update_every"},  # a round cannot wait
        )
    )
