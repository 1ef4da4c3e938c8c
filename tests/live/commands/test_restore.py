"""Backups, restores, and allocations that were lost or wrongly entered."""

import json
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import trialalloc
from helpers import drop_triggers, execute, protocol, quick_trial, verified_in_full
from trialalloc import (
    BlindedError,
    ConflictError,
    DatabaseError,
    EnrolmentClosedError,
    InvalidInputError,
    Trial,
)
from trialalloc.service import create_app

ARMS = ["aspirin", "heparin", "placebo"]
WHY, X = {"reason": "because"}, {"site": "x"}


@pytest.fixture
def original(tmp_path):
    """It has three participants, and then a backup."""
    design = protocol("blocks", ARMS, blinded=True, factors={"site": ["x", "y"]})
    trial = Trial.create(tmp_path / "original.db", design)
    for name in ("P1", "P2", "P3"):
        trial.allocate(name, X)
    trial.token = trial.issue_token("monitor", "monitor", **WHY).token
    trial.unblinded("nightly").backup(tmp_path / "backup.db")
    return trial


def dispensed(trial):
    return trial.unblinded("test").dispensing_list()


def test_lost_allocations_come_back_with_nobody_seeing_an_arm(original, cli, url):
    lost = [original.allocate(f"P{number}", X) for number in range(4, 9)]
    rows = [f"{each.participant.lower()};{each.code};X;2026-12-01" for each in reversed(lost[:-1])]
    Path("lost.csv").write_text("\n".join(["participant;code;site;allocated_at", *rows]))
    said = cli(
        "restore", "backup.db", "--db", url, "--receipt", lost[-1].receipt, "--lost", "lost.csv"
    )
    said += cli("recover", "P8", lost[-1].code, "--factor", "site=x", "--reason", "r", "--db", url)
    said += cli("log", "--db", url)
    assert not any(arm in said for arm in ARMS)
    assert "events 7 to 11 were lost" in " ".join(said.split())

    restored = Trial.open(url)
    assert [event.kind for event in restored.log()].count("accessed") == 0
    assert dispensed(restored) == dispensed(original)
    assert restored.allocate("P4", X).allocated_at == "2026-12-01"
    with pytest.raises(ConflictError, match="that stands"):
        restored.unblinded("test").correct_entry("P4", arm="placebo", **WHY)
    with pytest.raises(EnrolmentClosedError, match="paused"):
        restored.allocate("P9", X)
    restored.resume(**WHY)
    for trial in (original, restored):
        trial.allocate("P9", X)
    one, other = (each.unblinded("test").explain("P9") for each in (original, restored))
    assert one.probabilities == other.probabilities  # The block went on as it had begun.
    assert one.draw != other.draw  # The original may have shown that one.

    report = restored.verify([each.receipt for each in lost])
    assert verified_in_full(report)
    assert "lost events 7 to 11" in report.chain.notes[0]
    assert not restored.verify([original.pause(**WHY).receipt]).ok
    assert trialalloc.analyse(restored.unblinded("test"), runs=20).recorded


def test_a_code_that_fits_two_arms_by_chance_is_not_blamed_on_a_slip(
    original, tmp_path, monkeypatch
):
    restored = Trial.restore(tmp_path / "backup.db", tmp_path / "new.db")
    monkeypatch.setattr("trialalloc.ledger.secret._CODE_LETTERS", "B")
    with pytest.raises(ConflictError, match="fits more than one arm"):
        restored.recover("P4", original.allocate("P4", X).code, X, **WHY)
    assert restored.status().allocated == 3


def test_a_slip_in_the_id_the_factors_or_the_code_is_refused(original, tmp_path):
    code = original.allocate("P4", X).code
    restored = Trial.restore(tmp_path / "backup.db", tmp_path / "new.db")
    slipped = code[:-1] + ("B" if code[-1] != "B" else "C")
    for given in (("P5", code, X), ("P4", code, {"site": "y"}), ("P4", slipped, X), ("P4", "?", X)):
        with pytest.raises(InvalidInputError, match="not a code that was issued"):
            restored.recover(*given, **WHY)
    assert [restored.recover("P4", code, X, **WHY).repeated for _ in "12"] == [False, True]
    with pytest.raises(ConflictError, match="has not been restored"):
        original.recover("P5", code, X, **WHY)


