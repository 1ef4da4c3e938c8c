import itertools
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import hypothesis
import pytest
import schemathesis
import time_machine
from fastapi.testclient import TestClient

from helpers import everything, execute, protocol
from sited import ARMS, AT_A_SITE, INCIDENTAL, ROLES, stocked_trial
from trialalloc import Trial
from trialalloc.service import create_app

WHY, MINE, THEIRS = {"reason": "because"}, {"participant": "at/x"}, {"participant": "at/y"}
OVERSEERS = "manager monitor statistician"
KEEPERS = "pharmacist manager"
SEEING = ("pharmacist", "packer", "statistician")
NEW_PACK = {"pack": "N1", "arm": "aspirin", "expiry": "2099-01-01"}
# Each route: who may use it, a request that they may make, and one that concerns another site.
ROUTES = {
    "POST allocations": (
        "recruiter",
        {"participant": "new"},
        {"participant": "other", "factors": {"site": "y"}},
    ),
    "POST covariates": (
        "recruiter",
        MINE | {"covariates": {"age": 70}},
        THEIRS | {"covariates": {"age": 70}},
    ),
    "POST outcomes": (
        "assessor manager",
        MINE | {"outcome": "success"},
        THEIRS | {"outcome": "failure"},
    ),
    "POST corrections": (
        "assessor manager",
        MINE | WHY | {"outcome": "failure"},
        THEIRS | WHY | {"outcome": "failure"},
    ),
    "POST packs-given": ("recruiter pharmacist", {"participant": "entered"} | WHY, THEIRS | WHY),
    "POST withdrawals": ("recruiter manager", MINE | WHY, THEIRS | WHY),
    "GET overdue": (f"assessor investigator {OVERSEERS}", None, None),
    "POST dispensing": ("pharmacist", WHY, None),
    "POST unblindings": ("pharmacist investigator", MINE | WHY, THEIRS | WHY),
    "POST availability": (
        "pharmacist",
        WHY | {"arm": "aspirin", "available": False},
        WHY | {"arm": "heparin", "available": False, "where": {"site": "y"}},
    ),
    **{f"GET {name}": (OVERSEERS, None, None) for name in ("status", "log", "participants")},
    **{f"GET {name}": (OVERSEERS, None, None) for name in ("sites", "roles")},
    **{f"GET {name}": (KEEPERS, None, None) for name in ("stock", "packs")},
    "POST packs-shipped": ("manager", WHY | {"packs": ["K100"], "site": "x"}, None),
    "POST packs-received": (
        KEEPERS,
        WHY | {"packs": ["K100"], "site": "x"},
        WHY | {"packs": ["K101"], "site": "y"},
    ),
    "POST packs-withheld": (KEEPERS, WHY | {"packs": ["K100"]}, WHY | {"packs": ["K031..K060"]}),
    "POST packs": ("pharmacist", WHY, None),
    "POST pack-lists": ("packer", WHY | {"rows": [NEW_PACK]}, None),
    "POST packs-generated": (
        "packer",
        WHY | {"count": 6, "expiry": "2099-01-01", "listed": 121},
        None,
    ),
    "POST outcome-imports": ("manager", WHY | {"rows": [THEIRS | {"outcome": "success"}]}, None),
    "POST randomisation-lists": (
        "statistician",
        WHY | {"rows": [{"arm": "aspirin"}], "listed": 0},
        None,
    ),
    "POST sites": ("manager", WHY | {"site": "y", "phase": "paused"}, None),
    "POST caps": ("manager", WHY | {"where": {"site": "y"}, "most": 9}, None),
    "POST in-error": ("manager", MINE | WHY, None),
    "POST wrong-stratum": ("manager", THEIRS | WHY | {"factors": {"site": "x"}}, None),
    "POST transfers": ("manager", THEIRS | WHY | {"site": "y"}, None),
    "POST received": ("manager", MINE | WHY | {"treatment": "none"}, None),
    "POST unflag": ("manager", MINE | WHY | {"flag": "in-error"}, None),
    "POST roles": ("manager", WHY | {"name": "n", "role": "monitor"}, None),
    "POST revocations": ("manager", WHY | {"name": "n", "role": "monitor"}, None),
    "POST phases": ("manager", WHY | {"change": "pause"}, None),
    "POST verifications": (OVERSEERS, {}, None),
    "POST explanations": ("statistician", MINE | WHY, None),
    **{f"POST {name}": ("statistician", WHY, None) for name in ("status", "log", "participants")},
}
# The first role to ask changes something, so that the next is told that it has been done.
ONCE = ("POST packs-given", "POST withdrawals", "POST packs-received", "POST packs-withheld")
SHOWING_ARMS = [
    f"POST {name}"
    for name in (
        *("dispensing", "unblindings", "packs", "pack-lists", "packs-generated"),
        *("status", "log", "participants", "explanations"),
    )
]


