"""What a policy declares about itself."""

import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from trialalloc.arrays import Floats, Integers, read_only
from trialalloc.policy.view import Advice, Fact, ManyAdvice, ManyView, View
from trialalloc.protocol import STRICT, Guardrails, Protocol, Tally
from trialalloc.text import clean_name, listed

MAX_UNIFORMS = 32


class Settings(BaseModel):
    """Subclass this with a typed field for each key that the policy takes under [policy]."""

    model_config = STRICT

    def defaults_for(self, protocol: Protocol) -> dict[str, Any]:
        """Values for the settings whose defaults depend on the protocol, to go on the record."""
        return {}


@dataclass(frozen=True)
class Prepared:
    """What a policy needs for one protocol."""

    constants: Any = ()  # a named tuple, of a class that the module defines; or a list of numbers
    memory: int = 0  # how many numbers `observe` keeps; they start at zero
    scratch: int = 0  # the size of a cache that is never stored, and must never change an answer
    uniforms: Sequence[str] = ()  # the purposes for which the policy wants random numbers
    update_every: int = 1  # for a counts-only policy that plans for batches of this size
    deterministic: bool | None = None  # where that depends on the settings
    ignores_outcomes: bool = False  # so `observe` need not hear them, and it is not adaptive
    reads_posteriors: bool = False  # as the outcome's type works them out
    scratch_follows_trial: bool = False  # each run then has its own
    warm_up: Callable[[Floats], None] | None = None  # fills an empty scratch, before many trials

    def __post_init__(self) -> None:
        if not all(isinstance(n, numbers.Integral) and n >= 0 for n in (self.memory, self.scratch)):
            raise ValueError("memory and scratch are sizes: how many numbers, each starting at 0")
        if isinstance(self.uniforms, str) or len(set(self.uniforms)) != len(self.uniforms):
            raise ValueError("uniforms must be a list of distinct purposes")
        if len(self.uniforms) > MAX_UNIFORMS:
            raise ValueError(f"at most {MAX_UNIFORMS} uniforms can be had for one decision")


@dataclass(frozen=True)
class Situation:
    """A past decision, for putting into words. The mappings are by arm name."""

    protocol: Protocol
    number: int
    counts: Mapping[str, Tally]
    scores: Mapping[str, float | None]
    favoured: Sequence[str]  # the arms to which the policy gave its highest probability


def settings_as_constants(settings: Settings, by_name: bool) -> Prepared:
    if not all(isinstance(value, numbers.Real) for _, value in settings):
        raise TypeError("a policy whose settings are not all numbers needs its own prepare")
    values = {name: float(value) for name, value in settings}
    if not (by_name and values):
        return Prepared(list(values.values()))
    record = np.array([tuple(values.values())], [(name, np.float64) for name in values])
    return Prepared(read_only(record.view(np.recarray))[0])


@dataclass(frozen=True, kw_only=True)
class Policy:
    name: str
    summary: str  # the rule in one plain sentence, for `policies` and `explain`
    revision: int  # raise it whenever a decision could come out differently
    # It has one of these two.
    decide: Callable[[View, Advice], int] | None = None
    decide_many: Callable[[ManyView, Any, ManyAdvice], None] | None = None
    settings: type[Settings] = Settings
    prepare: Callable[[Any, Protocol], Prepared] | None = None
    observe: Callable[[Fact, Any, Floats], None] | None = None
    reason: Callable[[Any, Situation], str] | None = None
    # How this revision's advice is known to be wrong for a protocol, if it is.
    known_fault: Callable[[Protocol], str | None] | None = None
    # Given the settings, the protocol, and a file's arms and [participant, factor] levels: the
    # first row that it could not have given. Only a policy with uniforms of its own needs this.
    first_impossible: Callable[[Any, Protocol, Integers, Integers], int | None] | None = None
    score: str | Callable[[Any, Situation], str] = "score"  # a column heading for the scores
    deterministic: bool = True  # apart from ties, the next arm follows from what is known
    counts_only: bool = False  # the decision depends on nothing but `view.arms`
    reads_number: bool = True  # if not, one decision can serve a whole batch
    keeps_every_arm: bool = False  # by itself, it lets no arm's chance dwindle towards 0
    # It evens up the arms' sizes, so it is shown only the allocations of those who could have had
    # every arm that is now on offer.
    balances: bool = False
    # It gives an arm that opens late no more than its share. One that is counts-only and does not
    # balance need not say so.
    takes_late_arms: bool = False
    # In a live trial, the core takes each arm from a list that has been loaded, and draws none.
    follows_list: bool = False
    reads_prior: bool = True  # If it adapts without one, a report does not describe any.
    symmetric: bool = True  # the order in which the protocol lists like arms does not matter
    outcomes: Collection[str] = ("binary",)  # the names of outcome types
    guardrails: Collection[str] = frozenset(Guardrails.model_fields)

    @property
    def lets_arms_open(self) -> bool:
        return self.takes_late_arms or (self.counts_only and not self.balances)

    @property
    def accepted_guardrails(self) -> list[str]:
        """Batches and strata show a policy other counts, which would contradict its memory."""
        refused = () if self.counts_only else ("update_every", "adapt_within")
        return [g for g in Guardrails.model_fields if g in self.guardrails and g not in refused]

    def __post_init__(self) -> None:
        clean_name(self.name, "policy's name")
        requirements = {
            "summary must be text": isinstance(self.summary, str),
            "revision must be a whole number from 1": type(self.revision) is int
            and self.revision > 0,
            "settings must subclass Settings": Settings in getattr(self.settings, "__mro__", ()),
            "decide or decide_many, but not both, must be a function": (
                callable(self.decide) != callable(self.decide_many)
            ),
            "prepare must be a function": self.prepare is None or callable(self.prepare),
            'outcomes must list types, as in ("binary", "normal")': (
                isinstance(self.outcomes, Collection)
                and not isinstance(self.outcomes, str)
                and len(self.outcomes) > 0
            ),
            f"guardrails must list some of {listed(Guardrails.model_fields)}": (
                isinstance(self.guardrails, Collection)
                and set(self.guardrails) <= Guardrails.model_fields.keys()
            ),
        }
        for requirement, met in requirements.items():
            if not met:
                raise TypeError(f"A policy's {requirement}.")


Register = Callable[[Policy], None]