def test_someone_taken_back_out_of_turn_keeps_their_code(original, tmp_path):
    code = [original.allocate(name, X).code for name in ("P4", "P5")][1]
    restored = Trial.restore(tmp_path / "backup.db", tmp_path / "new.db")
    assert restored.recover("P5", code, X, **WHY).number == 4
    restored.received("P1", code.lower(), **WHY)
    assert restored.unblind("P1", **WHY).received == original.unblind("P5", **WHY).arm
    assert verified_in_full(restored.verify())


def test_a_mistyped_arm_gets_another_code_and_can_be_corrected(original, tmp_path):
    code = original.allocate("P4", X).code
    arm = original.unblind("P4", **WHY).arm
    copy = Trial.open(tmp_path / "backup.db")
    assert copy.enter("P4", ARMS[ARMS.index(arm) - 1], X, **WHY).code != code
    with pytest.raises(BlindedError):
        copy.correct_entry("P4", arm=arm, **WHY)
    copy.unblinded("repair").correct_entry("P4", arm=arm, **WHY)
    assert (copy.allocate("P4", X).code, copy.unblind("P4", **WHY).arm) == (code, arm)
    with pytest.raises(ConflictError, match="allocated by the policy"):
        copy.unblinded("repair").correct_entry("P1", arm=arm, **WHY)
    assert verified_in_full(copy.verify())


@pytest.mark.parametrize("policy", ["minimisation", "play-the-winner", "thompson"])
def test_after_a_corrected_entry_the_policy_decides_as_if_it_had_been_right(policy):
    chances = []
    for first in "ab":
        trial = quick_trial(policy, factors={"site": ["x", "y"]})
        trial.enter("P1", first, X, **WHY)
        trial.record_outcome("P1", "success")
        trial.allocate("other", {"site": "y"})
        trial.enter("P2", "b", X, **WHY)
        trial.record_outcome("P2", "success")
        if first == "a":
            trial.correct_entry("P1", arm="b", **WHY)
        trial.allocate("P3", X)
        chances.append(trial.explain("P3").probabilities)
        assert verified_in_full(trial.verify())
        assert trialalloc.analyse(trial, runs=20).recorded["b"].successes == 2
    assert chances[0] == pytest.approx(chances[1])


@pytest.mark.parametrize("way", ["restored", "used as it is", "restored from a file copy"])
def test_a_token_does_not_work_in_a_copy_until_it_is_reinstated(original, tmp_path, way):
    file = tmp_path / "backup.db"
    if way == "restored from a file copy":
        shutil.copy(tmp_path / "original.db", file)
    if way != "used as it is":
        Trial.restore(file, file := tmp_path / "new.db")
    client, header = TestClient(create_app(file)), {"Authorization": f"Bearer {original.token}"}
    assert client.get("/trials/test/status", headers=header).status_code == 401
    trial = Trial.open(file)
    trial.resume(**WHY)
    assert [holder.suspended for holder in trial.tokens()] == [True]
    trial.reinstate_token("monitor", **WHY)
    assert len(client.get("/trials/test/status", headers=header).json()["restores"]) == 1
    assert verified_in_full(trial.verify())


def test_a_lost_unblinding_is_put_back_with_no_arm_shown(original, cli):
    said = cli("unblind", "P1", "--already", "--reason", "r", "--db", "backup.db", "--json")
    assert json.loads(said)["data"] == {"participant": "P1", "elsewhere": True}
    assert Trial.open("backup.db").status().flags == {"unblinded": 1}


