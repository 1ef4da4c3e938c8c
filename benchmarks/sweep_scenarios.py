"""The sweep's other half: platforms, covariates, margins, and ordinal and time-to-event outcomes.

Each case is a random design in a random scenario, in which the last of several arms may truly work.

python benchmarks/sweep_scenarios.py [CASES | FIRST:LAST] [TRIALS]
"""

from timing import row  # isort: skip

import random
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

import trialalloc
from trialalloc.analysis.estimates import headline_estimates
from trialalloc.analysis.from_simulation import datasets_of
from trialalloc.decision.design import Design
from trialalloc.simulation.engine.truth import Truth
from trialalloc.simulation.runner import Runner

DOUBTS = 3.5  # Monte Carlo errors
KINDS = ("platform", "covariates", "margin", "ordinal", "time-to-event")
SHARES = [[0.25] * 4, [0.05, 0.1, 0.25, 0.6], [0.7, 0.1, 0.1, 0.1]]


class Found(NamedTuple):
    kind: str
    case: str
    error: float  # over alpha
    is_beyond: bool
    covers: dict  # by kind of interval


def draw_case(number):
    luck = random.Random(number)
    kind = KINDS[number % len(KINDS)]
    while True:
        try:
            protocol = _protocol(luck, kind)
            scenario = _scenario(luck, protocol)
            Design(protocol)
            Truth.of(scenario, protocol, range(len(protocol.arms)))
        except trialalloc.InvalidInputError:
            continue
        return kind, protocol, scenario


