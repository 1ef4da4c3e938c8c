import re
import time

import pytest
import time_machine
from fastapi import FastAPI, Request
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware

from helpers import everything, execute, protocol
from sited import (
    ARMS,
    AT_A_SITE,
    INCIDENTAL,
    PASSWORD,
    ROLES,
    WHY,
    Person,
    X,
    Y,
    arm_of,
    hidden,
    parsed,
    stocked_trial,
    words,
)
from trialalloc import Trial
from trialalloc.service import create_app
from trialalloc.web.pages import STAFF_PAGES

EVERYONE = " ".join(ROLES)
OVERSEERS = "manager monitor statistician"
KEEPERS = "pharmacist manager"
PACK = {"site": "x", "packs": "K100"}
# Each page, in an order in which they can all be used: who may, and what they would send.
PAGES = {
    **dict.fromkeys(("home", "participants", "participant", "slip"), (EVERYONE, None)),
    "randomise": ("recruiter", {"participant": "new", "factor.site": "x", "reviewed": "1"}),
    "measurements": ("recruiter", {"covariate.age": "70"}),
    "outcome": ("assessor manager", {"outcome": "success"}),
    "correct-outcome": ("assessor manager", {"outcome": "failure"}),
    "another-pack": ("recruiter pharmacist", {}),
    "withdraw": ("recruiter manager", {"followed": "yes"}),
    "in-error": ("manager", {}),
    "unflag": ("manager", {"flag": "in-error"}),
    "received": ("manager", {"treatment": "none"}),
    "stock": (KEEPERS, None),
    "accountability": (KEEPERS, None),
    "ship": ("manager", PACK),
    **dict.fromkeys(("receive", "quarantine", "write-off"), (KEEPERS, PACK)),
    **dict.fromkeys(("overview", "export", "pooled-report"), (OVERSEERS, None)),
    "audit": (OVERSEERS, {"reason": "e"}),
    "people": ("manager", None),
    "add-person": ("manager", {"name": "new", "role": "assessor", "site": "y"}),
    "revoke": ("manager", None),
    "import-outcomes": ("manager", None),
    "site": ("manager", {"phase": "paused", "zone": "Europe/Paris"}),
    "reports": ("statistician", None),
    "by-arm": ("statistician", {"as": "table"}),
    "look": ("statistician", {}),
    "decide": ("statistician", None),
    "dispensing": ("pharmacist", {}),
    "unblind": ("investigator pharmacist", {}),
    "transfer": ("manager", {"site": "y"}),
    "wrong-stratum": ("manager", {"factor.site": "y"}),
    "phase": ("manager", {}),
    "sign-out": (EVERYONE, None),
}
SHOWING_ARMS = ("by-arm", "dispensing", "unblind")
ABOUT_SOMEONE = ("participant", "slip", "measurements", "outcome", "correct-outcome")
ABOUT_SOMEONE += ("another-pack", "withdraw", "unblind")


class Unit:
    """A trial whose participant 1 is at x and 2 is at y, with one person in each role."""

    def __init__(self, url, **keys):
        self.url = url
        self.trial = stocked_trial(url, **({"covariates": ["age"]} | keys))
        self.trial.enter("at/x", "placebo", X, **WHY)
        self.trial.allocate("at/y", Y)
        self.app = create_app(url)

    def person(self, role):
        return Person.joining(self.app, self.url, self.trial, role)

    def everyone(self):
        return {role: self.person(role) for role in ROLES}


@pytest.fixture
def unit(tmp_path):
    return Unit(f"sqlite:///{tmp_path / 'trial.db'}")


def use(person, page, number=1):
    """Open the page, and send its form if it has one."""
    address, fields = f"{page}?n={number}&to=pause&site=y", PAGES[page][1]
    yield person.get(address)
    if fields is not None:
        yield person.send(address, **(WHY | {"password": PASSWORD} | fields))


@pytest.mark.slow
def test_every_page_under_every_role_and_with_another_sites_participant(url):
    unit = Unit(url)
    people = unit.everyone()
    other = Trial.create(url, protocol("equal", name="other"))
    outsider = Person.joining(unit.app, url, other, "manager", "outsider")
    assert set(PAGES) == set(STAFF_PAGES)
    for page, (roles, _) in PAGES.items():
        before = everything(url)
        assert outsider.get(f"{page}?trial=test&n=1").status_code == 403
        assert all("Sign in" in each.text for each in use(Person(unit.app), page))
        for role, person in people.items():
            if role not in roles.split():
                assert {each.status_code for each in use(person, page)} == {403}, (page, role)
            elif role in AT_A_SITE and page in ABOUT_SOMEONE:
                assert {each.status_code for each in use(person, page, 2)} == {404}, (page, role)
        assert everything(url) == before
        role = roles.split()[0]
        answers = list(use(people[role], page))
        expected = 404 if page == "revoke" else 200
        assert {each.status_code for each in answers} == {expected}, (page, words(answers[-1]))
        shown = "".join(each.text for each in answers)
        assert any(arm in shown for arm in ARMS) == (page in SHOWING_ARMS), page
        assert role not in AT_A_SITE or "at/y" not in shown
        assert {each.headers["cache-control"] for each in answers} == {"no-store"}
    assert unit.trial.verify().ok


