"""Amendments, availability, mistakes, imports and copies, on each database."""

import datetime
import json
import zipfile
from pathlib import Path

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

import trialalloc
from helpers import (
    enrol,
    everything,
    execute,
    next_chances,
    protocol,
    quick_trial,
    verified_in_full,
)
from trialalloc import ConflictError, EnrolmentClosedError, InvalidInputError, Trial, WaitError

WHY = {"reason": "because"}
PLANNED = WHY | {"outcome_driven": False}
SITES = {"site": ["x", "y"]}


@pytest.fixture
def trial(url):
    started = Trial.create(url, protocol("least-failures", "abc", 20))
    enrol(started, "success", "failure", None)
    return started


def test_the_phases_come_in_order_and_a_lock_holds_everything(trial, url):
    trial.pause(**WHY)
    with pytest.raises(EnrolmentClosedError, match="paused"):
        trial.allocate("P4")
    assert trial.allocate("P1").repeated
    with pytest.raises(ConflictError, match="only when it is closed"):
        trial.lock(**WHY)
    trial.resume(**WHY)
    trial.allocate("P4")
    trial.close(**WHY)
    with pytest.raises(ConflictError, match="only when it is paused"):
        trial.resume(**WHY)
    trial.record_outcome("P3", "success")
    trial.lock(**WHY)
    before = everything(url)
    for attempt in (
        lambda: trial.record_outcome("P4", "success"),
        lambda: trial.withdraw("P4", **WHY),
        lambda: trial.enter("P5", "a", **WHY),
        lambda: trial.amend(trial.protocol.replace(size=9), **PLANNED),
    ):
        with pytest.raises(ConflictError, match="locked"):
            attempt()
    assert everything(url) == before
    trial.unlock(**WHY)
    trial.record_outcome("P4", "success")
    assert trial.status().phase == "closed"


def test_an_amendment_is_shown_first_and_reaches_a_trial_that_is_already_open(trial, url):
    new, shown = protocol("equal", "acd", 30, {"ratio": [1, 1, 1, 7]}), []
    assert (
        trial.amend(new, **PLANNED, confirm=lambda found: shown.extend(found.changes)).receipt
        is None
    )
    assert {change.key: change.after for change in shown} == {
        "size": 30,
        "arms": ["a", "b", "c", "d"],
        "offered": ["a", "c", "d"],
        "policy.name": "equal",
        "policy.ratio": [1, 1, 1, 7],
    }
    assert trial.protocol.size == 20
    Trial.open(url).amend(new, **PLANNED)
    trial.allocate("P4")
    assert trial.explain("P4").probabilities == pytest.approx(
        {"a": 1 / 9, "b": 0, "c": 1 / 9, "d": 7 / 9}
    )
    assert "least-failures" in trial.explain("P3").sentences[0]
    assert verified_in_full(trial.verify())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({}, "nothing to amend"),
        ({"name": "other"}, "name"),
        ({"blinded": True}, "blinded"),
        ({"size": 2}, "below the 3"),
        ({"arms": ["b", "a", "c"]}, "order"),
        ({"factors": SITES}, "list of factors"),
        ({"guardrails": {}}, "must state min_probability"),
    ],
)
def test_an_amendment_that_would_change_the_records_meaning_is_refused(change, cause):
    enrol(trial := quick_trial("least-failures", "abc"), None, None, None)
    with pytest.raises(trialalloc.TrialallocError, match=cause):
        trial.amend(trial.protocol.replace(**change), **PLANNED)


