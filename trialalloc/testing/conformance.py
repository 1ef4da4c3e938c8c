"""The result of putting a plugin through its checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from trialalloc.errors import CompilerError, PolicyError, WaitError

PASSED = "passed"


@dataclass(frozen=True)
class Conformance:
    policy: str  # or the outcome type
    ok: bool
    checks: dict[str, str]  # "passed", "not declared", "not run", or "failed: " and the first fault

    @classmethod
    def of(cls, name: str, checks: dict[str, str]) -> Self:
        return cls(name, not any(result.startswith("failed") for result in checks.values()), checks)

    def require(self) -> None:
        if not self.ok:
            raise AssertionError(f"{self.policy} does not conform.\n{self}")

    def __str__(self) -> str:
        return "\n".join(f"{name:<22}{result}" for name, result in self.checks.items())


def result_of(faults: Iterator[str]) -> str:
    """Run a check as far as its first fault."""
    try:
        fault = next(faults, None)
    except CompilerError:
        raise
    except (PolicyError, WaitError) as error:
        fault = str(error)
    return PASSED if fault is None else f"failed: {fault}"
