"""What can be known of a participant, and the tally of that for an arm."""

import math
from dataclasses import dataclass
from typing import Any, Final, Literal, Self

from pydantic import Field, model_validator

from trialalloc.errors import InvalidInputError
from trialalloc.protocol.section import Section
from trialalloc.text import fold, listed, match

# An outcome is one of these words, or a number written as text.
SUCCESS: Final = "success"
FAILURE: Final = "failure"
MISSING: Final = "missing"  # will never be known
PENDING: Final = "pending"  # is not known yet
VALUES: Final = {SUCCESS: 1.0, FAILURE: 0.0, MISSING: math.nan, PENDING: math.nan}

MAX_MAGNITUDE = 1e15
MISSING_CODES = (-99, -999, -9999)


@dataclass(frozen=True)
class Counts:
    allocated: int = 0
    successes: int = 0
    failures: int = 0
    pending: int = 0
    missing: int = 0


@dataclass(frozen=True)
class Measurements:
    allocated: int = 0
    observed: int = 0
    mean: float | None = None
    sd: float | None = None
    pending: int = 0
    missing: int = 0


Tally = Counts | Measurements


class OutcomeKind(Section):
    """The [outcome] section."""

    type: Literal["binary", "normal"] = "binary"
    better: Literal["higher", "lower"] | None = None
    sd: float | None = Field(default=None, gt=0, le=MAX_MAGNITUDE)  # if it is known
    lowest: float | None = None  # outcomes beyond these two are refused as typing slips
    highest: float | None = None
    due_days: float | None = Field(default=None, ge=0)  # after allocation, when it becomes overdue

    @model_validator(mode="after")
    def _direction_is_stated(self) -> Self:
        if self.is_normal and self.better is None:
            raise ValueError('A normal outcome must state better = "higher" or "lower".')
        if not self.is_normal and self.model_dump(exclude_none=True).keys() - {"type", "due_days"}:
            raise ValueError('The other keys apply only with type = "normal".')
        return self

    @property
    def is_normal(self) -> bool:
        return self.type == "normal"

    @property
    def sign(self) -> float:
        """Policies see outcomes multiplied by this, so that to them higher is always better."""
        return -1.0 if self.better == "lower" else 1.0

    def tally(self, fields: dict[str, Any]) -> Tally:
        return Measurements(**fields) if self.is_normal else Counts(**fields)

    def read(self, given: object, *unknowns: str) -> str:
        """The outcome that someone typed, in its one stored spelling."""
        # 0 and 1 are not binary outcomes, on purpose: data sets disagree on which is good.
        words = unknowns if self.is_normal else (SUCCESS, FAILURE, *unknowns)
        if (word := match(str(given), words)) is not None:
            return word
        if not self.is_normal:
            raise InvalidInputError(f"The outcome must be one of {listed(words)}, not {given!r}.")
        try:
            number = float(fold(str(given)).replace("_", "?"))
        except ValueError:
            number = math.nan
        if not abs(number) <= MAX_MAGNITUDE:
            raise InvalidInputError(
                f"The outcome must be a number up to 1e15, such as 12.5, or {listed(words)}; "
                f"not {given!r}."
            )
        if self.lowest is None and number in MISSING_CODES and "e" not in fold(str(given)):
            raise InvalidInputError(
                f'{number:g} looks like a missing code. Record "missing", or, if it was really '
                f"measured, write it as {number:g}e0."
            )
        if self.lowest is not None and number < self.lowest:
            raise InvalidInputError(f"{number:g} is below the protocol's lowest, {self.lowest:g}.")
        if self.highest is not None and number > self.highest:
            raise InvalidInputError(
                f"{number:g} is above the protocol's highest, {self.highest:g}."
            )
        return repr(number + 0.0)

    def value(self, outcome: str) -> float:
        """As a policy sees it; NaN if it is not known."""
        return VALUES[outcome] if outcome in VALUES else self.sign * float(outcome)