def test_an_upgraded_plugin_allocates_again_once_an_amendment_accepts_it(url, install_policy):
    body = "return favour_highest(view, advice, advice.probabilities)"
    folder = install_policy(body)
    enrol(Trial.create(url, protocol("custom")), None)
    (folder / f"{folder.name}-1.dist-info" / "entry_points.txt").unlink()
    install_policy(body, revision=2)
    with pytest.raises(trialalloc.PolicyError, match="trialalloc amend"):
        (trial := Trial.open(url)).allocate("P2")
    (change,) = trial.amend(**PLANNED).changes
    assert (change.key, change.before, change.after) == ("policy_revision", 1, 2)
    trial.allocate("P2")
    report = trial.verify()
    assert (report.ok, report.derivation.status) == (True, "not checked")


def test_an_arm_is_withheld_at_a_site_or_from_one_person():
    trial = quick_trial("equal", "abc", factors=SITES, exclusions=True)
    trial.set_available("a", False, {"site": "x"}, **WHY)
    trial.allocate("1", {"site": "x"})
    trial.allocate("2", {"site": "y"}, unavailable="B", **WHY)
    with pytest.raises(WaitError, match="too few arms"):
        trial.allocate("3", {"site": "x"}, unavailable=["b", "c"], **WHY)
    with pytest.raises(ConflictError, match="stands"):
        trial.allocate("1", {"site": "x"}, unavailable="b", **WHY)
    trial.set_available("a", True, {"site": "x"}, **WHY)
    trial.allocate("3", {"site": "x"})
    chances = [list(trial.explain(name).probabilities.values()) for name in "123"]
    assert chances == [[0, 0.5, 0.5], [0.5, 0, 0.5], [1 / 3] * 3]


def test_a_shortage_never_ends_the_trial(install_policy):
    install_policy(
        "advice.probabilities[1] = 1; return ALLOCATE if view.arms[0].available else STOP"
    )
    trial = quick_trial("custom", exclusions=True)
    with pytest.raises(WaitError, match="needs an arm"):
        trial.allocate("1", unavailable="a", **WHY)
    assert trial.status().phase == "enrolling"


def test_someone_randomised_in_error_informs_the_policy_only_if_they_should():
    trial = quick_trial("play-the-winner")
    (arm,) = enrol(trial, "failure")
    trial.randomised_in_error("P1", informs=False, **WHY)
    enrol(trial, None)
    assert trial.explain("P2").counts[arm].missing == trial.status().arms[arm].failures == 1
    assert trial.explain("P2").probabilities[arm] == 0.5
    trial.unflag("P1", "in-error", **WHY)
    enrol(trial, None)
    assert trial.explain("P3").counts[arm].failures == 1


@pytest.mark.parametrize(("every", "seen_by"), [(1, "P3 P4 P5"), (3, "P4 P5 P6")])
def test_the_decisions_that_saw_a_corrected_value_are_listed(every, seen_by):
    trial = quick_trial("thompson", guardrails={"update_every": every})
    enrol(trial, None, "success", None, None, None)
    trial.correct_outcome("P2", "failure", **WHY)
    enrol(trial, None, None)
    assert [each.seen_by for each in trial.corrections()] == [seen_by.split()]


def test_dates_stay_as_given_and_late_outcomes_are_listed():
    trial = quick_trial("equal", outcome={"due_days": 28})
    today = datetime.datetime.now(datetime.UTC).date()
    for name, days in (("1", 40), ("2", 20), ("3", 40)):
        trial.enter(name, "a", at=today - datetime.timedelta(days), **WHY)
    trial.allocate("4")
    trial.record_outcome("3", "success", occurred=today)
    assert [(each.participant, each.days) for each in trial.overdue()] == [("1", 40)]
    assert trial.history().participants[2]["occurred"] == today.isoformat()
    for date, cause in (
        ("2001-01-01", "before"),
        ("2999-01-01", "future"),
        ("01/02/27", "such as"),
    ):
        with pytest.raises(InvalidInputError, match=cause):
            trial.record_outcome("4", "success", occurred=date)