def _protocol(luck, kind):
    arms = list("abcd"[: luck.choice([3, 4] if kind == "platform" else [2, 2, 2, 3])])
    size = luck.choice([100, 160, 240, 400])
    outcome = {
        "type": luck.choice(["binary", "normal"]),
        "better": luck.choice(["higher", "lower"]),
    }
    if kind == "ordinal":
        outcome = {"type": kind, "levels": list("wxyz")}
    if kind == "time-to-event":
        events = luck.choice([None, size // 2, 3 * size // 4])
        outcome = {"type": kind, "better": luck.choice(["longer", "shorter"]), "events": events}
    policy = {"name": luck.choice(["blocks", "blocks", "equal", "minimisation", "thompson"])}
    guardrails = {}
    if policy["name"] == "thompson":
        guardrails = {"min_probability": 0.15, "update_every": 10}
    elif luck.random() < 0.25:
        policy["ratio"] = [luck.choice([1, 2]) for _ in arms]
    if kind == "platform" and luck.random() < 0.6:
        guardrails["fixed_control_share"] = luck.choice([0.4, "square-root"])
    stopping = None
    if luck.random() < 0.5:
        stopping = {"rule": "group-sequential", "looks": luck.choice([[0.5], [1 / 3, 2 / 3]])}
        stopping |= luck.choice(
            [{}, {"spending": "pocock", "until": "all"}, {"futility": "pocock"}]
        )
    is_rate = outcome["type"] == "binary"
    return trialalloc.Protocol(
        name="sweep",
        size=size,
        arms=arms,
        control="a",
        opens={"c": luck.choice([0.2, 0.4, 0.5])} if kind == "platform" else None,
        outcome=outcome,
        policy=policy,
        guardrails=guardrails,
        stopping=stopping,
        factors=dict([("site", ["x", "y"]), ("stage", ["1", "2", "3"])][: luck.choice([0, 1, 2])]),
        covariates=["age", "weight"] if kind == "covariates" or luck.random() < 0.2 else None,
        analysis={"margin": 0.1 if is_rate else 0.3} if kind == "margin" else {},
    )


def _scenario(luck, protocol):
    """A unit is what adds a fair amount on the outcome's own scale."""
    outcome = protocol.outcome
    unit = 0.1 if outcome.is_coded else 0.5
    gains = np.zeros(len(protocol.arms))
    gains[1:] = -(protocol.analysis.margin or 0)
    if len(gains) > 2 and protocol.policy.name != "thompson" and luck.random() < 0.5:
        gains[-1] = 1.5 * unit
    gains *= outcome.sign
    keys = {
        "binary": {"rates": (luck.choice([0.2, 0.3, 0.5]) + gains).round(9)},
        "normal": {"means": gains, "sd": 1},
        "ordinal": {"odds_ratios": np.exp(gains), "shares": luck.choice(SHARES)},
        "time-to-event": {
            "hazard_ratios": np.exp(gains),
            "medians": protocol.size / luck.choice([2, 5]),
            "shape": luck.choice([0.7, 1, 2]),
            "follow_up": protocol.size,
        },
    }[outcome.type]
    nuisances = {
        "drift": 2 * unit,
        "delay": protocol.size // 15,
        "dropout": 0.3 / protocol.size if protocol.followed else 0.15,
        "arrivals": "poisson",
        "factors": {
            name: {"effects": np.linspace(0, 2 * unit, len(levels))}
            for name, levels in protocol.factors.items()
        },
    }
    keys |= {key: value for key, value in nuisances.items() if luck.random() < 0.5}
    if protocol.covariates:
        keys["covariates"] = {"age": unit * luck.choice([0.5, 1.5])}
    return trialalloc.Scenario(**keys)


def examine(number, count=2_000, estimated=100):
    kind, protocol, scenario = draw_case(number)
    options = {"runs": count, "seed": number, "workers": 1, "baseline": False}
    (result,) = trialalloc.simulate(protocol, scenarios=scenario, **options).results
    error = result.familywise_error or result.type_i_error
    level = protocol.analysis.alpha
    is_beyond = error.mean > level + DOUBTS * (level * (1 - level) / result.verdict_runs) ** 0.5
    case = f"{protocol.model_dump(exclude_defaults=True)}; {scenario.label}"
    return Found(kind, case, error.mean / level, is_beyond, _covers(protocol, scenario, estimated))


def _covers(protocol, scenario, count):
    """These are of the second arm, which is no better than control, or worse by just the margin."""
    runner = Runner(Design(protocol))
    source = Truth.of(scenario, protocol, range(len(protocol.arms)))
    truths = {"differences": -protocol.outcome.sign * (protocol.analysis.margin or 0)}
    truths |= {} if protocol.analysis.margin else {"ratios": 1, "risk_ratios": 1}
    covers = defaultdict(list)
    for dataset in datasets_of(runner, source, 1, count) if not runner.design.adapts else ():
        method, found = headline_estimates(dataset)
        for part, truth in truths.items():
            if (figure := getattr(found, part).get("b")) and figure.interval:
                name = f"{protocol.outcome.type} {part}" if method == "adjusted" else method
                covers[name.replace("_", " ")].append(figure.low <= truth <= figure.high)
    return dict(covers)


def summarise(results):
    row("Designs", "Cases", "Error over alpha: mean", "Highest", "Beyond Monte Carlo error")
    row(*["---"] * 5)
    for kind in KINDS:
        own = [each for each in results if each.kind == kind]
        errors = [each.error for each in own] or [np.nan]
        beyond = sum(each.is_beyond for each in own)
        row(kind, str(len(own)), f"{np.mean(errors):.2f}", f"{max(errors):.2f}", str(beyond))
    print()
    row("Intervals", "Trials", "Coverage")
    row(*["---"] * 3)
    for name in sorted({name for each in results for name in each.covers}):
        covers = np.concatenate([each.covers[name] for each in results if name in each.covers])
        row(name, f"{len(covers):,}", f"{covers.mean():.1%}")


if __name__ == "__main__":
    ends = [int(each) for each in (sys.argv[1] if sys.argv[1:] else "150").split(":")]
    count = int(sys.argv[2]) if sys.argv[2:] else 4_000
    results = []
    with ProcessPoolExecutor() as pool:
        found = pool.map(partial(examine, count=count, estimated=count // 80), range(*ends))
        for number, each in zip(range(*ends), found, strict=True):
            results.append(each)
            if each.is_beyond:
                print(f"{number}: {each.error:.2f} times its level\n    {each.case}", flush=True)
    summarise(results)
