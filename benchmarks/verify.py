"""Times `verify` as a trial grows. The trials are in memory, so that they are quick to make."""

from timing import row, seconds  # isort: skip

import random

import sqlalchemy as sa

import trialalloc

FLOOR = {"guardrails": {"min_probability": 0.1}}


def rates(policy, sizes, **keys):
    design = trialalloc.Protocol(name="x", size=sizes[-1], arms=["a", "b"], policy=policy, **keys)
    engine, luck = sa.create_engine("sqlite://", poolclass=sa.StaticPool), random.Random(1)
    trial = trialalloc.Trial.create(engine, design)
    for number in range(1, sizes[-1] + 1):
        trial.allocate(str(number))
        trial.record_outcome(str(number), luck.choices(["success", "failure"], [4, 6])[0])
        if number in sizes:
            rate = number / seconds(lambda: trialalloc.Trial.open(engine).verify(), 1)
            row(" at ".join(f"`{each}`" for each in policy.values()), f"{number:,}", f"{rate:,.0f}")


if __name__ == "__main__":
    row("Policy", "Participants", "Decisions verified a second")
    row(*["---"] * 3)
    rates({"name": "blocks"}, [2_000, 20_000])
    rates({"name": "least-failures"}, [2_000], **FLOOR)
    rates({"name": "gittins", "discount": 0.9999}, [300], **FLOOR)
