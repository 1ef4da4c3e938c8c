"""Times a live trial on SQLite, from Python and by command, early and late in its life."""

from timing import duration, row, seconds  # isort: skip

import itertools
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import trialalloc


def time_trial(policy, participants, folder):
    database, luck, names = Path(folder) / f"{policy}.db", random.Random(1), itertools.count()
    floor = {"min_probability": 0 if policy == "blocks" else 0.1}
    design = trialalloc.Protocol(
        name="x", size=10_000, arms=["a", "b"], policy={"name": policy}, guardrails=floor
    )
    trial = trialalloc.Trial.create(database, design)

    def enrol():
        participant = trial.allocate(str(next(names))).participant
        trial.record_outcome(participant, luck.choice(["success", "failure"]))

    def command(*words):
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        arguments = [sys.executable, "-m", "trialalloc", *words, "--db", database]
        subprocess.run(arguments, check=True, capture_output=True, env=environment)

    early = seconds(enrol, 51)
    while trial.status().allocated < participants:
        enrol()
    late, checked = seconds(enrol, 51), trial.status().allocated / seconds(trial.verify, 1)
    allocating = seconds(lambda: command("allocate", str(next(names))))
    times = early, late, allocating, seconds(lambda: command("status"))
    row(f"`{policy}`", *map(duration, times), f"{checked:,.0f}")


if __name__ == "__main__":
    headings = "Allocation and outcome, at first", "After 2,000", "`allocate`", "`status`"
    row("Policy", *headings, "Decisions verified a second")
    row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as folder:
        for policy in ("blocks", "gittins", "thompson"):
            time_trial(policy, 2_000, folder)
