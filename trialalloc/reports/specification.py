"""A design in sentences, as a protocol's section on allocation and analysis would have it."""

from collections.abc import Iterable, Iterator

from trialalloc.decision.design import Design
from trialalloc.decision.verdict import ADJUSTED, RERUN, RULE, TOO_PREDICTABLE, in_words
from trialalloc.index.priors import Beta, Mixture, Prior
from trialalloc.protocol import Protocol
from trialalloc.protocol.prior import ArmPrior
from trialalloc.simulation.verdicts import method_of

MOST_LOOKS_LISTED = 10


def specification(design: Design) -> dict[str, str]:
    """Return a paragraph under each heading."""
    protocol = design.protocol
    paragraphs = {
        "Trial": _trial(protocol),
        "Allocation": _allocation(design),
        "Priors": _priors(design),
        "Interim looks": _looks(protocol),
        "Verdict": _verdict(design),
    }
    joined = {heading: " ".join(filter(None, own)) for heading, own in paragraphs.items()}
    return {heading: text for heading, text in joined.items() if text}


def _trial(protocol: Protocol) -> Iterator[str]:
    outcome = protocol.outcome
    yield f"Up to {protocol.size:,} participants are allocated among {_and(protocol.arms)}."
    control = protocol.arms[protocol.control_number]
    rules = protocol.stopping
    has_control = protocol.control or rules is None or rules.is_against_control
    yield f"The control is {control}." if has_control and control != "control" else ""
    yield "The trial is blinded." if protocol.blinded else ""
    yield f"The outcome is {outcome.type}, and is summed up by its {outcome.mean_name}."
    yield outcome.direction_in_words
    if protocol.followed and protocol.followed.events:
        yield f"It is analysed at {protocol.followed.events:,} events."
    for arm, point in zip(protocol.arms, protocol.opening_points, strict=True):
        yield f"{arm} joins after {point:,} participants." if point else ""
    yield f"No more participants get {_and(protocol.dropped)}." if protocol.dropped else ""


def _allocation(design: Design) -> Iterator[str]:
    protocol = design.protocol
    limits = protocol.guardrails
    stated = protocol.policy.settings.items()
    settings = [f"{key}: {_stated(value)}" for key, value in stated if value not in ([], (), {})]
    yield f"The policy is {design.policy.name}, at revision {design.policy.revision}."
    yield design.policy.summary
    yield f"Its own settings are {'; '.join(settings)}." if settings else ""
    yield "It depends on earlier outcomes." if design.adapts else "It ignores the outcomes."
    if limits.burn_in:
        where = " in each stratum" if limits.adapt_within else ""
        yield f"The first {limits.burn_in:,} participants{where} are shared equally among the arms."
    if limits.update_every > 1:
        yield f"The chances are updated after every {limits.update_every:,} participants."
    if limits.min_probability:
        yield f"No arm's chance falls below {limits.min_probability:g}."
    if limits.max_probability < 1:
        yield f"No arm's chance rises above {limits.max_probability:g}."
    if limits.control_share:
        yield f"The control's chance is at least {limits.control_share:g}."
    if limits.fixed_control_share == "square-root":
        yield "With k other arms, the control's chance is the root of k times their average."
    elif limits.fixed_control_share:
        yield f"The control's chance is fixed at {limits.fixed_control_share:g}."
    if limits.adapt_within:
        yield f"It adapts separately within each level of {_and(limits.adapt_within)}."
    for name, levels in protocol.factors.items():
        yield f"The factor {name} has the levels {_and(levels)}."


def _priors(design: Design) -> Iterator[str]:
    protocol = design.protocol
    has_bayesian_rule = protocol.stopping is not None and not protocol.stopping.has_level
    if not (has_bayesian_rule or (design.adapts and design.policy.reads_prior)):
        return
    arms: dict[str, list[str]] = {}
    for arm, prior in zip(protocol.arms, protocol.arm_priors, strict=True):
        arms.setdefault(_prior(design, prior), []).append(arm)
    for words, own in arms.items():
        whose = "every arm" if len(arms) == 1 else _and(own)
        yield f"The prior for the {protocol.outcome.mean_name} on {whose} is {words}."


def _prior(design: Design, prior: ArmPrior) -> str:
    outcome = design.protocol.outcome
    if outcome.is_coded or design.tosses_coins:
        return _distribution(prior.distribution())
    if outcome.categories:
        return (
            f"a Dirichlet that is even over the levels, worth {prior.observations or 2:g} outcomes"
        )
    if design.protocol.followed:
        centre = f"a mean time of {prior.mean:g}" if prior.mean else "the whole trial's rate"
        return f"a gamma at {centre}, with the weight of {prior.observations or 1:g} in events"
    if prior.observations:
        return f"centred on {prior.mean or 0:g}, and worth {prior.observations:g} outcomes"
    return "flat"


def _distribution(prior: Prior) -> str:
    if isinstance(prior, Beta):
        is_cut = (prior.low, prior.high) != (0, 1)
        cut = f" between {prior.low:g} and {prior.high:g}" if is_cut else ""
        return f"Beta({prior.alpha:g}, {prior.beta:g}){cut}"
    parts = map(_distribution, prior.priors) if isinstance(prior, Mixture) else prior.rates
    pairs = zip(parts, prior.weights, strict=True)
    return f"a mixture of {_and(f'{part} (weight {weight:.3g})' for part, weight in pairs)}"


def _looks(protocol: Protocol) -> Iterator[str]:
    if (rules := protocol.stopping) is None:
        yield "There are none."
        return
    unit = "events" if protocol.followed else "outcomes"
    counts = [count for count in rules.schedule(protocol.last_look) if count < protocol.last_look]
    if rules.every and len(counts) > MOST_LOOKS_LISTED:
        yield f"There is one after every {rules.every:,} {unit}."
    elif counts:
        yield f"There is one after {_and(f'{count:,}' for count in counts)} {unit}."
    else:
        yield "There are none."
        return
    yield (
        "Each applies the verdict's rule, and can end the trial." if rules.finds_superiority else ""
    )
    yield "The same rule is applied once more, at the end." if rules.finds_superiority else ""
    yield from rules.other_steps_in_words(protocol)
    if rules.takes_effect == "on-decision":
        yield "A committee decides whether to follow each; a simulation takes it that they do."


def _verdict(design: Design) -> Iterator[str]:
    protocol, method = design.protocol, method_of(design)
    plan = protocol.analysis
    if method is None:
        yield f"It has none. {TOO_PREDICTABLE}"
        return
    yield f"It is judged by the {in_words(protocol, method)}."
    terms = [*protocol.adjusted_factors, *(protocol.covariates or ())]
    if method in (ADJUSTED, RERUN) or (
        method == RULE and protocol.stopping and protocol.stopping.has_level
    ):
        yield f"That allows for {_and(terms)}." if terms else ""
    if plan.margin:
        yield f"An arm need only be shown to be no worse than control by {plan.margin:g}."


def _stated(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return _and(f"{each} for {key}" for key, each in value.items())
    return f"({', '.join(map(str, value))})" if isinstance(value, list | tuple) else str(value)


def _and(words: Iterable[str]) -> str:
    *first, last = [*words] or [""]
    return f"{', '.join(first)} and {last}" if first else last