def witnessed(url):
    unit = Unit(url, policy="thompson", stopping={"every": 8, "superiority": 0.999999})
    people = unit.everyone()
    # With this many, no arm can run out, which a site would notice.
    unit.trial.receive_packs(unit.trial.ship_packs("K061..K099", "x", **WHY).packs, "x", **WHY)
    for number in range(9):
        unit.trial.allocate(f"P{number}", X)
        unit.trial.record_outcome(f"P{number}", "success" if number % 3 else "failure")
    seen = []
    for page in (page for page in PAGES if page not in SHOWING_ARMS):
        for role in PAGES[page][0].split():
            # A pack's standing is listed by its number, which differs by chance.
            texts = (re.sub(INCIDENTAL, "", each.text) for each in use(people[role], page, 3))
            seen += [(page, role, sorted(text.splitlines())) for text in texts]
    return seen, execute(url, "SELECT arm FROM trialalloc_participants ORDER BY number")


def test_twin_trials_pages_look_the_same_to_every_role(tmp_path):
    (one, arms), (other, other_arms) = (witnessed(f"sqlite:///{tmp_path / n}.db") for n in "ab")
    assert arms != other_arms
    for first, second in zip(one, other, strict=True):
        assert first == second
    assert not re.search("|".join(ARMS), repr(one))


@pytest.mark.slow
def test_in_an_open_trial_nobody_but_a_statistician_sees_arms_beside_outcomes(tmp_path):
    unit = Unit(f"sqlite:///{tmp_path / 'trial.db'}", blinded=False)
    unit.trial.record_outcome("at/x", "success")
    for role, person in unit.everyone().items():
        shown = "".join(person.get(f"{page}?n=1").text for page in PAGES if role in PAGES[page][0])
        assert ("placebo" in shown) == (role in ("recruiter", "pharmacist")), role
        assert not ("placebo" in shown and "Success" in shown)


def test_each_role_lands_on_its_own_work(unit):
    landings = {role: person.get("home").url.path for role, person in unit.everyone().items()}
    assert [path.rpartition("/")[2] for path in landings.values()] == [
        *("randomise", "participants", "stock", "participants", "overview", "reports", "overview")
    ]
    assert Person(unit.app).client.get("/").url.path == "/pages/sign-in"


def test_pressing_twice_randomises_once_and_a_repeated_id_is_unmistakable(unit):
    nurse = unit.person("recruiter")
    review = hidden(nurse.send("randomise", participant="P1", **{"factor.site": "x"}))
    assert nurse.send("randomise", **review, password="wrong").status_code == 422
    assert unit.trial.find("P1") is None
    first, second = (words(nurse.send("randomise", **review, password=PASSWORD)) for _ in "12")
    (pack,) = unit.trial.find("P1").packs
    assert first == second
    assert f"Give pack {pack}" in first
    again = words(nurse.send("randomise", participant="p1", **{"factor.site": "x"}))
    assert "already randomised" in again
    assert pack not in again
    elsewhere = nurse.send("randomise", participant="at/y", **{"factor.site": "x"})
    assert "in use at another site" in words(elsewhere)
    assert nurse.send("randomise", participant="P2", **{"factor.site": "y"}).status_code == 403
    assert unit.trial.status().allocated == 3


def test_a_refusal_keeps_what_was_typed_as_text(unit):
    typed = '"><script>alert(1)</script>'
    fields = {"participant": typed, "factor.site": "x", "covariate.age": typed}
    page = parsed(unit.person("recruiter").send("randomise", **fields))
    assert page.select_one("[name=participant]")["value"] == typed
    assert "age must be a number" in page.select_one("[role=alert]").text
    assert [each["src"] for each in page.select("script")] == ["pages.js"]