@pytest.fixture
def served(url):
    return serve(url)


def serve(url, **keys):
    """A client, and tokens by name."""
    trial = stocked_trial(url, size=10_000, outcome={"due_days": 0}, covariates=["age"], **keys)
    for site in "xy":
        trial.allocate(f"at/{site}", {"site": site})
    trial.enter("entered", "placebo", {"site": "x"}, **WHY)
    tokens = {}
    other = Trial.create(url, protocol("equal", name="other"))
    for role in ROLES:
        site = {"site": "x"} if role in AT_A_SITE else None
        tokens[role] = trial.issue_token(role, role, site, **WHY).token
        tokens[f"other {role}"] = other.issue_token(role, role, **WHY).token
        tokens[f"revoked {role}"] = trial.issue_token("gone", role, site, **WHY).token
        trial.revoke_token("gone", **WHY)
    tokens["packer"] = trial.issue_token("packer", "pharmacist", **WHY).token
    return TestClient(create_app(url)), tokens


def ask(client, token, route, body=None):
    method, name = route.split()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return client.request(method, f"/trials/test/{name}", json=body, headers=headers)


def test_every_route_under_every_role_site_trial_and_state_of_token(served, url):
    client, tokens = served
    paths = client.app.openapi()["paths"]
    listed = {f"{method.upper()} {path.split('/')[-1]}" for path in paths for method in paths[path]}
    assert listed == set(ROUTES) | {"GET health"}
    for route, (roles, body, elsewhere) in ROUTES.items():
        before = everything(url)
        for name, token in [*tokens.items(), ("none", None), ("forged", "trialalloc_forged")]:
            if name == "packer" and "pharmacist" in roles:
                continue
            if name not in roles.split():
                expected = 403 if name in (*ROLES, "packer") or name.startswith("other") else 401
                assert ask(client, token, route, body).status_code == expected, (route, name)
            elif elsewhere and name in AT_A_SITE:
                assert ask(client, token, route, elsewhere).status_code in (403, 404), (route, name)
        assert everything(url) == before
        for place, role in enumerate(roles.split()):
            answer = ask(client, tokens[role], route, body)
            expected = (409, 422) if place and route in ONCE else (200,)
            if route == "POST randomisation-lists":  # This trial has another policy.
                expected = (422,)
            assert answer.status_code in expected, (route, role, answer.text)
            assert any(arm in answer.text for arm in ARMS) == (route in SHOWING_ARMS), (route, role)
            assert role not in AT_A_SITE or '"y"' not in answer.text
    trial = Trial.open(url, "test")
    readers = {event.actor for event in trial.log() if event.kind == "accessed"}
    assert readers == {"pharmacist", "statistician", "packer"}
    assert next(trial.log("new")).actor == "recruiter"
    assert not any(token in repr(everything(url)) for token in tokens.values())
    assert trial.verify().ok


def witnessed(url):
    """Return every answer that a blinded role can get, and the arms."""
    client, tokens = serve(url, policy="thompson", stopping={"every": 8, "superiority": 0.999999})
    trial = Trial.open(url, "test")
    # With this many, no arm can run out, which a site would notice.
    trial.receive_packs(trial.ship_packs("K061..K099", "x", **WHY).packs, "x", **WHY)
    for number in range(9):
        trial.allocate(f"P{number}", {"site": "x"})
        trial.record_outcome(f"P{number}", "success" if number % 3 else "failure")
    seen = []
    readings = [route for route in ROUTES if route.startswith("GET")]
    for route in [*ROUTES, *readings]:
        _, body, elsewhere = ROUTES[route]
        # Those who may see arms act too, so that what they leave in the log is compared.
        for role, request in itertools.product([*ROLES, "packer"], [body, body, elsewhere or body]):
            answer = ask(client, tokens[role], route, request)
            if not (route in SHOWING_ARMS and answer.is_success):
                seen.append((route, role, answer.status_code, without_chance(answer.json())))
    return seen, execute(url, "SELECT arm FROM trialalloc_participants ORDER BY number")


