"""An analysis in words and figures, for a terminal or a page."""

from collections import defaultdict

from trialalloc.analysis.analyse import Analysis
from trialalloc.analysis.posterior import Posterior
from trialalloc.analysis.significance import Test
from trialalloc.analysis.verdict import Verdict
from trialalloc.decision.verdict import ADJUSTED, ORDINARY, RULE, names_arms
from trialalloc.protocol.ranked import Ranked
from trialalloc.statistics.intervals import Figure


def verdict(analysis: Analysis) -> str:
    found = analysis.verdict
    if found is None:
        return f"There is no verdict. {analysis.no_verdict}"
    return _by_rule(analysis, found) if found.method == RULE else _by_test(analysis, found)


def effects(analysis: Analysis) -> list[str]:
    """Return a sentence on each arm's difference from control, and any on a disagreement."""
    outcome = analysis.protocol.outcome
    control = _control(analysis)
    ratio = ratio_name(analysis)
    lines = []
    for arm, figure in effect_figures(analysis).items():
        if figure.value is None:
            why = f"The {ratio} of {arm} to {control} has no finite estimate."
            lines.append(why if ratio else f"{arm} cannot be compared with {control}.")
            continue
        ends = " to ".join(format(end, outcome.number_format) for end in figure.interval or ())
        interval = f"95% interval {ends}" if ends else "no interval, for the reason below"
        what = f"{outcome.mean_name} on {arm}, less that on {control},"
        lines.append(
            f"The {f'{ratio} of {arm} to {control}' if ratio else what} is "
            f"{figure.value:{outcome.number_format}} ({analysis.effect}; {interval})."
        )
    return lines + _disagreement(analysis)


def ratio_name(analysis: Analysis) -> str | None:
    """Return it, if the effect beside the verdict is a ratio."""
    outcome = analysis.protocol.outcome
    has_ratios = analysis.estimates[analysis.effect].ratios
    return outcome.ratio_name if isinstance(outcome, Ranked) and has_ratios else None


def effect_figures(analysis: Analysis) -> dict[str, Figure]:
    return analysis.estimates[analysis.effect].effects_for(analysis.protocol)


def _by_rule(analysis: Analysis, found: Verdict) -> str:
    named = {"": found.chances or {}} | {
        f"{n}: ": each for n, each in (found.figures or {}).items()
    }
    parts = [
        name + ", ".join(f"{arm} {value:.4f}" for arm, value in by_arm.items())
        for name, by_arm in named.items()
        if by_arm
    ]
    parts += [] if found.p_value is None else [f"stage-wise p = {found.p_value:.3g}"]
    counted = "events" if analysis.protocol.followed else "outcomes"
    figures = (
        f" ({'; '.join(parts)}, on {found.outcomes:,} {counted} as they now stand)" if parts else ""
    )
    if found.better:
        rules = analysis.protocol.stopping
        is_best = not (rules and rules.is_against_control) or found.better == [_control(analysis)]
        claim = "the best arm" if is_best else _better_than(analysis)
        sentence = f"{_are(found.better)} {claim}, by the protocol's {found.rule}{figures}."
        sentence += f" {found.worst} is the worst." if found.worst else ""
    elif found.worst:
        sentence = f"{found.worst} is the worst arm, by the protocol's {found.rule}{figures}."
    else:
        aim = _better_than(analysis) if analysis.protocol.analysis.margin else "better"
        met = "was not met" if analysis.is_finished else "has not been met so far"
        sentence = f"No arm is shown to be {aim}: the protocol's {found.rule} {met}{figures}."
    if found.unjudged:
        sentence += f" {_are(found.unjudged)} not judged, having been dropped from the protocol."
    if test := analysis.tests.get("re-randomisation"):
        seeks = "a difference" if analysis.protocol.analysis.sides == 2 else "a gain on control"
        sentence += (
            f" The re-randomisation test for {seeks}, which withstands drift, gives "
            f"p = {test.p_value:.3g}."
        )
    return sentence


def _by_test(analysis: Analysis, found: Verdict) -> str:
    protocol = analysis.protocol
    plan = protocol.analysis
    test = analysis.tests[found.method]
    control = _control(analysis)
    others = [arm for arm in protocol.arms if arm != control]
    if not names_arms(protocol, found.method):
        claim = "the arms are not all alike"
    elif found.better == [control]:
        claim = f"{control} is better than {others[0] if len(others) == 1 else 'another arm'}"
    elif found.better:
        claim = f"{_are([arm for arm in found.better if arm != control])} {_better_than(analysis)}"
        claim += ", and that another arm is worse" if control in found.better else ""
    else:
        aim = f"differs from {control}" if plan.sides == 2 else f"is {_better_than(analysis)}"
        claim = f"{others[0] if len(others) == 1 else 'any arm'} {aim}"
    shows = "shows" if found.finds_difference else "does not show"
    is_named = isinstance(protocol.outcome, Ranked) and found.method in (ADJUSTED, ORDINARY)
    kind = f"{protocol.outcome.test_name(plan.statistic)} " if is_named else ""
    sides = "one" if plan.sides == 1 else "two"
    sentence = (
        f"At the {100 * plan.alpha:g}% level, the trial {shows} that {claim}: by the {sides}-sided "
        f"{found.method} {kind}test, p = {test.p_value:.3g}."
    )
    if abs(test.p_value - plan.alpha) < 2 * (test.se or 0):
        sentence += " That is within Monte Carlo error of alpha: ask for more runs."
    if not test.valid:
        sentence += " That test was asked for by name, and its assumptions do not hold here."
    return sentence


