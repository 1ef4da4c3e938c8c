"""A blinded trial of 300 on three arms at three sites, with invented people and usual mishaps.

Usage: python blinded_trial.py [FOLDER], to keep its database, reports and bundle.
"""

import random
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import trialalloc

SITES = ["Leeds", "York", "Hull"]
RATES = {"placebo": 0.3, "low dose": 0.4, "high dose": 0.55}
PROTOCOL = trialalloc.Protocol(
    name="sepsis-3",
    size=240,
    arms=["placebo", "low dose"],
    control="placebo",
    blinded=True,
    exclusions=True,
    outcome={"due_days": 28},
    policy={"name": "thompson"},
    guardrails={"burn_in": 20, "min_probability": 0.15},
    factors={"site": SITES},
)
luck = random.Random(1)


def recruit(trial, last):
    """Up to participant `last`. The pharmacy knows the arms, and the sites report all but ten."""
    for number in range(trial.status().allocated + 1, last + 1):
        site = luck.choice(SITES)
        trial.allocate(f"P{number:03}", {"site": site}, actor=f"nurse at {site}")
    arms = {
        row["code"]: row["arm"]
        for row in trial.unblinded("Weekly packing", actor="pharmacy").dispensing_list()
    }
    due = [row for row in trial.history().participants[:-10] if row["state"] == "pending"]
    results = {
        "participant": [row["participant"] for row in due],
        "alive": ["Y" if luck.random() < RATES[arms[row["code"]]] else "N" for row in due],
    }
    trial.import_outcomes(
        results, outcome="alive", success="Y", failure="N", reason="From the case report forms"
    )


def run(folder):
    trial = trialalloc.Trial.create(folder / "trial.db", PROTOCOL)

    # The first six were allocated from envelopes, six weeks ago.
    then = (datetime.now(UTC) - timedelta(weeks=6)).date()
    envelopes = {
        "participant": [f"P00{number}" for number in range(1, 7)],
        "arm": ["placebo", "low dose", "low dose", "placebo", "low dose", "placebo"],
        "site": SITES * 2,
        "date": [then] * 6,
    }
    trial.unblinded("Taking over").import_allocations(
        envelopes, enrolled="date", reason="Envelopes"
    )
    print("Overdue:", *(each.participant for each in trial.overdue()))
    trial.record_outcome("P001", "success", occurred=then + timedelta(days=28))
    recruit(trial, 30)

    three_arms = PROTOCOL.replace(size=300, arms=list(RATES))
    amendment = trial.amend(three_arms, outcome_driven=False, reason="A second dose, as planned")
    print(
        "Amended:", *(f"{change.key} to {change.after}" for change in amendment.changes), sep="\n  "
    )
    recruit(trial, 60)

    trial.set_available("high dose", False, {"site": "Hull"}, reason="The fridge failed")
    recruit(trial, 90)
    trial.set_available("high dose", True, {"site": "Hull"}, reason="Restocked")
    trial.allocate("P091", {"site": "York"}, unavailable="high dose", reason="Kidney disease")
    trial.enter("P092", "placebo", {"site": "Leeds"}, reason="By coin, while the network was down")
    recruit(trial, 120)

    trial.correct_outcome("P001", "failure", reason="The day 28 visit was misread")
    print("Decided on the old value:", len(trial.corrections()[0].seen_by))
    slip = trial.randomised_in_error("P040", informs=False, reason="Jo Bloggs was only 17")
    trial.redact(slip.sequence, reason="It named a person")
    trial.wrong_stratum("P002", {"site": "Hull"}, reason="Entered under the wrong site")
    trial.received("P050", trial.history().participants[50]["code"], reason="Given the next pack")
    trial.withdraw("P118", reason="Withdrew consent")
    trial.unblind("P060", reason="Suspected overdose", actor="doctor on call")

    trial.pause(reason="Safety review")
    (folder / "open.html").write_text(trialalloc.trial_report(trial.history()), "utf-8")
    committee = trial.unblinded("Monitoring committee", actor="statistician")
    (folder / "closed.html").write_text(trialalloc.trial_report(committee.history()), "utf-8")
    committee.backup(folder / "backup.db")
    meeting = trial.resume(reason="The committee had no concerns")

    for last in range(150, 271, 30):
        recruit(trial, last)
    two_arms = three_arms.replace(dropped=["low dose"])
    trial.amend(two_arms, outcome_driven=False, reason="Its maker has stopped supplying it")
    recruit(trial, 300)
    for late in trial.overdue(days=0):
        trial.record_outcome(late.participant, "missing")
    trial.close(reason="Recruitment is complete")
    receipt = trial.lock(reason="All queries are resolved").receipt

    print("At the meeting:", trial.status(as_of=meeting.receipt).allocated, "allocated")
    final = trial.unblinded("Final analysis", actor="statistician")
    final.export(folder / "participants.xlsx")
    final.export(folder / "bundle.zip")
    ledger, bundle = (
        trial.verify([receipt]),
        trialalloc.verify_bundle(folder / "bundle.zip", [receipt]),
    )
    print("Allocated:", trial.status().allocated)
    print("Ledger and bundle verified in full:", all(v.ok and v.complete for v in (ledger, bundle)))


with tempfile.TemporaryDirectory() as scratch:
    run(Path(sys.argv[1] if sys.argv[1:] else scratch))