def without_chance(value):
    """Leave out times, hashes, and which packs were drawn. Those are listed by their numbers."""
    if isinstance(value, dict):
        return {key: without_chance(each) for key, each in value.items()}
    if isinstance(value, list):
        return sorted(map(without_chance, value), key=repr)
    return re.sub(INCIDENTAL, "", value) if isinstance(value, str) else value


def test_twin_trials_routes_look_the_same_to_every_role(tmp_path):
    (one, arms), (other, other_arms) = (witnessed(f"sqlite:///{tmp_path / n}.db") for n in "ab")
    assert arms != other_arms
    assert {route for route, _, status, _ in one if status == 200} >= {"GET log", "GET packs"}
    for first, second in zip(one, other, strict=True):
        assert first == second
    assert not re.search("|".join(ARMS), repr([each for each in one if each[1] not in SEEING]))


def test_packs_are_listed_once_however_often_it_is_asked(served):
    client, tokens = served

    def send(name, **body):
        return ask(client, tokens["packer"], f"POST {name}", WHY | body)

    rows = [NEW_PACK | {"pack": f"N{number}"} for number in range(1_000)]
    assert send("pack-lists", rows=rows, preview=True).json()["receipt"] is None
    assert [len(send("pack-lists", rows=rows).json()["new"]) for _ in "12"] == [1_000, 0]
    assert "row 2" in send("pack-lists", rows=[rows[0], rows[1] | {"arm": "other"}]).text
    first, again = (
        send("packs-generated", count=6, expiry="2099-01-01", listed=1_120) for _ in "12"
    )
    assert (again.status_code, "1,126 packs" in again.text) == (409, True)
    arms = {row["pack"]: row["arm"] for row in send("packs").json()["packs"]}
    assert sorted(arms[pack] for pack in first.json()["new"]) == sorted(ARMS * 2)


@pytest.mark.parametrize(
    ("outcome", "rows", "stored"),
    [
        ({}, [{"outcome": "success"}, {"outcome": "missing"}], ["success", "missing"]),
        (
            {"type": "normal", "better": "lower"},
            [{"outcome": 1.25e-7, "occurred": "2026-02-01"}, {"outcome": "missing"}],
            ["1.25e-07", "missing"],
        ),
        (
            {"type": "time-to-event", "better": "longer"},
            [{"outcome": "event", "time": 3}, {"outcome": "censored", "time": 10}],
            ["event at 3", "censored at 10"],
        ),
    ],
)
def test_outcomes_are_imported_all_or_none(url, outcome, rows, stored):
    trial = Trial.create(url, protocol("equal", outcome=outcome))
    for name in "AB":
        trial.enter(name, "a", at="2026-01-01", **WHY)
    token = trial.issue_token("manager", "manager", **WHY).token
    rows = [row | {"participant": name} for name, row in zip("AB", rows, strict=True)]
    client = TestClient(create_app(url))
    with_stranger = WHY | {"rows": [*rows, rows[0] | {"participant": "C"}]}
    assert ask(client, token, "POST outcome-imports", with_stranger).status_code == 409
    assert trial.status().totals.pending == 2
    assert ask(client, token, "POST outcome-imports", WHY | {"rows": rows}).json()["new"] == [
        "A",
        "B",
    ]
    assert [trial.find(name).outcome for name in "AB"] == stored


def test_a_randomisation_list_is_followed_and_never_shown(url):
    keys = {"settings": {"stratify_by": ["site"]}, "factors": {"site": ["x", "y"]}}
    trial = Trial.create(url, protocol("list", ARMS, **keys))
    token = trial.issue_token("statistician", "statistician", **WHY).token
    arms = [*ARMS, *reversed(ARMS)]
    body = WHY | {"listed": 0, "rows": [{"arm": arm, "factors": {"site": "y"}} for arm in arms]}
    client = TestClient(create_app(url))
    first, again = (ask(client, token, "POST randomisation-lists", body) for _ in "12")
    assert (first.status_code, again.status_code) == (200, 409)
    assert not re.search("|".join(ARMS), first.text)
    assert [trial.allocate(str(n), {"site": "y"}).arm for n in range(6)] == arms


