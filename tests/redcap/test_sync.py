import itertools
import json
import logging
import random
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from helpers import protocol
from mock_redcap import TOKEN, Redcap
from trialalloc import Trial
from trialalloc.cli import main
from trialalloc_redcap import commands, server

MAPPING = """
url = "{url}"
project_id = 77
trial = "test"

[allocate]
event = "entry_arm_1"
form = "screening"
ready = {{ eligible = 1 }}
factors = {{ site = "redcap_data_access_group" }}
write_to = "given"

[outcome]
event = "day_28_arm_1"
field = "well"
success = 1
failure = 0
date = "seen"
"""
FACTORS = {"site": ["leeds", "york"], "stage": ["early", "late, or spread"]}
READY = {"eligible": 1, "stage": 2, "site": "york", "screening_complete": 2}
CODES = {"usual": "1", "drug": "2"}
WHY = {"reason": "because"}
QUICKLY = {"SECONDS_APART": 0, "TIMEOUT": 0.5, "PAUSES": (0, 0)}


@pytest.fixture
def redcap(cli, monkeypatch):
    monkeypatch.setenv(commands.TOKEN, TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in QUICKLY.items():
        monkeypatch.setattr(server, name, value)
    with Redcap() as mock:
        Path("map.toml").write_text(MAPPING.format(url=mock.url))
        yield mock
        mock.shutdown()


def start(policy="equal", **keys):
    return Trial.create("trialalloc.db", protocol(policy, list(CODES), factors=FACTORS, **keys))


def remap(old, new):
    Path("map.toml").write_text(Path("map.toml").read_text().replace(old, new))


def run(*more):
    return CliRunner().invoke(main, ["redcap", "sync", "map.toml", *more], catch_exceptions=False)


def sync(*more):
    result = run("--json", *more)
    report = json.loads(result.stdout)
    assert result.exit_code == bool(report["problems"])
    return report


def review(redcap, record, **cells):
    redcap.save(record, "day_28_arm_1", **{"review_complete": 2} | cells)


def people(trial):
    return {row["participant"]: row for row in trial.history().participants}


def test_only_ready_records_are_allocated_and_only_once(redcap):
    trial = start()
    for name in ("10", "9"):
        redcap.save(name, **READY)
    redcap.save("11", **READY | {"eligible": 0})
    redcap.save("12", **READY | {"screening_complete": 1})
    redcap.save("13", **READY | {"stage": "UNK"})
    report = sync()
    assert report["allocated"] == report["written"] == ["9", "10"]
    assert report["problems"] == ['13: "stage" has no value.']
    assert trial.factors_of("9") == {"site": "york", "stage": "late, or spread"}
    assert redcap.cell("10", "given") == CODES[people(trial)["10"]["arm"]]
    assert (sync()["allocated"], len(redcap.writes)) == ([], 2)


def test_a_blinded_trial_writes_only_codes(redcap):
    trial = start(blinded=True)
    redcap.save("1", **READY)
    assert '"given" must be text' in run().stderr
    remap('"given"', '"pack"')
    assert sync()["written"] == ["1"]
    assert sync()["problems"] == []
    code = people(trial)["1"]["code"]
    assert redcap.writes == [{"study_no": "1", "pack": code, "redcap_event_name": "entry_arm_1"}]


def with_packs(**keys):
    """York has had two packs of each arm, and Leeds none."""
    trial = start(packs=True, **keys)
    names = [f"K{number}" for number in range(1, 9)]
    packs = {"pack": names, "arm": list(CODES) * 4, "expiry": ["2099-01-01"] * 8}
    trial.unblinded("packing").import_packs(packs, **WHY)
    supply(trial, "K1..K4", "york")
    assert "needs write_pack_to" in run().stderr
    remap("write_to = ", 'write_pack_to = "pack"\nwrite_to = ')
    return trial


def supply(trial, packs, site):
    trial.receive_packs(trial.ship_packs(packs, site, **WHY).packs, site, **WHY)


def test_a_blinded_trial_with_packs_writes_a_code_and_a_pack(redcap):
    remap('"given"', '"code"')
    trial = with_packs(blinded=True)
    redcap.save("1", **READY)
    assert sync()["written"] == ["1"]
    found = trial.find("1")
    written = {"code": found.code, "pack": found.packs[0], "redcap_event_name": "entry_arm_1"}
    assert redcap.writes == [{"study_no": "1"} | written]
    assert trial.verify().verified


def test_a_pack_is_written_once_and_never_over_another(redcap):
    trial = with_packs()
    redcap.save("1", **READY)
    redcap.save("2", **READY, pack="K7")
    assert sync()["problems"] == ["2: REDCap has an allocation that the trial does not."]
    del redcap.rows["2", "entry_arm_1"]
    first = redcap.cell("1", "pack")
    second = trial.give_pack("1", after=first, replace=True, **WHY).pack
    assert (sync()["problems"], redcap.cell("1", "pack")) == ([], first)
    redcap.save("1", pack="")
    assert (sync()["written"], redcap.cell("1", "pack")) == (["1"], second)
    redcap.save("1", pack="K8")
    assert "does not hold the trial's allocation" in sync()["problems"][0]
    assert (list(people(trial)), len(redcap.writes)) == (["1"], 2)


def test_polling_a_site_without_packs_logs_one_refusal_and_goes_on_once_they_come(redcap):
    trial = with_packs()
    for name in "12":
        redcap.save(name, **READY | {"site": "leeds"})
    assert [len(sync()["problems"]) for _ in range(3)] == [2, 2, 2]
    assert trial.status().refused == 2
    supply(trial, "K5..K8", "leeds")
    assert sync()["written"] == ["1", "2"]
    assert {redcap.cell(name, "pack") for name in "12"} < {"K5", "K6", "K7", "K8"}


def test_a_record_that_is_moved_to_a_site_with_packs_waits_no_longer(redcap):
    with_packs()
    redcap.save("1", **READY | {"site": "leeds"})
    assert sync()["allocated"] == []
    redcap.save("1", site="york")
    assert sync()["allocated"] == ["1"]


def test_a_pack_that_is_given_after_the_allocation_is_written_too(redcap):
    trial = with_packs()
    trial.enter("1", "drug", {"site": "york", "stage": "late, or spread"}, **WHY)
    redcap.save("1", **READY, pack="K1")
    assert '"pack" does not hold' in sync()["problems"][0]
    redcap.save("1", pack="")
    assert [sync()["written"] for _ in "12"] == [["1"], []]
    pack = trial.give_pack("1", **WHY).pack
    assert [sync()["written"] for _ in "12"] == [["1"], []]
    assert (redcap.cell("1", "given"), redcap.cell("1", "pack")) == (CODES["drug"], pack)


def test_questions_are_answered_by_their_fields_labels(redcap):
    trial = start(checks={"yes": {"adult": "Are they 18?"}, "no": {"pregnant": "Are they?"}})
    assert 'no field "adult"' in run().stderr
    remap("ready = { eligible = 1 }", 'answers = { adult = "stage" }')
    assert "needs the choices Yes and No" in run().stderr
    remap('"stage"', '"eligible"')
    for name, answer in enumerate([1, 2, 3, ""], 1):
        redcap.save(str(name), **READY, pregnant=answer)
    redcap.save("5", **READY | {"eligible": 0}, pregnant=1)
    report = sync()
    assert report["allocated"] == ["1"]
    assert report["problems"] == [f'{n}: "pregnant" says neither yes nor no.' for n in "34"]
    assert list(trial.log())[-1].data["answers"] == {"adult": True, "pregnant": False}


def test_another_allocation_is_never_overwritten(redcap):
    trial = start()
    redcap.save("1", **READY, given=2)
    redcap.save("2", **READY)

    def type_one_in(form):
        if "2" in people(trial):
            redcap.save("2", given=3 - int(CODES[people(trial)["2"]["arm"]]))

    redcap.trouble = type_one_in
    for _ in range(2):
        assert sync()["problems"] == [
            "1: REDCap has an allocation that the trial does not.",
            '2: "given" does not hold the trial\'s allocation. It was left alone.',
        ]
    assert (redcap.writes, list(people(trial))) == ([], ["2"])


def test_a_record_that_was_deleted_is_not_created_again(redcap):
    trial = start()
    redcap.save("1", **READY)
    redcap.trouble = lambda form: redcap.rows.clear() if people(trial) else None
    assert sync()["problems"] == ["1: It is no longer in REDCap."]
    assert not redcap.writes


def test_outcomes_come_from_completed_forms_and_a_bad_one_holds_back_no_other(redcap):
    trial = start()
    for name in "12345":
        redcap.save(name, **READY)
    sync()
    review(redcap, "1", well=1, seen="UNK")
    review(redcap, "2", well=0, review_complete=0)
    review(redcap, "3", well="LTF")
    review(redcap, "4", well=0, seen="2999-01-01")
    review(redcap, "5", well=0)
    (problem,) = sync()["problems"]
    assert problem.startswith("4: ")
    assert "in the future" in problem
    states = [row["outcome"] or row["state"] for row in people(trial).values()]
    assert states == ["success", "pending", "missing", "pending", "failure"]


def test_an_unopened_tick_box_is_no_failure(redcap):
    trial = start()
    remap('"well"', '"signs___1"')
    for name, status in (("1", 0), ("2", 2)):
        redcap.save(name, **READY)
        sync()
        review(redcap, name, review_complete=status)
    assert sync()["outcomes"] == ["2"]
    assert people(trial)["1"]["state"] == "pending"
    review(redcap, "1", signs___unk=1)
    sync()
    assert people(trial)["1"]["state"] == "missing"


def test_a_changed_outcome_waits_to_be_accepted(redcap):
    trial = start()
    redcap.save("1", **READY)
    sync()
    review(redcap, "1", well=1)
    sync()
    review(redcap, "1", well=0)
    assert sync()["problems"] == ["1: It is recorded as success, but REDCap has failure."]
    assert sync("--accept", "1")["outcomes"] == ["1"]
    assert people(trial)["1"]["outcome"] == "failure"
    del redcap.rows["1", "day_28_arm_1"]
    assert sync()["problems"] == ["1: It is recorded as failure, but REDCap has none."]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("= 77", "= 78", 'for the project "77", but the mapping is for 78'),
        ('"test"', '"other"', 'for the trial "other"'),
        ("http://127.0.0.1", "ftp://127.0.0.1", "must begin with https"),
        ('"screening"', '"screning"', 'Did you mean "screening"'),
        ('"given"', '"eligible"', "has no choice for"),
        ('write_to = "given"', 'write_to = "given"\ncodes = { usual = 2 }', "a code of its own"),
        ('"given"', '"study_no"', "cannot be written"),
        ('event = "entry_arm_1"', "", "has events"),
        ("eligible = 1", 'eligible = "Yes"', 'not a code of "eligible"'),
        ("failure = 0", "", "Give success and failure"),
        ("failure = 0", 'failure = "No"', 'not a code of "well"'),
    ],
)
def test_a_wrong_mapping_is_refused_before_anyone_is_allocated(redcap, old, new, cause):
    trial = start()
    redcap.save("1", **READY)
    remap(old, new)
    assert cause in " ".join(run().stderr.split())
    assert not people(trial)


