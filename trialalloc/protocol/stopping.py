"""The [stopping] section: when the outcomes are looked at. A plugin says what a look concludes."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trialalloc.errors import InvalidInputError
from trialalloc.hookspecs import StoppingHooks
from trialalloc.protocol.installed import Family, installed
from trialalloc.protocol.looks import Evidence, Findings, Inference, Plan
from trialalloc.protocol.section import Section
lazy from trialalloc.protocol.design import Protocol

NEVER = 2**40
USUAL_RULE = "posterior"


class Stopping(Section):
    """A plugin's subclass is the section itself, so any field that it adds is a key there."""

    # It is given each participant and every earlier look, and not only the arms' sums.
    needs_history: ClassVar[bool] = False
    # It holds the protocol's alpha by itself, provided that allocation ignores outcomes.
    has_level: ClassVar[bool] = False

    rule: str | None = None
    looks: tuple[int | float, ...] | None = Field(default=None, strict=False)
    every: int | None = Field(default=None, ge=1)
    takes_effect: Literal["at-once", "on-decision"] = "on-decision"

    @property
    @abstractmethod
    def finds_superiority(self) -> bool:
        """If so, it gives the trial's verdict, and has a last look."""

    @property
    def is_against_control(self) -> bool:
        """Otherwise, an arm that it finds superior is the best of all."""
        return True

    @property
    def margins(self) -> list[float]:
        """Any of its keys that are in the outcome's units."""
        return []

    @abstractmethod
    def judge(self, protocol: Protocol, evidence: Evidence) -> Findings: ...

    @abstractmethod
    def in_words(self, protocol: Protocol) -> str:
        """Return what follows "by the protocol's", in a verdict."""

    def other_steps_in_words(self, protocol: Protocol) -> list[str]:
        """Return a sentence on anything else that a look can do, for a design's report."""
        return []

    def thresholds_in_words(self, protocol: Protocol, outcomes: int) -> dict[str, str]:
        """Return what each of a look's `chances` is held against, for a committee's report."""
        return {}

    def check(self, protocol: Protocol) -> None:
        """Raise ValueError if it cannot serve this protocol."""

    def is_advisory(self, protocol: Protocol) -> bool:
        """Whether a committee can decline all but its `binding_part`, and keep a valid test."""
        return False

    def binds_its_drops(self, protocol: Protocol) -> bool:
        """Whether its advice to drop an arm must be followed before the next allocation, if the
        trial is to be rerun or judged by the rule."""
        return not self.is_advisory(protocol)

    def binding_part(self) -> Self | None:
        return self

    def with_error(self, error: float) -> Self:
        """Return it with thresholds that `calibrate` can search: the lower, the stricter."""
        raise InvalidInputError("This stopping rule has no threshold to tune.")

    def plan(self, protocol: Protocol) -> Plan:
        raise InvalidInputError('Only a rule such as "group-sequential" has boundaries.')

    def infer(self, protocol: Protocol, evidence: Evidence) -> Inference | None:
        """This is for the one run of a trial that has ended at this look."""
        return None

    @property
    def least_size(self) -> int:
        """Of a trial in which every listed look, or the first regular one, can be taken."""
        return math.ceil(max(self.looks or [self.every or 0]))

    def schedule(self, size: int) -> Sequence[int]:
        """How many outcomes each look waits for, missing ones included."""
        if self.every:
            return range(self.every, size + 1, self.every)
        return sorted({as_count(look, size) for look in self.looks or ()})

    def with_last(self, size: int) -> list[int]:
        return sorted({*self.schedule(size), size})

    def next_look(self, size: int, seen: Any, ends_with_look: bool) -> Any:
        """`seen` is a number or an array. After the last look, the answer is never reached."""
        if self.every:
            following = (seen // self.every + 1) * self.every
            following += NEVER * (following > size)
        else:
            schedule = np.array([*self.schedule(size), NEVER])
            following = schedule[schedule.searchsorted(seen, "right")]
        return np.minimum(following, size + NEVER * (seen >= size)) if ends_with_look else following

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    @model_validator(mode="after")
    def _has_looks(self) -> Self:
        if bool(self.looks) == bool(self.every):
            raise ValueError("Give either looks, or every.")
        looks = self.looks or ()
        are_counts = all(isinstance(look, int) and look >= 1 for look in looks)
        if not (are_counts or all(0 < look <= 1 for look in looks)):
            raise ValueError("Give looks as numbers of outcomes, or as fractions of the size.")
        if not are_counts:  # Among fractions, 1 is the end.
            object.__setattr__(self, "looks", tuple(map(float, looks)))
        return self


def as_count(look: float, size: int) -> int:
    # A third that is typed as 0.333 or 0.3334 is still a third.
    return look if isinstance(look, int) else max(round(look * size), 1)


_RULES = Family("trialalloc.stopping", "stopping rule", StoppingHooks, "register_stopping_rules")


def stopping_of(section: object) -> Stopping | None:
    """Return the [stopping] section as an instance of its own rule."""
    if section is None or isinstance(section, Stopping):
        return section
    if not isinstance(section, Mapping):
        raise InvalidInputError(f"It should be a section, headed [stopping], not {section!r}.")
    rule: type[Stopping] = installed(_RULES, str(section.get("rule") or USUAL_RULE), Stopping)
    return rule(**section)
