"""Simulate a design, then run it on invented participants whose outcomes come late."""

import random
import tempfile
from collections import deque
from pathlib import Path

import trialalloc

RATES = {"control": 0.3, "drug": 0.5}

protocol = trialalloc.Protocol.load(Path(__file__).with_name("sepsis.toml"))
for result in trialalloc.simulate(protocol, list(RATES.values()), runs=5_000, seed=1).results:
    print(f"{result.design}: {result.successes.mean:.1f} successes expected")

with tempfile.TemporaryDirectory() as folder:
    trial = trialalloc.Trial.create(Path(folder) / "sepsis.db", protocol, actor="example")
    in_follow_up: deque[trialalloc.Allocation] = deque()
    for number in range(1, protocol.size + 1):
        site = random.choice(protocol.factors["site"])
        in_follow_up.append(trial.allocate(f"P{number:03}", {"site": site}, actor=site))
        if len(in_follow_up) > 10:
            finished = in_follow_up.popleft()
            outcome = "success" if random.random() < RATES[finished.arm] else "failure"
            trial.record_outcome(finished.participant, outcome, actor="assessor")

    print(*trial.explain("P100").sentences, sep="\n")
    print("Verified:", trial.verify([in_follow_up[-1].receipt]).ok)
