"""What each release stored still opens whole, verifies, and carries on."""

import gzip
import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa

import trialalloc
from helpers import INSTALLED, execute, verified_in_full
from trialalloc import EnrolmentClosedError, Trial, WaitError, upgrade_database, verify_bundle
from trialalloc.analysis import significance
from trialalloc.analysis.from_ledger import from_history
from trialalloc.simulation.parallel import RunOptions

STORED = Path(__file__).parents[2] / "stored"
ANSWERS = [
    json.loads(line) | {"release": file.parent.name}
    for file in sorted(STORED.glob("*/answers.jsonl.gz"))
    for line in gzip.decompress(file.read_bytes()).splitlines()
]


def opened(tmp_path, release, database, trial):
    file = shutil.copy(STORED / release / database, tmp_path)
    upgrade_database(file)
    return Trial.open(file, trial, key_file=STORED / release / "key")


def as_first_analysed(history):
    """Return the p-values with everyone compared with everyone, as in the first release."""
    dataset = from_history(history, per_protocol=False)
    plain = dataset.protocol.replace(analysis=dict(dataset.protocol.analysis) | {"adjust": []})
    dataset = replace(dataset, protocol=plain, groups=0 * dataset.groups)
    tests = significance.tests_of(dataset, RunOptions(runs=200, seed=0, workers=1))
    return {name: test.p_value for name, test in tests if not isinstance(test, str)}


def test_every_policy_has_a_stored_ledger():
    assert set(INSTALLED) <= {each["trial"] for each in ANSWERS}


@pytest.mark.slow
@pytest.mark.parametrize("kept", ANSWERS, ids="{0[release]}/{0[database]}/{0[trial]}".format)
def test_a_stored_trial_verifies_gives_the_same_answers_and_carries_on(kept, tmp_path):
    trial = opened(tmp_path, kept["release"], kept["database"], kept["trial"])
    assert verified_in_full(trial.verify([kept["receipt"]]))
    view = trial.unblinded("test")
    for row, earlier in zip(view.history().participants, kept["participants"], strict=True):
        assert earlier.items() <= row.items()
    analysis, earlier = trialalloc.analyse(view, runs=200), kept["p_values"]
    assert analysis.protocol.analysis.alpha == kept.get("alpha", 0.05)
    found = {name: test.p_value for name, test in analysis.tests.items()}
    if kept["release"] == "0.1.0":
        found = as_first_analysed(view.history())
    if trial.protocol.outcome.type == "normal" and kept["release"] in ("0.1.0", "0.2.0"):
        # These were stored before reruns gave each arm its own spread.
        earlier = {name: p for name, p in earlier.items() if "re-randomisation" not in name}
    assert {name: found[name] for name in earlier} == pytest.approx(earlier)

    with suppress(EnrolmentClosedError, WaitError):
        trial.allocate("next", {name: each[0] for name, each in trial.protocol.factors.items()})
        trial.record_outcome("next", "missing")
    trial.issue_token("next", "monitor", reason="test")
    assert verified_in_full(trial.verify([kept["receipt"]]))


@pytest.mark.parametrize("bundle", sorted(STORED.glob("*/*.zip")), ids=lambda file: file.stem)
def test_a_stored_bundle_verifies(bundle):
    verification = verify_bundle(bundle)
    assert verification.ok
    assert verification.derivation.status == "passed"
    assert verification.complete == (bundle.stem != "enrolling")


def test_a_database_of_an_earlier_schema_upgrades_verifies_and_carries_on(tmp_path):
    file = shutil.copy(STORED / "format-1.db", tmp_path)
    upgrade_database(file)
    trial = Trial.open(file)
    assert trial.verify((STORED / "format-1.receipt").read_text().split()).ok
    trial.allocate("next", {"site": "x"})
    trial.record_outcome("next", "success")
    trial.issue_token("m", "monitor", reason="r")
    assert verified_in_full(trial.verify())
    for table in ("events", "secrets"):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"):
            execute(f"sqlite:///{file}", f"DELETE FROM trialalloc_{table}")
