import pytest

from analysed import ECMO, KEYS, feed
from helpers import protocol, quick_trial
from trialalloc import InvalidInputError, analyse


def test_a_file_that_its_protocol_could_not_have_made_is_refused():
    with pytest.raises(InvalidInputError, match='participant "2" the arm "a"'):
        analyse(ECMO, protocol("play-the-winner"), **KEYS)


def test_an_exported_table_is_not_taken_for_the_ledger(tmp_path):
    feed(trial := quick_trial("thompson"), "b", 6)
    trial.export(tmp_path / "t.csv")
    with pytest.raises(InvalidInputError, match="its database or its bundle"):
        analyse(tmp_path / "t.csv", trial.protocol)


def test_a_column_with_only_the_given_arms_chance_gives_the_same_weights():
    feed(trial := quick_trial("thompson", "abc", guardrails={"min_probability": 0.1}), "b", 30)
    rows = trial.history().participants
    table = {
        "arm": [row["arm"] for row in rows],
        "good": [int(row["outcome"] == "success") for row in rows],
        "chance": [row[f"probability_{row['arm']}"] for row in rows],
    }
    logged = analyse(table, trial.protocol, probability="chance", runs=10, **KEYS)
    derived = analyse(table, trial.protocol, runs=10, **KEYS)
    assert logged.estimates["weighted"] == derived.estimates["weighted"]
