"""A real trial's verdict, by the method that its design calls for."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from trialalloc.analysis.dataset import Dataset
from trialalloc.analysis.significance import Test, adjusted_claims
from trialalloc.arrays import Floats
from trialalloc.decision import verdict
from trialalloc.decision.comparisons import FEWEST_COMPARED, cells_of, pooled_leads
from trialalloc.decision.verdict import ADJUSTED, RULE, TOO_PREDICTABLE
from trialalloc.live.decisions.look import by_arm
from trialalloc.protocol.ranked import Ranked
from trialalloc.statistics.strata import Pairs


@dataclass(frozen=True)
class Verdict:
    method: str  # "stopping-rule", or the name of a test
    finds_difference: bool
    better: list[str]  # the arms that are shown to be better; none, if the test cannot say which
    p_value: float | None = None
    chances: dict[str, float] | None = None  # on which a rule judged each arm
    figures: dict[str, dict[str, float]] | None = None  # in their place: [z, or a boundary][arm]
    rule: str | None = None  # in words
    outcomes: int | None = None  # that had been reported when it judged, missing ones included
    unjudged: list[str] | None = None  # by the rule, since the protocol had dropped them
    worst: str | None = None  # the arm that a rule shows to be


def method_of(dataset: Dataset, tests: Mapping[str, Test | str]) -> str | None:
    """If a named test cannot be worked out, the design's own method takes its place."""
    named = dataset.protocol.analysis.test
    if named and isinstance(tests[named], Test):
        return named
    if not dataset.stages:
        return verdict.RERUN  # It is then left out, with the reason.
    size = dataset.protocol.size if dataset.has_looks else len(dataset.arms)
    return RULE if dataset.look else verdict.method_for(dataset.designs, size)


def verdict_of(
    dataset: Dataset, method: str | None, tests: Mapping[str, Test | str]
) -> Verdict | str:
    """Return it, or why there is none."""
    if dataset.spoilt:
        return f"No test is valid, since {dataset.spoilt}."
    if method is None:
        return TOO_PREDICTABLE
    if method == RULE:
        return (
            f"Its rule was not followed: {dataset.obstacle}."
            if dataset.obstacle
            else _by_rule(dataset)
        )
    test = tests[method]
    if isinstance(test, str):
        return test
    protocol = dataset.protocol
    if test.least_p_value > protocol.analysis.alpha:
        return (
            "No result could have reached the alpha of "
            f"{100 * protocol.analysis.alpha:g}%: on these "
            f"outcomes, the least p-value that the {method} test can give is "
            f"{test.least_p_value:.3g}."
        )
    if method == ADJUSTED:
        pairs = Pairs(dataset.sample.cells(dataset.arms[:, None]), protocol.control_number)
        if pairs.fewest.max() < FEWEST_COMPARED:
            return f"The adjusted test needs {FEWEST_COMPARED} outcomes to compare on each arm."
        claims = adjusted_claims(dataset)
    else:
        leads = _leads(dataset, method)
        claims = verdict.by_one_test(protocol, method, np.array([test.p_value]), leads)
    better = [arm for k, arm in enumerate(protocol.arms) if claims.better[k, 0]]
    return Verdict(method, bool(claims.finds_difference[0]), better, test.p_value)


def _leads(dataset: Dataset, method: str) -> Floats:
    if method == verdict.RERUN or isinstance(dataset.protocol.outcome, Ranked):
        return dataset.tested.sample.leads(dataset.tested.arms[:, None])
    observed, sums = dataset.sums
    return pooled_leads(dataset.protocol, cells_of(dataset.protocol, observed[None], sums[None]))


def _by_rule(dataset: Dataset) -> Verdict | str:
    if dataset.look is None:  # It is between looks, or it ended some other way.
        protocol = dataset.designs[-1].protocol
        return Verdict(RULE, False, [], rule=verdict.in_words(protocol, RULE))
    protocol, evidence, _ = dataset.look
    findings = evidence.judged()
    chances = by_arm(protocol, findings.chances)
    figures = by_arm(protocol, findings.figures)
    if not (chances or figures or findings.superior.any()):
        return "Its rule could not be applied, since some arm has too few outcomes to compare."
    claims = verdict.by_rule(
        findings.superior.T, None if findings.worst is None else findings.worst.T
    )
    worst = [] if findings.worst is None else list(compress(protocol.arms, findings.worst[0]))
    is_dropped = {arm: not protocol.open_arms[k] for k, arm in enumerate(protocol.arms)}
    better = [arm for k, arm in enumerate(protocol.arms) if claims.better[k, 0]]
    return Verdict(
        method=RULE,
        finds_difference=bool(claims.finds_difference[0]),
        better=better,
        p_value=dataset.inference.p_value if dataset.inference else None,
        chances=chances["worst"] if worst and not better else next(iter(chances.values()), None),
        figures=figures or None,
        rule=verdict.in_words(protocol, RULE),
        outcomes=int(evidence.reported[-1, 0]),
        unjudged=[arm for arm in protocol.arms if is_dropped[arm] and arm not in better],
        worst=next(iter(worst), None),
    )
