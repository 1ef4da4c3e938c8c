"""The forward-looking Gittins index rule (Villar, Wason and Bowden, 2015), computed exactly."""

from functools import partial

import numpy as np
from pydantic import Field

from trialalloc import InvalidInputError
from trialalloc.policy import (
    ALLOCATE,
    BRACKET_CACHE_SIZE,
    Advice,
    Policy,
    Prepared,
    Register,
    Settings,
    View,
    fill_brackets,
    hookimpl,
    in_proportion,
    kernel,
    pack_priors,
)
from trialalloc.protocol import Guardrails, Protocol
from trialalloc_policies.lookahead import fill_expected_pulls

# Constants: the priors, a quadrature rule for breaking ties, then these.
CONTROL, BLOCK, DISCOUNT = range(-3, 0)


class ForwardSettings(Settings):
    block: int = Field(10, ge=1, le=100, description="Participants between updates.")
    discount: float = Field(0.99, ge=0.5, le=0.99999, description="Of the Gittins rule.")
    controlled: bool = Field(
        False, description="Fix the control's chance at 1 / arms, and share the rest by the rule."
    )


def prepare(settings: ForwardSettings, protocol: Protocol) -> Prepared:
    if settings.controlled and protocol.control is None:
        raise InvalidInputError("The controlled form needs the protocol to name its control.")
    nodes, weights = np.polynomial.legendre.leggauss(_nodes(len(protocol.arms)))
    control = protocol.control_number if settings.controlled else -1
    ending = [*(nodes + 1) / 2, *weights / 2, control, settings.block, settings.discount]
    return Prepared(
        [*pack_priors(protocol.priors), *ending],
        scratch=BRACKET_CACHE_SIZE,
        warm_up=partial(fill_brackets, protocol.priors, protocol.size, settings.discount),
        update_every=settings.block,
        deterministic=settings.block == 1 and not settings.controlled,
    )


@kernel
def decide(view: View, advice: Advice) -> int:
    arms, constants, control = view.arms, view.constants, int(view.constants[CONTROL])
    competing, rivals = np.empty(len(arms), np.bool_), 0
    for k in range(len(arms)):
        competing[k] = arms[k].available and k != control
        rivals += competing[k]
    if rivals == 0:
        return in_proportion(view, advice, advice.probabilities)
    nodes = _nodes(len(arms))
    rule = constants[CONTROL - 2 * nodes : CONTROL]
    fill_expected_pulls(
        view, competing, int(constants[BLOCK]), constants[DISCOUNT], rule, advice.scores
    )
    if control >= 0:
        advice.scores[control] = constants[BLOCK] / rivals
    in_proportion(view, advice, advice.scores)
    for k in range(len(arms)):
        advice.scores[k] = advice.probabilities[k] * constants[BLOCK]
    return ALLOCATE


@kernel
def _nodes(arms: int) -> int:
    return arms // 2 + 1


@hookimpl
def register_policies(register: Register) -> None:
    register(
        Policy(
            name="flgi",
            summary="For each block, give an arm the share of it that the Gittins rule "
            "would be expected to give.",
            revision=1,
            settings=ForwardSettings,
            prepare=prepare,
            decide=decide,
            score="expected places in block",
            deterministic=False,
            counts_only=True,
            guardrails=set(Guardrails.model_fields) - {"update_every"},  # that is its block
        )
    )