def test_a_redacted_reason_is_gone_from_the_file_and_the_ledger_still_verifies(trial, url):
    slip = trial.withdraw("P3", reason="Jo Bloggs moved away")
    for number in range(30):
        trial.correct_outcome("P1", ["failure", "success"][number % 2], reason="x" * 900)
    trial.redact(slip.sequence, reason="a name")
    assert [event.reason for event in trial.log("P3")][-1] == "[redacted]"
    assert trial.verify().ok
    if url.startswith("sqlite"):
        assert b"Bloggs" not in Path(url.removeprefix("sqlite:///")).read_bytes()
    execute(url, f"DELETE FROM trialalloc_texts WHERE sequence = {slip.sequence + 1}")
    assert trial.verify().chain.notes == [f"Event {slip.sequence + 1}'s reason was erased."]


def test_an_import_is_all_or_nothing_and_a_second_changes_nothing(trial, url):
    table = {"id": ["p1", "P2", "P3", "P9"], "died": [0, 0, 1, 0]}
    keys, before = {"id": "id", "outcome": "died", "success": 0} | WHY, everything(url)
    found = trial.import_outcomes(table, **keys, confirm=lambda _: False)
    assert (found.new, found.unchanged, found.unknown) == (["P3"], ["p1"], ["P9"])
    assert found.conflicting == {"P2": "recorded as failure, but the file has success"}
    assert found.meanings == {"0": "success", "1": "failure"}
    for allowed in ({"correct": True}, {"skip_unknown": True}):
        with pytest.raises(ConflictError, match="Nothing was imported"):
            trial.import_outcomes(table, **keys, **allowed)
    assert everything(url) == before
    assert trial.import_outcomes(table, **keys, correct=True, skip_unknown=True).receipt
    assert [row["outcome"] for row in trial.history().participants] == [
        "success",
        "success",
        "failure",
    ]
    before = everything(url)
    assert trial.import_outcomes(table, **keys, skip_unknown=True).receipt is None
    assert everything(url) == before


def test_an_import_leaves_a_blank_pending_and_notices_a_change_since_its_preview(trial):
    enrol(trial, None)
    table = {"participant": ["P3", "P4"], "outcome": ["missing", None]}
    with pytest.raises(ConflictError, match="changed since the preview"):
        trial.import_outcomes(table, **WHY, confirm=lambda _: trial.record_outcome("P3", "missing"))
    assert trial.import_outcomes(table, **WHY).unchanged == ["P3"]
    assert trial.status().totals.pending == 1


def test_an_import_keeps_zones_and_neither_undoes_a_correction_nor_copies_its_reason(trial):
    moment = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d}T00:30:00+01:00"
    table = {"participant": ["P3", "P1"], "outcome": ["success", "failure"], "on": [moment, None]}
    trial.import_outcomes(table, outcome_date="on", correct=True, reason="From Jo")
    assert trial.record_outcome("P3", "success", occurred=moment).repeated
    assert [event.kind for event in trial.log() if "Jo" in str(event.reason)] == ["imported"]
    trial.correct_outcome("P3", "pending", **WHY)
    with pytest.raises(ConflictError, match='conflicting: "P3"'):
        trial.import_outcomes(table, **WHY)


def test_a_trial_is_taken_over_in_order_of_enrolment(cli):
    Trial.create("trialalloc.db", protocol("least-failures", factors=SITES))
    rows = "007;B;x;13/01/2024;dead\n7;a;Y;02/01/2024;alive\n"
    Path("old.csv").write_text("participant;arm;site;day;state\n" + rows)
    command = ("import-allocations", "old.csv", "--enrolled", "day", "--reason", "Takeover")
    assert "give --yes" in cli(*command, status=1)
    assert "New:          2" in cli(*command, "--yes")
    assert "nothing new" in cli(*command)
    outcomes = ("--outcome", "state", "--success", "alive", "--reason", "Takeover", "--yes")
    assert '"alive" as success' in cli("import-outcomes", "old.csv", *outcomes)
    people = json.loads(cli("export", "--json"))["participants"]
    assert [(p["participant"], p["allocated_at"]) for p in people] == [
        ("7", "2024-01-02"),
        ("007", "2024-01-13"),
    ]
    assert json.loads(cli("allocate", "8", "--factor", "site=x", "--json"))["arm"] == "a"


