"""The [stopping] section: when the outcomes are looked at, and what a look can conclude."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from trialalloc.protocol.section import Section

NEVER = 2**40

High = Annotated[float, Field(ge=0.5, lt=1)]
Margin = Annotated[float, Field(gt=0)]


class Stopping(Section):
    looks: tuple[Annotated[int, Field(ge=1)], ...] | None = Field(default=None, strict=False)
    every: int | None = Field(default=None, ge=1)
    against: Literal["best", "control"] = "best"
    superiority: High | None = None
    inferiority: Annotated[float, Field(gt=0, lt=0.5)] | None = None
    futility: High | None = None
    futility_margin: Margin | None = None
    equivalence: High | None = None
    equivalence_margin: Margin | None = None
    takes_effect: Literal["at-once", "on-decision"] = "on-decision"

    @property
    def least_size(self) -> int:
        """Of a trial in which every listed look, or the first regular one, can be taken."""
        return max(self.looks or [self.every or 0])

    def schedule(self, size: int) -> Sequence[int]:
        """How many outcomes each look waits for, missing ones included."""
        return (
            range(self.every, size + 1, self.every) if self.every else sorted(set(self.looks or ()))
        )

    def next_look(self, size: int, seen: Any) -> Any:
        """Return how many outcomes are needed for another look, after one that had `seen` so many.

        `seen` is a number or an array. After the last look, the answer is never reached.
        """
        if self.every:
            following = (seen // self.every + 1) * self.every
            return following + NEVER * (following > size)
        schedule = np.array([*self.schedule(size), NEVER])
        return schedule[schedule.searchsorted(seen, "right")]

    @property
    def margins(self) -> list[float]:
        return [margin for margin in (self.futility_margin, self.equivalence_margin) if margin]

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.looks) == bool(self.every):
            raise ValueError("Give either looks, or every.")
        if not (self.superiority or self.inferiority or self.futility or self.equivalence):
            raise ValueError("Give superiority, inferiority, futility or equivalence.")
        for rule in ("futility", "equivalence"):
            if (getattr(self, rule) is None) != (getattr(self, f"{rule}_margin") is None):
                raise ValueError(f"{rule} and {rule}_margin go together.")
        return self
