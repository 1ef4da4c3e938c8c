"""Prints the comparison in docs/choosing-a-policy.md."""

import trialalloc
from timing import row

BURN_IN = {"guardrails": {"burn_in": 20}}
GUARDED = {"guardrails": {"burn_in": 20, "min_probability": 0.1}}
DESIGNS = [
    *((name, "", {}) for name in ("equal", "blocks", "minimisation", "vector-at-a-time")),
    ("dbcd", ", burn-in 20", BURN_IN),
    ("erade", ", burn-in 20", BURN_IN),
    *((name, "", {}) for name in ("randomised-play-the-winner", "drop-the-loser")),
    ("thompson", ", exponent n/2N", {"policy": {"name": "thompson", "power": "n/2N"}}),
    *((name, ", guarded", GUARDED) for name in ("play-the-winner", "least-failures", "ucb")),
    *((name, ", guarded", GUARDED) for name in ("thompson", "flgi", "gittins", "whittle")),
    *((name, "", {}) for name in ("thompson", "pandora", "robbins", "gittins", "optimal")),
]

row("Policy", "Successes", "On the better arm", "Power", "Ordinary test's error", "Guessed")
row(*["---"] * 6)
for name, variant, keys in DESIGNS:
    common = {"name": name, "size": 148, "arms": ["a", "b"], "policy": {"name": name}}
    protocol = trialalloc.Protocol(**common | keys)
    (result,) = trialalloc.simulate(
        protocol, [0.3, 0.5], runs=40_000, verdict_runs=2_000, seed=1, baseline=False
    ).results
    row(
        f"`{name}`{variant}",
        f"{result.successes.mean:.1f}",
        f"{result.share['b'].mean:.0%}",
        "no verdict" if result.no_verdict else f"{result.power.mean:.2f}",
        f"{result.rejection_under_null.mean:.3f}",
        f"{result.predictability.mean:.0%}",
    )