def test_only_the_health_check_and_the_pages_work_without_a_token(served):
    client, tokens = served
    assert client.get("/health").json() == {"status": "ok"}
    assert {client.get(path).status_code for path in ("/openapi.json", "/docs", "/x")} == {401}
    assert client.get(
        "/openapi.json", headers={"Authorization": f"Bearer {tokens['monitor']}"}
    ).is_success


def test_a_retry_repeats_and_bad_requests_are_refused_with_their_cause(served):
    client, tokens = served
    first, again = (
        ask(client, tokens["recruiter"], "POST allocations", {"participant": name})
        for name in ("P1", "p1 ")
    )
    assert first.json().keys() == {
        "participant",
        "code",
        "number",
        "receipt",
        "repeated",
        "allocated_at",
        "pack",
    }
    assert (first.json()["repeated"], again.json()) == (False, first.json() | {"repeated": True})
    for body, status, cause in (
        (THEIRS, 409, "in use at another site"),
        ({"participant": "x" * 101}, 422, "at most 100"),
        ({"participant": "P2", "actor": "someone else"}, 422, "actor"),
        ({"participant": "P2", "reason": "x" * 20_000}, 413, "16,384 bytes"),
    ):
        answer = ask(client, tokens["recruiter"], "POST allocations", body)
        assert (answer.status_code, cause in answer.text) == (status, True)


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_schemathesis_finds_no_server_error(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client, tokens = served
    schema, answered = schemathesis.openapi.from_dict(client.app.openapi()), set()
    for route, (roles, _, _) in ROUTES.items():
        method, name = route.split()
        operation, token = schema[f"/trials/{{trial}}/{name}"][method], tokens[roles.split()[-1]]
        modes = [operation.as_strategy(generation_mode=m) for m in schemathesis.GenerationMode]

        @hypothesis.settings(
            max_examples=15,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(case=hypothesis.strategies.one_of(modes))
        def attempt(token, case):
            case.path_parameters = {"trial": "test"}
            answer = case.call(app=client.app, headers={"Authorization": f"Bearer {token}"})
            answered.add(answer.status_code)

        attempt(token)
    assert {200, 404, 422} <= answered
    assert max(answered) < 500


def test_a_token_stops_working_when_it_expires(served, url):
    client, _ = served
    token = Trial.open(url, "test").issue_token("brief", "monitor", days=2, **WHY).token
    for days, status in ((1, 200), (3, 401)):
        with time_machine.travel(time.time() + days * 86_400):
            assert ask(client, token, "GET status").status_code == status
    assert ask(client, token.partition(".")[0], "GET status").status_code == 401


def test_a_system_names_the_person_for_whom_it_acts(served, url):
    client, tokens = served
    headers = {"Authorization": f"Bearer {tokens['recruiter']}", "Acting-For": "Zo%C3%AB"}
    client.post("/trials/test/allocations", json={"participant": "new"}, headers=headers)
    assert next(Trial.open(url, "test").log("new")).actor == "Zoë via recruiter"


def test_a_manager_can_give_no_role_that_sees_the_arms(served):
    client, tokens = served
    for name, role in (("n", "Statistician"), ("n", "pharmacist"), ("manager", "investigator")):
        body = WHY | {"name": name, "role": role, "site": {"site": "x"}}
        assert ask(client, tokens["manager"], "POST roles", body).status_code == 403


def test_in_an_open_trial_only_a_statistician_sees_results_by_arm(url):
    trial = stocked_trial(url, blinded=False)
    trial.allocate("P1", {"site": "x"})
    client = TestClient(create_app(url))
    for role in OVERSEERS.split():
        token = trial.issue_token(role, role, **WHY).token
        for route in ("GET status", "GET log", "GET participants"):
            text = ask(client, token, route).text
            assert any(arm in text for arm in ARMS) == (role == "statistician"), (role, route)


@pytest.mark.slow
def test_the_curl_walk_through_runs():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = Path(__file__).parents[2] / "examples/curl.sh"
    output = subprocess.check_output(["bash", script, port], env=os.environ | path, text=True)
    for expected in (
        '"code": "R0001-',
        "for site Leeds",
        '"arm": "',
        "needs the role of statistician",
        '"ok": true',
    ):
        assert expected in output