def test_a_field_that_is_withheld_or_repeats_is_refused(redcap):
    start()
    redcap.save("1", **READY)
    redcap.hidden = {"given"}
    assert 'did not export "given"' in run().stderr
    redcap.hidden = set()
    review(redcap, "1", well=1, instance=1)
    assert "repeats" in run().stderr


@pytest.mark.parametrize("trouble", ["no database", "a page", "an error", "busy", "moved"])
def test_an_error_is_reported_without_the_token(redcap, caplog, trouble):
    start()
    redcap.trouble = lambda form: trouble
    with caplog.at_level(logging.DEBUG):
        result = run()
    assert result.exit_code == 1
    assert "REDCap" in result.stderr
    assert TOKEN not in result.output + caplog.text
    assert "\x1b" not in result.output
    assert len(redcap.times) == (1 if trouble in ("an error", "moved") else 3)


def test_a_wrong_token_is_named(redcap, monkeypatch):
    start()
    monkeypatch.setenv(commands.TOKEN, "F" * 32)
    assert "You do not have permissions" in run().stderr


def test_requests_are_spaced_out(redcap, monkeypatch):
    start()
    monkeypatch.setattr(server, "SECONDS_APART", 1_000)
    monkeypatch.setattr(server.time, "sleep", (waits := []).append)
    sync()
    assert sum(wait > 900 for wait in waits) == len(redcap.times) - 1