def test_a_restore_is_all_or_nothing_and_replaces_nothing(original, tmp_path):
    before, backup = set(tmp_path.iterdir()), tmp_path / "backup.db"
    stranger = quick_trial("equal").allocate("P1").receipt
    with pytest.raises(ConflictError, match="not the one that the receipt"):
        Trial.restore(backup, tmp_path / "new.db", receipts=[stranger])
    lost = {"participant": ["P4"], "code": ["R0004-BBBB"], "site": ["x"]}
    with pytest.raises(InvalidInputError, match=r"row 1.*not a code"):
        Trial.restore(backup, tmp_path / "new.db", lost=lost)
    dated = lost | {"allocated_at": ["04/01/2020"]}
    with pytest.raises(InvalidInputError, match="Give dates="):
        Trial.restore(backup, tmp_path / "new.db", lost=dated)
    with pytest.raises(InvalidInputError, match="not a code"):
        Trial.restore(backup, tmp_path / "new.db", lost=dated, dates="day-first")
    with pytest.raises(ConflictError, match="never replaces"):
        Trial.restore(backup, tmp_path / "original.db")
    assert set(tmp_path.iterdir()) == before


def test_a_locked_trial_stays_locked_when_it_is_restored(original, tmp_path):
    original.close(**WHY)
    receipt = original.lock(**WHY).receipt
    original.unblinded("archive").backup(tmp_path / "locked.db")
    restored = Trial.restore(tmp_path / "locked.db", tmp_path / "new.db", receipts=receipt)
    assert (restored.status().phase, restored.status().restores[0]["lost_to"]) == ("locked", None)
    assert verified_in_full(restored.verify([receipt]))


def test_a_backup_from_the_first_release_is_restored_but_its_codes_fix_no_arm(tmp_path):
    backup = shutil.copy(Path(__file__).parents[2] / "stored/0.1.0/backup.db", tmp_path)
    pause = next(event for event in Trial.open(backup).log() if event.kind == "paused")
    restored = Trial.restore(backup, tmp_path / "new.db", receipts=f"{pause.sequence}-{'0' * 64}")
    assert restored.status().restores[0]["kept"] == pause.sequence - 1
    with pytest.raises(ConflictError, match="do not fix the arm"):
        restored.recover("P13", "R0013-BBBB", {"site": "York"}, **WHY)
    assert verified_in_full(restored.verify())


def test_every_backup_is_logged_apart_from_unblinded_access(original, tmp_path):
    trial = quick_trial("equal")
    trial.backup(tmp_path / "open.db", actor="cron")
    assert [(e.kind, e.actor) for e in trial.log()][1:] == [("backed-up", "cron")]
    assert [e.kind for e in original.log() if e.reason == "nightly"] == ["backed-up"]
    assert "There have been 1," in trialalloc.trial_report(original.history())


def test_a_failed_backup_does_not_block_the_next(tmp_path, monkeypatch):
    trial = quick_trial("equal")
    with monkeypatch.context() as patch:
        patch.setattr("trialalloc.ledger.schema.migrate", lambda connection: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            trial.backup(tmp_path / "copy.db")
    assert list(tmp_path.iterdir()) == []
    trial.backup(tmp_path / "copy.db")
    assert Trial.open(tmp_path / "copy.db").status().is_backup


def test_a_backup_from_the_first_release_that_is_resumed_loses_its_tokens(tmp_path):
    trial = Trial.open(shutil.copy(Path(__file__).parents[2] / "stored/0.1.0/backup.db", tmp_path))
    trial.resume(**WHY)
    assert all(holder.revoked or holder.suspended for holder in trial.tokens())
    assert len(trial.status().restores) == 1
    assert verified_in_full(trial.verify())


def test_a_corrected_entry_is_followed_by_unblinding_and_by_what_is_withheld(original, tmp_path):
    old = original.enter("E", "aspirin", X, **WHY).code
    original.received("P1", old, **WHY)
    correction = original.unblinded("repair").correct_entry("E", arm="heparin", **WHY)
    original.pause(reason=f"{old} was on the dummy")
    original.resume(reason=f"{correction.data['code']} was not on the dummy")
    assert verified_in_full(original.verify())
    shutil.copy(tmp_path / "original.db", tmp_path / "cut.db")
    assert original.unblind("P1", **WHY).received == "heparin"
    assert "dummy" not in repr([*original.log(), *original.history().events])

    drop_triggers(url := f"sqlite:///{tmp_path / 'cut.db'}")
    execute(url, f"DELETE FROM trialalloc_events WHERE sequence = {correction.sequence}")
    with pytest.raises(DatabaseError, match="verify"):
        Trial.open(url).unblind("E", **WHY)
