"""What a policy declares about itself."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from trialalloc.policy.view import Advice, Fact, Floats, View
from trialalloc.protocol import Counts, Guardrails, Protocol, Section


class Settings(Section):
    """Subclass this with a typed field for each key that the policy takes under [policy]."""


@dataclass(frozen=True)
class Prepared:
    """What a policy's kernels need for one protocol."""

    constants: ArrayLike = ()
    memory: int = 0  # how many numbers `observe` keeps; they start at zero
    scratch: int = 0  # the size of a cache that is never stored, and must never change an answer
    uniforms: Sequence[str] = ()  # the purposes for which the policy wants random numbers


@dataclass(frozen=True)
class Situation:
    """A past decision, for putting into words. The mappings are by arm name."""

    protocol: Protocol
    number: int
    counts: Mapping[str, Counts]
    scores: Mapping[str, float | None]
    favoured: Sequence[str]  # the arms to which the policy gave its highest probability


def settings_as_constants(settings: Any, protocol: Protocol) -> Prepared:
    return Prepared([float(value) for _, value in settings])


@dataclass(frozen=True, kw_only=True)
class Policy:
    name: str
    summary: str  # the rule in one plain sentence, for `policies` and `explain`
    revision: int  # raise it whenever a decision could come out differently
    decide: Callable[[View, Advice], int]
    settings: type[Settings] = Settings
    prepare: Callable[[Any, Protocol], Prepared] = settings_as_constants
    observe: Callable[[Fact, Floats, Floats], None] | None = None
    reason: Callable[[Any, Situation], str] | None = None
    score: str = "score"  # what the scores are, as a column heading
    deterministic: bool = True  # apart from ties, the next arm follows from what is known
    counts_only: bool = False  # the decision depends on nothing but `view.arms`
    guardrails: Collection[str] = frozenset(Guardrails.model_fields)