def test_polling_outlasts_an_outage(redcap, monkeypatch):
    trial = start()
    redcap.trouble = lambda form: "busy"

    def between_passes(seconds):
        if seconds == 30 and people(trial):
            raise KeyboardInterrupt
        if seconds == 30:
            redcap.trouble = lambda form: None
            redcap.save("1", **READY)

    monkeypatch.setattr(commands.time, "sleep", between_passes)
    assert "Allocated: 1. Written to REDCap: 1." in run("--every", "30").stdout


def killed_at(redcap, request):
    """Run a pass in another process, and kill it once REDCap has acted on that request."""
    code = f"import trialalloc.cli, trialalloc_redcap.server as s; vars(s).update({QUICKLY})"
    command = [sys.executable, "-c", code + "; trialalloc.cli.main()", "redcap", "sync", "map.toml"]
    count = itertools.count(1)
    redcap.trouble = lambda form: child.kill if next(count) == request else None
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        return child.wait() != 0


@pytest.mark.slow
def test_a_whole_adaptive_trial_survives_errors_timeouts_and_kills(redcap):
    luck = random.Random(1)
    trial = start("thompson", size=32, guardrails={"burn_in": 4, "min_probability": 0.1})
    troubles = ["no database", "a page", "an error", "busy"] * 3 + ["no answer"] + [None] * 110
    truth = {}
    for week in range(8):
        for name in map(str, range(4 * week, 4 * week + 4)):
            redcap.save(name, **READY | {"stage": luck.choice([1, 2])})
        if week % 2:  # These are a record's reading, its reading again, its write, and its check.
            assert killed_at(redcap, 5 + week // 2)
        redcap.trouble = lambda form: luck.choice(troubles)
        run()
        for record, event in list(redcap.rows):
            if event == "entry_arm_1" and redcap.cell(record, "given") and record not in truth:
                truth[record] = luck.random() < 0.3 * int(redcap.cell(record, "given"))
                review(redcap, record, well=int(truth[record]))
    redcap.trouble = lambda form: None
    assert sync()["problems"] == []
    rows = people(trial)
    assert sorted(rows, key=int) == list(map(str, range(32)))
    assert all(redcap.cell(name, "given") == CODES[row["arm"]] for name, row in rows.items())
    assert len(redcap.writes) == 32
    assert len(truth) > 20
    assert {n: row["outcome"] == "success" for n, row in rows.items() if row["outcome"]} == truth
    assert [event.kind for event in trial.log()].count("outcome") == len(truth)
    assert trial.verify().verified
