"""Plot the three regimes of the Gittins rule (Kelly, 1981, Remark 4.10) on one simulated trial.

First it follows least failures, then it drifts away from that rule, and at last it keeps to one
arm. Usage: python three_regimes.py [FILE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from trialalloc import index

RATES, DISCOUNT, SIZE = np.array([0.45, 0.55, 0.65]), 0.9999, 1_000

table = index.gittins_table(SIZE, DISCOUNT, tolerance=2e-3)
luck = np.random.default_rng(3)
successes, failures = np.zeros((2, len(RATES)), int)
history, choices, agreements = [], [], []
for _ in range(SIZE):
    indices = table.values[successes, failures]
    arm = luck.choice(np.flatnonzero(indices == indices.max()))
    ranks = list(zip(failures, -successes, strict=True))
    history.append(indices)
    choices.append(arm)
    agreements.append(ranks[arm] == min(ranks))
    (successes if luck.random() < RATES[arm] else failures)[arm] += 1

# The second boundary is known only in hindsight: a longer trial might switch again.
departs = agreements.index(False) + 1
settles = np.flatnonzero(np.diff(choices))[-1] + 2
print(f"It leaves least failures at participant {departs}, and settles at participant {settles}.")

figure = Figure(figsize=(8, 4.2), dpi=150, layout="constrained")
axes = figure.subplots()
for rate, path in zip(RATES, np.transpose(history), strict=True):
    (line,) = axes.step(range(1, SIZE + 1), path, where="post", label=f"True rate {rate}")
    axes.axhline(rate, color=line.get_color(), linestyle=":", linewidth=1)
axes.axvspan(departs, settles, color="0.93", zorder=0)
regimes = {
    "least failures": (1, departs),
    "drifting": (departs, settles),
    "one arm": (settles, SIZE),
}
for name, (start, end) in regimes.items():
    axes.text((start * end) ** 0.5, 1.02, name, ha="center", transform=axes.get_xaxis_transform())
axes.set(xscale="log", xlim=(1, SIZE), xlabel="Participant", ylabel=f"Index at {DISCOUNT}")
axes.legend(loc="lower left", framealpha=1)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "three_regimes.png")
