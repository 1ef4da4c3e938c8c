"""Times policies through `trialalloc.simulate`, beside bare compiled loops that do nothing else."""

from timing import duration, row, seconds  # isort: skip

import math

import numba
import numpy as np

import trialalloc

SCENARIOS = {"A": ([0.3, 0.5], 148), "B": ([0.3, 0.3, 0.3, 0.5], 423)}
FACTORS = {f"of {levels}": list(range(levels)) for levels in (2, 3, 4)}


@numba.njit
def bare_loop(rates, size, runs, thompson):
    """UCB1, or Thompson by sampling: no plugin, guardrails, checks or test."""
    total = 0.0
    for _ in range(runs):
        successes, pulls = np.zeros(len(rates)), np.zeros(len(rates))
        for done in range(size):
            arm, best, reach = 0, -1.0, 2 * math.log(max(done, 1))
            for k in range(len(rates)):
                if thompson:
                    score = np.random.beta(1 + successes[k], 1 + pulls[k] - successes[k])
                else:
                    score = (
                        (successes[k] + math.sqrt(reach * pulls[k])) / pulls[k] if pulls[k] else 9
                    )
                if score > best:
                    arm, best = k, score
            pulls[arm] += 1
            successes[arm] += np.random.random() < rates[arm]
        total += successes.sum()
    return total / runs


def time_policy(policy, scenario, runs, factors=None, **settings):
    rates, size = SCENARIOS[scenario]
    arms, chosen = list("abcd"[: len(rates)]), {"name": policy, **settings}
    design = trialalloc.Protocol(
        name="x", size=size, arms=arms, policy=chosen, factors=factors or {}
    )
    taken = seconds(
        lambda: trialalloc.simulate(design, rates, runs=runs, workers=1, baseline=False), 3
    )
    each = taken / (2 * runs)  # it runs as many trials again under the null
    beside = ""
    if policy in ("ucb", "thompson"):
        bare = (
            seconds(lambda: bare_loop(np.array(rates), size, 3_000, policy == "thompson")) / 3_000
        )
        beside = f"{bare / each:.1f} times"
    row(
        f"`{policy}`",
        scenario,
        f"{runs:,}",
        f"{size / each / 1e6:.2g}M",
        f"{1 / each:,.0f}",
        beside,
    )


if __name__ == "__main__":
    row("Policy", "Scenario", "Runs", "Participants a second", "Trials a second", "Bare loop")
    row(*["---"] * 6)
    time_policy("least-failures", "A", 100_000)
    time_policy("gittins", "A", 100_000)
    for scenario in SCENARIOS:
        time_policy("ucb", scenario, 30_000)
        time_policy("thompson", scenario, 5_000)
    time_policy("minimisation", "A", 20_000, FACTORS)
    time_policy("dbcd", "A", 30_000)
    time_policy("drop-the-loser", "A", 10_000)
    time_policy("whittle", "A", 5_000)
    time_policy("flgi", "B", 10_000, block=9)
    optimal = duration(seconds(lambda: trialalloc.index.optimal_design(423), 3))
    print(f"\nThe Bayes-optimal design for 423 participants, value and decisions: {optimal}")
