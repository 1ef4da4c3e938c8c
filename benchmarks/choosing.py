"""Prints the comparison in docs/choosing-a-policy.md."""

import trialalloc
from timing import row

FLOOR = {"guardrails": {"min_probability": 0.1}}
BURN_IN = {"guardrails": {"burn_in": 20}}
DESIGNS = [
    *((name, "", {}) for name in ("equal", "blocks", "minimisation", "vector-at-a-time")),
    ("dbcd", ", burn-in 20", BURN_IN),
    ("erade", ", burn-in 20", BURN_IN),
    *((name, "", {}) for name in ("randomised-play-the-winner", "drop-the-loser")),
    *((name, "", {}) for name in ("play-the-winner", "least-failures")),
    ("thompson", ", power n/2N", {"policy": {"name": "thompson", "power": "n/2N"}}),
    *((name, "", {}) for name in ("ucb", "pandora", "robbins", "thompson")),
    ("gittins", ", floor 0.1", FLOOR),
    *((name, "", {}) for name in ("flgi", "gittins", "whittle", "optimal")),
]

row("Policy", "Successes", "On the better arm", "Rejects", "Type I error", "Guessed")
row(*["---"] * 6)
for name, variant, keys in DESIGNS:
    common = {"name": name, "size": 148, "arms": ["a", "b"], "policy": {"name": name}}
    protocol = trialalloc.Protocol(**common | keys)
    (result,) = trialalloc.simulate(
        protocol, [0.3, 0.5], runs=40_000, seed=1, baseline=False
    ).results
    row(
        f"`{name}`{variant}",
        f"{result.successes.mean:.1f}",
        f"{result.share['b'].mean:.0%}",
        f"{result.rejection.mean:.2f}",
        f"{result.type_i_error.mean:.3f}",
        f"{result.predictability.mean:.0%}",
    )