def _disagreement(analysis: Analysis) -> list[str]:
    found = analysis.verdict
    plan = analysis.protocol.analysis
    sign = analysis.protocol.outcome.sign
    figures = effect_figures(analysis).values()
    none = 1 if ratio_name(analysis) else 0
    gains = [
        sorted(sign * (end - none) + (plan.margin or 0) for end in each.interval)
        for each in figures
        if each.interval
    ]
    if found is None or not gains:
        return []
    is_either_way = plan.sides == 2 or _control(analysis) in found.better
    excludes_none = any(low > 0 or (is_either_way and high < 0) for low, high in gains)
    if excludes_none == found.finds_difference:
        return []
    rules = analysis.protocol.stopping
    if found.method == RULE and rules and rules.has_level:
        why = "the rule allows for its looks and its arms in another way than the interval does"
    elif found.method == RULE:
        why = "the rule has a threshold of its own, and rests on a posterior"
    elif abs(plan.alpha / plan.sides - 0.025) > 1e-12:
        why = "the test's level is not the one that matches a 95% interval"
    elif len(figures) > 1:
        why = "the test allows for there being several arms, and each interval does not"
    elif found.method == ADJUSTED:
        why = "the test and the interval estimate the variance in different ways"
    else:
        why = f"the {found.method} test and the {analysis.effect} estimate are different methods"
    holds = "excludes" if excludes_none else "includes"
    return [
        f"An interval {holds} {'the margin' if plan.margin else none}, although the verdict "
        f"is otherwise: {why}. The verdict stands."
    ]


def _control(analysis: Analysis) -> str:
    return analysis.protocol.arms[analysis.protocol.control_number]


def _better_than(analysis: Analysis) -> str:
    margin = analysis.protocol.analysis.margin
    control = _control(analysis)
    return f"not worse than {control} by {margin:g}" if margin else f"better than {control}"


def _are(arms: list[str]) -> str:
    return f"{' and '.join(arms)} {'is' if len(arms) == 1 else 'are'}"


def test_rows(analysis: Analysis) -> list[dict[str, str]]:
    rows = []
    for name, test in analysis.tests.items():
        standing = "yes" if test.valid else "NO"
        if analysis.verdict and name == analysis.verdict.method:
            standing += ": the verdict's"
        rows.append(
            {
                "test": name,
                "valid here": standing,
                "p": f"{test.p_value:.3g}",
                "from": _source(test),
            }
        )
    return rows


def _source(test: Test) -> str:
    if test.reruns is None:
        return ""
    if test.se is None:
        return f"every sequence ({test.reruns:,})"
    return f"{test.reruns:,} reruns, error {test.se:.1g}"


def estimate_rows(analysis: Analysis) -> list[dict[str, str]]:
    """There is a row for each quantity and method, so that the table stays narrow."""
    control = _control(analysis)
    outcome = analysis.protocol.outcome
    rows: dict[str, dict[str, Figure]] = defaultdict(dict)
    for name, part in (
        ("{} less {}", "differences"),
        (f"{{}} over {{}}, in {'hazard' if analysis.protocol.followed else 'odds'}", "ratios"),
        ("{} over {}", "risk_ratios"),
        ("{}", "arms"),
    ):
        for method, found in analysis.estimates.items():
            for arm, figure in getattr(found, part).items():
                rows[name.format(arm, control)][method] = figure
    form = outcome.number_format
    return [
        {
            f"estimated {outcome.mean_name}": name if place == 0 else "",
            "method": method,
            "value": "" if figure.value is None else format(figure.value, form),
            "95% interval": " to ".join(format(end, form) for end in figure.interval or ()),
        }
        for name, by_method in rows.items()
        for place, (method, figure) in enumerate(by_method.items())
    ]


def chances_in_words(analysis: Analysis) -> str:
    found = analysis.estimates.get("posterior")
    if not isinstance(found, Posterior) or not found.better:
        return ""
    better = ", ".join(f"{arm} {chance:.4f}" for arm, chance in found.better.items())
    sentence = f"Posterior probability of being better than {_control(analysis)}: {better}."
    if len(found.best) > 2:
        best = ", ".join(f"{arm} {chance:.4f}" for arm, chance in found.best.items())
        sentence += f" Of being the best: {best}."
    return sentence


def conditions(analysis: Analysis) -> dict[str, str]:
    """Say what each method assumes, or why it is left out. Those with one reason share a line."""
    methods = {f"{name} test": each.assumes for name, each in analysis.tests.items()}
    methods |= {f"{name} estimates": each.assumes for name, each in analysis.estimates.items()}
    lines = defaultdict(list)
    for name, why in analysis.left_out.items():
        lines[f"Left out. {why}"].append(name)
    return methods | {", ".join(names): line for line, names in lines.items()}