def test_a_form_from_another_site_does_nothing(unit):
    anothers = hidden(unit.person("monitor").get("sign-out"))["form_token"]
    manager, before = unit.person("manager"), everything(unit.url)
    assert manager.send("phase?to=pause", **WHY, form_token="é").status_code == 403
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert manager.send("phase?to=pause", **WHY, headers=foreign).status_code == 403
    assert manager.send("phase?to=pause", **WHY, form_token=anothers).status_code == 403
    assert everything(unit.url) == before
    assert "default-src 'none'" in manager.get("overview").headers["content-security-policy"]
    assert all(cookie.secure for cookie in manager.client.cookies.jar)


@pytest.mark.parametrize("by", ["id", "code", "pack"])
def test_an_investigator_unblinds_one_of_their_own(unit, by):
    doctor, given = unit.person("investigator"), unit.trial.allocate("P1", X)
    theirs = unit.trial.find("at/y")
    names = {"id": ("P1", "at/y"), "code": (given.code, theirs.code)}
    own, other = names.get(by, (given.pack, theirs.packs[0]))
    assert doctor.send("unblind", by=by, text=other).status_code == 404
    page = f"unblind?{doctor.send('unblind', by=by, text=own.lower()).url.query.decode()}"
    assert arm_of(given.pack) not in doctor.send(page, **WHY, password="wrong").text
    assert arm_of(given.pack) in doctor.send(page, **WHY, password=PASSWORD).text
    assert [event.actor for event in unit.trial.search_log(kind="unblinded")] == ["investigator"]


def test_times_are_in_the_sites_zone(unit):
    unit.trial.set_site("x", zone="Asia/Tokyo", **WHY)
    unit.trial.enter("P1", "placebo", X, at="2026-03-01T20:30:00+00:00", **WHY)
    assert "02 Mar 2026, 05:30 JST" in words(unit.person("assessor").get("participants"))


def test_a_file_of_outcomes_is_previewed_before_it_is_imported(unit):
    manager = unit.person("manager")

    def upload(rows):
        file = {"file": ("mine.CSV", f"participant,outcome\n{rows}".encode())}
        return manager.send("import-outcomes", files=file, **WHY)

    assert "nobody" in words(upload("nobody,success\n"))
    preview = upload("at/x,success\nat/y,failure\n")
    assert unit.trial.status().totals.pending == 2
    assert "imported: 2" in words(manager.send("import-outcomes", **hidden(preview)))
    assert unit.trial.status().totals.successes == 1


def is_signed_in(person):
    return person.get("home").url.path != "/pages/sign-in"


def test_a_session_lasts_while_it_is_used_and_lapses_after_an_idle_hour(unit):
    nurse = unit.person("recruiter")
    start = time.time()
    for minutes in (50, 100):
        with time_machine.travel(start + 60 * minutes):
            assert is_signed_in(nurse)
    kept = dict(nurse.client.cookies)  # A thief's browser would not let it expire.
    with time_machine.travel(start + 60 * 161):
        thief = Person(unit.app)
        thief.client.cookies.update(kept)
        assert not is_signed_in(thief)


def test_a_session_works_on_another_server_and_a_copy_of_it_ends_on_signing_out(unit):
    nurse = unit.person("recruiter")
    copy = Person(create_app(unit.url))
    copy.client.cookies.update(nurse.client.cookies)
    assert is_signed_in(copy)
    assert "You have signed out" in nurse.send("sign-out").text
    assert not is_signed_in(copy)


def test_a_host_that_mounts_the_pages_keeps_its_own_session(unit):
    host = FastAPI(middleware=[Middleware(SessionMiddleware, "a secret")])

    @host.get("/mine")
    def count_visits(request: Request):
        request.session["visits"] = request.session.get("visits", 0) + 1
        return request.session

    host.mount("", unit.app)
    nurse = Person.joining(host, unit.url, unit.trial, "recruiter")
    nurse.client.get("/mine")
    assert is_signed_in(nurse)
    nurse.send("sign-out")
    assert nurse.client.get("/mine").json() == {"visits": 2}


def test_taking_away_a_role_ends_their_session(unit):
    nurse, manager = unit.person("recruiter"), unit.person("manager")
    link = parsed(manager.get("people")).select("a[href^=revoke]")[-1]["href"]
    manager.send(link, **WHY)
    assert nurse.get("randomise").url.path == "/pages/sign-in"


@pytest.mark.slow
def test_a_practice_trial_is_marked_on_every_page_and_export(tmp_path):
    unit = Unit(f"sqlite:///{tmp_path / 'trial.db'}", practice=True)
    for role, person in unit.everyone().items():
        for page in (page for page in PAGES if PAGES[page][0].startswith(role)):
            for answer in use(person, page):
                assert "practice" in answer.text.lower(), page
