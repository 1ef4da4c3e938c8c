"""How long an allocation holds the trial's lock, under the slowest protocols that can be found."""

import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import trialalloc
from trialalloc.ledger.database import Database

HUNDRED = [f"arm {k}" for k in range(100)]
SITES = [f"site {k}" for k in range(1_000)]
# Each has its protocol's keys, and how many participants it has had before the timing begins.
CASES = {
    "`flgi`, blocks of 100 at 0.9999": (
        {"policy": {"name": "flgi", "block": 100, "discount": 0.9999}},
        0,
    ),
    "`gittins` at 0.99999": ({"policy": {"name": "gittins", "discount": 0.99999}}, 200),
    "`thompson`, 100 arms, a look after each outcome": (
        {
            "arms": HUNDRED,
            "policy": {"name": "thompson"},
            "stopping": {"every": 1, "superiority": 0.9999},
        },
        1_000,
    ),
    "`minimisation` after a correction": (
        {"policy": {"name": "minimisation"}, "factors": {"site": SITES}},
        20_000,
    ),
    "`ucb`, 100 arms in 1,000 strata": (
        {
            "arms": HUNDRED,
            "policy": {"name": "ucb"},
            "factors": {"site": SITES},
            "guardrails": {"min_probability": 0, "adapt_within": ["site"]},
        },
        5_000,
    ),
}


@contextmanager
def timing_locks():
    holds, transaction = [], Database.transaction

    @contextmanager
    def timed(database, *, write):
        began = time.perf_counter()
        try:
            with transaction(database, write=write) as connection:
                yield connection
        finally:
            if write:
                holds.append(time.perf_counter() - began)

    Database.transaction = timed
    try:
        yield holds
    finally:
        Database.transaction = transaction


def started(file, keys, size):
    defaults = {"arms": ["a", "b"], "guardrails": {"min_probability": 0}}
    protocol = trialalloc.Protocol(name="t", size=100_000, **defaults | keys)
    trial, luck = trialalloc.Trial.create(file, protocol), random.Random(1)
    if size:
        ids = [f"P{number}" for number in range(size)]
        table = {"participant": ids, "arm": luck.choices(protocol.arms, k=size)}
        table |= {name: luck.choices(levels, k=size) for name, levels in protocol.factors.items()}
        trial.import_allocations(table, reason="earlier")
        outcomes = ["failure", *luck.choices(["success", "failure"], k=size - 1)]
        trial.import_outcomes({"participant": ids, "outcome": outcomes}, reason="earlier")
        trial.correct_outcome("P0", "success", reason="misread")
    return trialalloc.Trial.open(file)


print("| Protocol | Participants | An allocation | Longest hold of the lock |\n|---|---|---|---|")
for title, (keys, size) in CASES.items():
    with tempfile.TemporaryDirectory() as folder:
        trial = started(Path(folder) / "t.db", keys, size)
        levels = {name: each[0] for name, each in trial.protocol.factors.items()}
        with timing_locks() as holds:
            began = time.perf_counter()
            trial.allocate("next", levels)
            taken = time.perf_counter() - began
        print(f"| {title} | {size:,} | {taken:.2f} s | {max(holds):.2f} s |", flush=True)