def test_a_report_can_be_repeated_as_of_an_earlier_event(trial):
    then, page = trial.status(), trialalloc.trial_report(trial.history())
    trial.correct_outcome("P1", "failure", **WHY)
    trial.amend(trial.protocol.replace(size=50), **PLANNED)
    assert trial.status(as_of=then.receipt) == trial.status(as_of=6) == then
    assert trialalloc.trial_report(trial.history(as_of=then.receipt)) == page
    for wrong in (99, "6-" + "0" * 64, "2001-01-01"):
        with pytest.raises(InvalidInputError, match="no event as of"):
            trial.status(as_of=wrong)


def test_a_bundle_has_the_secret_only_once_the_trial_is_closed(trial, url, tmp_path):
    ((secret,),) = execute(url, "SELECT secret FROM trialalloc_secrets")
    trial.export(file := tmp_path / "bundle.zip")
    early = trialalloc.verify_bundle(file)
    assert (early.ok, early.draws.status, early.derivation.status) == (
        True,
        "not checked",
        "passed",
    )
    assert secret not in zipfile.Path(file, "manifest.json").read_text()
    receipt = trial.close(**WHY).receipt
    assert "tail was cut" in trialalloc.verify_bundle(file, receipt).chain.notes[0]
    trial.export(file)
    assert verified_in_full(trialalloc.verify_bundle(file, receipt))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("failure", "success", 1),
        lambda text: "".join(text.splitlines(keepends=True)[:-1]),
        lambda text: text.replace("because", "since"),
    ],
)
def test_an_edited_bundle_neither_verifies_nor_replays(tmp_path, edit):
    enrol(trial := quick_trial("equal"), "success", "failure")
    trial.pause(**WHY)
    trial.export(tmp_path / "true.zip")
    with (
        zipfile.ZipFile(tmp_path / "true.zip") as old,
        zipfile.ZipFile(file := tmp_path / "t.zip", "w") as new,
    ):
        new.writestr("manifest.json", old.read("manifest.json"))
        new.writestr("events.jsonl", edit(old.read("events.jsonl").decode()))
    assert not trialalloc.verify_bundle(file).ok
    with pytest.raises(InvalidInputError, match="damaged"):
        trialalloc.replay(file, policy="equal")


def test_a_backup_carries_on_as_the_trial_would_and_a_receipt_shows_that_it_is_old(trial, tmp_path):
    trial.withdraw("P3", **WHY)
    file = tmp_path / "copy.db"
    assert trial.backup(file) == trial.status().receipt
    with pytest.raises(ConflictError, match="never replaces"):
        trial.backup(file)
    later, copy = trial.allocate("P4"), Trial.open(file)
    assert verified_in_full(copy.verify())
    assert "old copy was restored" in copy.verify([trial.pause(**WHY).receipt]).chain.notes[0]
    with pytest.raises(EnrolmentClosedError, match="paused"):
        copy.allocate("P4")
    copy.resume(**WHY)
    copy.allocate("someone else")
    assert copy.explain("someone else").draw != trial.explain("P4").draw  # It has been seen.
    assert copy.dispensing_list()[3]["code"] != trial.dispensing_list()[3]["code"]
    assert not copy.verify([later.receipt]).ok


def test_a_backup_can_be_restored_into_either_database(url):
    enrol(trial := quick_trial("blocks"), "success", None)
    trial.backup(url)
    (restored := Trial.open(url)).resume(**WHY)
    assert next_chances(restored) == next_chances(trial)
    assert verified_in_full(restored.verify())


