"""The [analysis] section: the trial's test."""

from typing import Literal, get_args

from pydantic import Field

from trialalloc.protocol.section import Section

ExactTest = Literal["exact-conditional", "exact-given-total", "exact-unconditional"]
EXACT_TESTS: tuple[str, ...] = get_args(ExactTest)


class Analysis(Section):
    statistic: Literal["score", "difference", "successes"] = "score"
    sides: int = Field(default=1, ge=1, le=2)
    alpha: float = Field(default=0.05, gt=0, le=0.5)
    # With none, `analyse` chooses one that suits the design, and `simulate` uses the ordinary one.
    test: Literal["re-randomisation", ExactTest] | None = None
