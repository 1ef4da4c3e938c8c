"""Checks that a policy keeps the contract, and is what it declares itself."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from trialalloc.decision.design import Design
from trialalloc.decision.registry import installed_policies
from trialalloc.errors import InvalidInputError, PolicyError
from trialalloc.policy import WAIT, Policy
from trialalloc.protocol import Protocol
from trialalloc.protocol.outcomes import installed_outcome_type
from trialalloc.testing.conformance import Conformance, result_of
from trialalloc.testing.live import live_as_simulated
from trialalloc.testing.rehearsal import Rehearsal

SIZE = 60
SEEDS = range(4)
TOLERANCE = 1e-9


def check_policy(name: str, settings: Mapping[str, Any] | None = None) -> Conformance:
    """Try a policy on seeded trials of two and three arms, of each outcome that it takes.

    Args:
        name: An installed policy's.
        settings: Its keys under [policy].

    Returns:
        The result of each check.

    Raises:
        PolicyError: There is no such policy.
    """
    policy = installed_policies()[name]
    designs = _designs(policy, settings or {})
    results: dict[str, str] = {}
    declared = {
        "counts only": policy.counts_only,
        "symmetric": policy.symmetric,
        "memory is used": policy.observe is not None,
        "explanation": policy.reason is not None,
    }
    for title, check in _CHECKS.items():
        if results.get("valid distributions", "passed") != "passed":
            results[title] = "not run"
            continue
        if not declared.get(title, True):
            results[title] = "not declared"
            continue
        results[title] = result_of(fault for design in designs for fault in check(design))
    return Conformance.of(policy.name, results)


def assert_conforms(name: str, settings: Mapping[str, Any] | None = None) -> None:
    """Call `check_policy` from a test.

    Args:
        name: An installed policy's.
        settings: Its keys under [policy].

    Raises:
        AssertionError: A check failed.
    """
    check_policy(name, settings).require()


def _designs(policy: Policy, settings: Mapping[str, Any]) -> list[Design]:
    designs, refusals = [], []
    for kind in policy.outcomes:
        for arms in ("ab", "abc"):
            protocol = Protocol(
                name="conformance",
                size=SIZE,
                arms=list(arms),
                control="a",
                outcome={"type": kind, **installed_outcome_type(kind).example},
                policy={"name": policy.name, **settings},
                guardrails={"min_probability": 0},
                factors={"site": ["north", "south"], "stage": ["1", "2", "3"]},
            )
            try:
                designs.append(Design(protocol, policy))
            except InvalidInputError as refusal:  # a policy may say that it cannot serve one
                refusals.append(refusal)
    if not designs:
        raise refusals[0]
    return designs


def _moments(design: Design, untidy: bool) -> Iterator[Rehearsal]:
    """A trial just before each of its decisions, over several trials."""
    for seed in SEEDS:
        yield from Rehearsal(design).play(seed, untidy)


def _distributions(design: Design, untidy: bool = False) -> Iterator[str]:
    for trial in _moments(design, untidy):
        if trial.decide().signal == WAIT and not trial.pending:
            yield f"it waits although no outcome is pending, after {trial}"


def _unavailable_arms(design: Design) -> Iterator[str]:
    for trial in _moments(design, untidy=True):
        for arm in design.protocol.arms:
            try:
                trial.decide(unavailable=[arm])
            except PolicyError as error:
                yield f"without arm {arm}: {error}"


def _purity(design: Design) -> Iterator[str]:
    for trial in _moments(design, untidy=True):
        first = trial.decide()
        if not first.matches(trial.decide(), TOLERANCE):
            yield f"the same question got two answers, after {trial}"
        if trial.state.allocated % 7 == 0 and not first.matches(
            trial.rebuilt().decide(), TOLERANCE
        ):
            yield f"the answer changes with empty scratch space and rebuilt memory, after {trial}"


def _memory_is_used(design: Design) -> Iterator[str]:
    if not any(trial.remembers for trial in _moments(design, untidy=True)):
        yield "observe never changed the memory. Is fact.kind compared with ASSIGNED or OBSERVED?"


def _explanation(design: Design) -> Iterator[str]:
    assert design.policy.reason is not None
    for trial in _moments(design, untidy=True):
        if situation := trial.situation():
            with design.blaming_policy():
                words = design.policy.reason(design.settings, situation)
            if not isinstance(words, str):
                yield f"reason returned {words!r}, which is not text"


def _determinism(design: Design) -> Iterator[str]:
    decisions = [trial.decide().chances for trial in _moments(design, untidy=False)]
    spreads = [sorted(p for p in chances.values() if p) for chances in decisions if chances]
    uneven = [spread for spread in spreads if spread[-1] - spread[0] > TOLERANCE]
    if design.deterministic and uneven:
        yield f"it is declared deterministic, but gave the chances {uneven[0]}"
    certain = sum(len(spread) == 1 for spread in spreads)
    if not design.deterministic and not uneven and certain > 0.6 * len(spreads):
        yield f"it is declared random, but {certain} of {len(spreads)} decisions were certain"


def _counts_only(design: Design) -> Iterator[str]:
    for trial in _moments(design, untidy=True):
        if not trial.decide().matches(trial.with_other_levels().decide(), TOLERANCE):
            yield f"the answer depends on factor levels, after {trial}"


def _symmetry(design: Design) -> Iterator[str]:
    swap = dict(zip(design.protocol.arms, reversed(design.protocol.arms), strict=True))
    for trial in _moments(design, untidy=True):
        if trial.state.allocated % 3 == 0:
            mirrored = trial.rebuilt(swap).decide().renamed(swap)
            if not trial.decide().matches(mirrored, TOLERANCE):
                yield f"the answer changes when the arms change places, after {trial}"


_CHECKS: dict[str, Callable[[Design], Iterator[str]]] = {
    "valid distributions": _distributions,
    "pending outcomes": lambda design: _distributions(design, untidy=True),
    "unavailable arms": _unavailable_arms,
    "purity": _purity,
    "memory is used": _memory_is_used,
    "explanation": _explanation,
    "deterministic or not": _determinism,
    "counts only": _counts_only,
    "symmetric": _symmetry,
    "live as simulated": live_as_simulated,
}
