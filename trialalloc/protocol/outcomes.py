"""What can be known of a participant, and the tally of that for an arm."""

from dataclasses import dataclass
from typing import Final

SUCCESS: Final = "success"
FAILURE: Final = "failure"
MISSING: Final = "missing"  # will never be known
PENDING: Final = "pending"  # is not known yet


@dataclass(frozen=True)
class Counts:
    allocated: int = 0
    successes: int = 0
    failures: int = 0
    pending: int = 0
    missing: int = 0


COUNTED_AS = {SUCCESS: "successes", FAILURE: "failures", MISSING: "missing", PENDING: "pending"}