@pytest.mark.parametrize(("policy", "method"), [("thompson", "rejection"), ("blocks", "queues")])
def test_a_database_and_its_exports_replay_with_no_columns_named(tmp_path, policy, method):
    guardrails = {"min_probability": 0.4 * (policy == "thompson")}
    trial = Trial.create(tmp_path / "t.db", protocol(policy, ["+a", "b"], guardrails=guardrails))
    if policy == "thompson":
        trial.enter("P1", "b", **WHY)
    enrol(trial, *["success", "failure", None] * 20)
    counts = {arm: (tally.allocated, tally.successes) for arm, tally in trial.status().arms.items()}
    for name in ("t.db", "t.zip", "t.csv", "t.xlsx"):
        if name != "t.db":
            trial.export(tmp_path / name)
        found = trialalloc.replay(tmp_path / name, policy="equal", runs=2, bootstrap=0)
        assert {arm: (t.allocated, t.successes) for arm, t in found.recorded.items()} == counts
        assert found.method == method or (
            name.endswith(("csv", "xlsx")) and found.method != "queues"
        )


def test_hostile_text_stays_text(cli):
    arms, name = ["=1+1", "<img src=x onerror=a()>"], "@SUM(A1)<b>[red]{0}"
    trial = Trial.create("trialalloc.db", protocol("equal", arms, factors={"<i>": ["-1+1"]}))
    for place, arm in enumerate(arms):
        trial.enter(f"{name}{place}", arm, {"<i>": "-1+1"}, reason="<script>{x}</script>")
    trial.received(f"{name}0", arms[1], reason="<script>{x}</script>")
    for text in ("a\x1b[2Jb", "a\u202eb", "a\0b"):
        assert "invisible" in cli("withdraw", f"{name}0", "--reason", text, status=1)
        assert text not in cli("allocate", text, status=1)
    assert name in cli("log")
    cli("report", "r.html", "--closed")
    page = Path("r.html").read_text("utf-8")
    assert "&lt;script&gt;{x}" in page
    assert not any(tag in page for tag in ("<script", "<img src=x", "<b>[red", "<i>"))
    for printed in (cli("export"), cli("dispensing")):
        cells = pl.read_csv(printed.encode(), infer_schema=False).rows()
        assert not any(cell and cell[0] in "=+-@" for row in cells for cell in row)
    cli("export", "t.xlsx")
    assert "<f>" not in zipfile.Path("t.xlsx", "xl/worksheets/sheet1.xml").read_text("utf-8")
    first = (
        CalamineWorkbook.from_path("t.xlsx")
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()[1]
    )
    assert (first[0], first[3]) == (f"{name}0", "=1+1")


def test_someone_put_in_the_wrong_site_is_listed_under_the_right_one():
    trial = quick_trial("blocks", blinded=True, factors=SITES)
    code = trial.allocate("P1", {"site": "x"}).code
    trial.wrong_stratum("P1", {"site": "y"}, **WHY)
    pharmacy = trial.unblinded("packing")
    assert [row["code"] for row in pharmacy.dispensing_list({"site": "y"})] == [code]
    assert pharmacy.dispensing_list({"site": "x"}) == []
    assert trial.overdue(0)[0].factors == trial.factors_of("P1") == {"site": "y"}
    assert trial.allocate("P1", {"site": "y"}).code == code
    trial.record_outcome("P1", "success")
    assert trial.status().factors == {"site": {"x": 0, "y": 1}}


def test_an_export_keeps_the_permissions_of_the_file_that_it_replaces(tmp_path):
    (private := tmp_path / "private.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(private)
    quick_trial("equal").export(link)
    assert "participant" in private.read_text("utf-8")
    assert private.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("target", ["~/kept.db", "sqlite:///~/kept.db"])
def test_a_backup_never_writes_into_a_file_however_it_is_named(target, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "kept.db").touch()
    with pytest.raises(ConflictError, match="never replaces"):
        quick_trial("equal").backup(target)
