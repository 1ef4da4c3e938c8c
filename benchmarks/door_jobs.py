"""What `doors.py` times: each command, public function, route and page, in an order that works.

Each function here fills the working folder with what its jobs need, and returns them by name.
"""

import os
import random
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import sqlalchemy as sa
import tomli_w
from bs4 import BeautifulSoup
from fastapi.testclient import TestClient

import trialalloc
from trialalloc import Trial, index
from trialalloc.accounts import Accounts
from trialalloc.service import create_app
from trialalloc.web.pages import STAFF_PAGES

DATABASE = "trialalloc.db"
WHY = {"reason": "timing"}
HOME = {"site": "0"}
PASSWORD = "three unrelated words"
FAR = "2099-01-01"
GROUPS = ("db", "index", "notices", "packs", "people", "sites", "token")
AT_A_SITE = ("recruiter", "investigator")

BY_POLICY = """
simulate p.toml --rates {rates} --delay 50 --runs 1000
calibrate p.toml --null 0.3 --runs 1000
replay t.zip --policy ucb
init p.toml --db other.db
allocate C1 --factor site=0
explain 9 --unblinded r
report r.html --by-arm --unblinded r
verify
analyse --unblinded r --runs 1000
amend bigger.toml --planned --reason r --yes
"""
AT_THE_OFFICE = """
look
decide decline --reason r --unblinded r
outcome {last} success
correct {last} failure --reason r
covariates 9 age=63
enter C2 a --factor site=0 --reason r
correct-entry C2 --at 2020-01-01 --reason r
in-error C2 --reason r
withdraw C2 --reason r
wrong-stratum C2 --factor site=1 --reason r
received C2 none --reason r
unflag C2 received --reason r
unavailable a --reason r
available a --reason r
import-outcomes outcomes.csv --reason r --keep {last} --yes
import-allocations t.csv --mapping exported.toml --reason r --yes --unblinded r
status
log
overdue
corrections
unblind 9 --reason r
dispensing --unblinded r
export t.xlsx --unblinded r
backup copy.db --unblinded r
restore copy.db --db restored.db
recover late {code} --factor site=0 --pack {pack} --reason r --db lost.db
redact {redactable} --reason r
token issue t --role monitor --reason r
token list
token revoke t --reason r
token reinstate kept --reason r --db lost.db
sites list
sites set 1 --zone Europe/Paris --reason r
sites cap 9999 --factor site=1 --reason r
sites transfer 9 2 --reason r
people add p --role monitor --reason r
people invite p
people list
people revoke p --reason r
notices send
notices add office@example.org
notices list
notices remove office@example.org
packs import packs.csv --reason r --yes --unblinded r
packs generate {size} new.csv --expiry 2099-01-01 --reason r --unblinded r
packs ship N1..N{size} --site 0 --reason r
packs receive N1..N{size} --site 0 --reason r
packs quarantine N1..N{size} --reason r
packs write-off N1..N{size} --reason r
packs give 0 --after {first_pack} --reason r
packs stock
packs export
load-list list.csv --reason r --db list.db
validate v.html --db trialalloc.db
db upgrade
pause --reason r
resume --reason r
close --reason r
lock --reason r
unlock --reason r
"""
WITH_NO_TRIAL = """
completion bash
policies
new
demo
boundaries sequential.toml --rates 0.3,0.5
choose --size {third} --rates 0.3,0.5 --power 0.2
index gittins --successes {tenth} --failures {tenth} --discount 0.9999
index whittle --successes 3 --failures 4 --pulls {size}
index table --size {third} --discount 0.999 --csv table.csv
index normal --observations {size} --discount 0.999
index student --observations {tenth} --discount 0.99
index kelly --successes {tenth} --discount 0.999
index agreement --arm 0,0 --arm 3,1
index jobs --rewards {ones} --times {ones}
index pandora --box "cost=0.02, cohort={tenth}, alpha=3, beta=7"
index markov chain.csv --discount 0.99
"""


def command(line, **environment):
    words = [sys.executable, "-m", "trialalloc", *shlex.split(line)]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, (line, done.stderr)


def commands(script, **values):
    jobs = {}
    for line in script.strip().format(**values).splitlines():
        words = line.split()
        jobs[f"`{' '.join(words[: 2 if words[0] in GROUPS else 1])}`"] = partial(command, line)
    return jobs


def methods(trial, calls):
    """Each call is a method's arguments; any that are named come last, in a dictionary."""
    return {
        f"Trial.{name}": partial(_call, trial, name, *arguments)
        for name, arguments in calls.items()
    }


def _call(trial, name, *arguments):
    *placed, named = arguments or [{}]
    result = getattr(trial, name)(*placed, **named)
    return list(result) if name == "log" else result


def routes(trial, database, requests):
    client = TestClient(create_app(database))
    tokens = {
        role: trial.issue_token(role, role, HOME if role in AT_A_SITE else None, **WHY).token
        for role in {role for role, _ in requests.values()}
    }

    def ask(route):
        method, name = route.split()
        role, body = requests[route]
        headers = {"Authorization": f"Bearer {tokens[role]}"}
        path = "/health" if name == "health" else f"/trials/t/{name}"
        answer = client.request(method, path, json=body, headers=headers)
        assert answer.is_success, (route, answer.text)

    return {route: partial(ask, route) for route in requests}


def filled(size, sites=4, **design):
    """Return a blinded trial of that many, whose outcomes lag a sixth of it behind."""
    keys = {"name": "t", "size": size + 20, "arms": ["a", "b"], "blinded": True, **design}
    keys |= {"outcome": {"due_days": 0}, "factors": {"site": list(map(str, range(sites)))}}
    Path("p.toml").write_text(tomli_w.dumps(keys))
    Path("bigger.toml").write_text(tomli_w.dumps(keys | {"size": size + 30}))
    trial = Trial.create(sa.create_engine("sqlite://", poolclass=sa.StaticPool), "p.toml")
    view = trial.unblinded("timing")
    if trial.protocol.packs:
        view.generate_packs(2 * size + 20 * sites, None, expiry=FAR, **WHY)
        for site in trial.protocol.sites:
            trial.receive_packs(
                trial.ship_packs(size // sites + 20, site, **WHY).packs, site, **WHY
            )
    luck = random.Random(1)
    for number in range(size):
        trial.allocate(str(number), {"site": number % sites})
        if number >= size // 6:
            outcome = luck.choices(["success", "failure"], [4, 6])[0]
            trial.record_outcome(str(number - size // 6), outcome)
    view.export("t.csv")
    view.export("t.zip")
    view.backup("backup.db")
    trial = Trial.restore("backup.db", DATABASE)
    trial.resume(**WHY)
    for site in trial.protocol.sites if trial.protocol.packs else ():
        counted = [row["pack"] for row in trial.packs(site, standing="quarantined")]
        trial.receive_packs(counted, site, **WHY)
    return trial


def by_policy(size, design):
    """These depend on the policy."""
    trial = filled(size, **design)
    view = trial.unblinded("timing")
    rates = [0.4] * len(trial.protocol.arms)
    kept = {}
    functions = {
        "Trial.create": lambda: Trial.create("created.db", "p.toml"),
        "Trial.allocate, first": lambda: trial.allocate("F0", HOME),
        "Trial.allocate": lambda: trial.allocate("F1", HOME),
        "Trial.record_outcome": lambda: trial.record_outcome("F1", "success"),
        "Trial.correct_outcome": lambda: trial.correct_outcome("F1", "failure", **WHY),
        "Trial.allocate, after a correction": lambda: trial.allocate("F2", HOME),
        "Trial.explain": lambda: view.explain("9"),
        "Trial.verify": trial.verify,
        "verify_bundle": lambda: trialalloc.verify_bundle("t.zip"),
        "trial_report": lambda: trialalloc.trial_report(view.history()),
        "analyse": lambda: kept.update(analysis=trialalloc.analyse(view, runs=1_000)),
        "analysis_report": lambda: trialalloc.analysis_report(kept["analysis"]),
        "simulate": lambda: kept.update(
            run=trialalloc.simulate("p.toml", rates, delay=50, runs=1_000)
        ),
        "design_report": lambda: trialalloc.design_report(kept["run"]),
        "calibrate": lambda: trialalloc.calibrate("p.toml", null=[0.3], runs=1_000),
        "replay": lambda: kept.update(replay=trialalloc.replay(view, protocol="p.toml")),
        "replay_report": lambda: trialalloc.replay_report(kept["replay"]),
        "replay_table": lambda: trialalloc.replay_table(kept["replay"]),
    }
    requests = {
        "POST allocations": ("recruiter", {"participant": "H1"}),
        "POST verifications": ("monitor", {}),
        "POST explanations": ("statistician", {"participant": "H1"} | WHY),
    }
    over_http = routes(trial, DATABASE, requests)
    return functions | over_http | commands(BY_POLICY, rates=",".join(map(str, rates)))


class Office:
    """A trial at 20 sites, with packs and a look that is due. Each interface gets a copy of it."""

    def __init__(self, size):
        rules = {"looks": [size - size // 6], "equivalence": 0.5, "equivalence_margin": 0.9}
        keys = {"packs": True, "covariates": ["age"], "stopping": rules}
        trial = filled(size, 20, policy={"name": "blocks"}, **keys)
        self.size = size
        self.last = str(size - 1)
        self.first_pack = trial.find("0").packs[0]
        self.redactable = trial.set_site("3", zone="Asia/Tokyo", **WHY).sequence
        self.names = [f"N{number}" for number in range(1, size + 1)]
        self.packs = [
            {"pack": name, "arm": "ab"[place % 2], "expiry": FAR}
            for place, name in enumerate(self.names)
        ]
        pending = map(str, range(size - size // 6, size))
        self.outcomes = [{"participant": name, "outcome": "success"} for name in pending]
        luck = random.Random(1)
        self.entries = [{"arm": arm} for _ in range(size // 2) for arm in luck.sample("ab", 2)]
        for name, rows in (
            ("packs", self.packs),
            ("outcomes", self.outcomes),
            ("list", self.entries),
        ):
            _write(f"{name}.csv", [list(rows[0]), *(row.values() for row in rows)])
        columns = {"factors": {"site": "factor_site"}, "covariates": {"age": "covariate_age"}}
        Path("exported.toml").write_text(tomli_w.dumps(columns))
        Trial.create("list.db", trial.protocol.replace(policy={"name": "list", "stratify_by": []}))
        # This copy loses an allocation, and has a token that is suspended.
        original = self.copy("original.db")
        original.issue_token("kept", "monitor", **WHY)
        original.unblinded("timing").backup("early.db")
        self.lost = original.allocate("late", HOME)
        Trial.restore("early.db", "lost.db", receipts=[self.lost.receipt])

    def copy(self, name, source=DATABASE):
        shutil.copy(source, name)
        return Trial.open(name)

    def jobs(self):
        values = vars(self) | {"code": self.lost.code, "pack": self.lost.pack}
        return self.functions() | self.routes() | self.pages() | commands(AT_THE_OFFICE, **values)

    def functions(self):
        trial = self.copy("python.db").unblinded("timing")
        lost = self.copy("python-lost.db", "lost.db")
        calls = {
            **dict.fromkeys(["pooled", "require_key", "look"], ()),
            "decide": (False, WHY),
            "record_covariates": ("9", {"age": 63}, {}),
            "enter": ("C2", "a", HOME, WHY),
            "correct_entry": ("C2", WHY | {"at": "2020-01-01"}),
            **dict.fromkeys(["randomised_in_error", "withdraw"], ("C2", WHY)),
            "wrong_stratum": ("C2", {"site": "1"}, WHY),
            "received": ("C2", "none", WHY),
            "unflag": ("C2", "received", WHY),
            "set_available": ("a", False, {"site": "1"}, WHY),
            "import_outcomes": ("outcomes.csv", WHY),
            "import_allocations": ("t.csv", WHY | {"mapping": "exported.toml"}),
            **dict.fromkeys(["status", "log", "history", "overdue", "corrections"], ()),
            **dict.fromkeys(["enrolled", "search_log", "dispensing_list", "sites"], ()),
            **dict.fromkeys(["find", "factors_of", "unblinded"], ("9", {})),
            "unblind": ("9", WHY),
            "record_unblinding": ("8", WHY),
            "export": ("python.zip", {}),
            "backup": ("python-copy.db", {}),
            "restore": ("python-copy.db", "python-restored.db", {}),
            "open": ("python.db", {}),
            "within": (sa.create_engine("sqlite:///python.db").connect(), {}),
            "redact": (self.redactable, WHY),
            "issue_token": ("t", "monitor", WHY),
            "revoke_token": ("t", WHY),
            **dict.fromkeys(["grant_role", "revoke_role"], ("p", "monitor", WHY)),
            **dict.fromkeys(["tokens", "roles", "stock", "packs"], ()),
            "set_site": ("1", WHY | {"zone": "Europe/Paris"}),
            "set_cap": ({"site": "1"}, 9_999, WHY),
            "transfer": ("9", "2", WHY),
            "import_packs": ("packs.csv", WHY),
            "generate_packs": (self.size, "python.csv", WHY | {"expiry": FAR}),
            **dict.fromkeys(["ship_packs", "receive_packs"], (self.names, "0", WHY)),
            "withhold_packs": (self.names, WHY),
            "give_pack": ("0", WHY | {"after": self.first_pack}),
            "amend": ("bigger.toml", WHY | {"outcome_driven": False}),
            **dict.fromkeys(["pause", "resume", "close", "lock", "unlock"], (WHY,)),
        }
        after_a_restore = {
            "recover": ("late", self.lost.code, HOME, WHY | {"pack": self.lost.pack}),
            "reinstate_token": ("kept", WHY),
        }
        listing = self.copy("python-list.db", "list.db")
        kept = {}
        return {
            **methods(trial, calls),
            **methods(lost, after_a_restore),
            **methods(listing, {"load_list": ("list.csv", WHY)}),
            "describe": lambda: list(map(trialalloc.describe, trial.log())),
            "validate": lambda: kept.update(found=trialalloc.validate(trial)),
            "validation_report": lambda: trialalloc.validation_report(kept["found"]),
            "upgrade_database": lambda: trialalloc.upgrade_database("python.db"),
        }

    def routes(self):
        last = {"participant": self.last}
        zero = {"participant": "0"} | WHY
        some = {"packs": [f"N1..N{self.size}"], "site": "0"} | WHY
        role = {"name": "p", "role": "monitor"} | WHY
        count = len(self.copy("http.db").packs()) + self.size
        readings = ["health", "overdue", "status", "log", "participants", "sites", "roles", "stock"]
        requests = {
            "POST covariates": ("recruiter", {"participant": "0", "covariates": {"age": 63}}),
            "POST outcome-imports": ("manager", {"rows": self.outcomes[:-1]} | WHY),
            "POST outcomes": ("assessor", last | {"outcome": "success"}),
            "POST corrections": ("assessor", last | {"outcome": "failure"} | WHY),
            "POST packs-given": ("recruiter", zero | {"after": self.first_pack}),
            "POST withdrawals": ("recruiter", zero),
            "POST unblindings": ("pharmacist", zero),
            "POST availability": (
                "pharmacist",
                {"arm": "b", "available": False, "where": {"site": "1"}} | WHY,
            ),
            **dict.fromkeys(["POST dispensing", "POST packs"], ("pharmacist", WHY)),
            **{f"GET {name}": ("manager", None) for name in (*readings, "packs")},
            **{f"POST {name}": ("statistician", WHY) for name in ("status", "log", "participants")},
            "POST pack-lists": ("pharmacist", {"rows": self.packs} | WHY),
            "POST packs-generated": (
                "pharmacist",
                {"count": self.size, "expiry": FAR, "listed": count} | WHY,
            ),
            **{
                f"POST packs-{how}": ("manager", some)
                for how in ("shipped", "received", "withheld")
            },
            "POST sites": ("manager", {"site": "1", "zone": "Europe/Paris"} | WHY),
            "POST caps": ("manager", {"where": {"site": "1"}, "most": 9_999} | WHY),
            "POST in-error": ("manager", zero),
            "POST wrong-stratum": ("manager", zero | {"factors": {"site": "1"}}),
            "POST transfers": ("manager", zero | {"site": "2"}),
            "POST received": ("manager", zero | {"treatment": "none"}),
            "POST unflag": ("manager", zero | {"flag": "received"}),
            **dict.fromkeys(["POST roles", "POST revocations"], ("manager", role)),
            "POST phases": ("manager", {"change": "pause"} | WHY),
        }
        loading = {
            "POST randomisation-lists": ("statistician", {"rows": self.entries, "listed": 0} | WHY)
        }
        return {
            **routes(Trial.open("http.db"), "http.db", requests),
            **routes(self.copy("http-list.db", "list.db"), "http-list.db", loading),
        }

    def pages(self):
        """Each is opened. A form is sent if it does more than call one of the trial's methods."""
        trial = self.copy("pages.db")
        accounts = Accounts("pages.db")
        for role in ("manager", "statistician", "pharmacist", "recruiter"):
            accounts.add(trial, "p", role, HOME if role in AT_A_SITE else None, **WHY)
        client = TestClient(create_app("pages.db"), "https://trials.test/pages/")

        def send(page, **fields):
            form = BeautifulSoup(client.get("sign-out").text, "html.parser")
            token = {each["name"]: each["value"] for each in form.select("[name=form_token]")}
            answer = client.post(page, data=token | WHY | {"password": PASSWORD} | fields)
            assert answer.is_success, (page, answer.text)

        def show(page):
            answer = client.get(f"{page}?n=1&to=pause&site=0")
            assert answer.is_success or page == "revoke", (page, answer.text)

        invitation = f"invitation?token={accounts.invite('p')}"
        entry = {"participant": "W1", "factor.site": "0", "reviewed": "1"}
        return {
            "page invitation": partial(send, invitation, again=PASSWORD),
            "page sign-in": partial(send, "sign-in", username="p"),
            **{f"page {name}": partial(show, name) for name in STAFF_PAGES},
            "page randomise, sent": partial(send, "randomise", **entry),
            "page unblind, sent": partial(send, "unblind?n=1"),
            "page dispensing, sent": partial(send, "dispensing"),
            "page by-arm, sent": partial(send, "by-arm", **{"as": "report"}),
            "page audit, sent": partial(send, "audit", participant="9"),
        }


def with_no_trial(size):
    third = size // 3
    tenth = size // 10
    luck = np.random.default_rng(1)
    transitions = luck.dirichlet(np.ones(third), third)
    rewards = luck.random(third)
    states = [f"s{number}" for number in range(third)]
    rows = [[state, r, *row] for state, r, row in zip(states, rewards, transitions, strict=True)]
    _write("chain.csv", [["state", "reward", *states], *rows])
    rules = {"rule": "group-sequential", "every": tenth, "futility": "pocock"}
    design = {"name": "t", "size": size, "arms": ["a", "b"], "policy": {"name": "blocks"}}
    Path("sequential.toml").write_text(tomli_w.dumps(design | {"stopping": rules}))
    robust = index.Mixture([index.Beta(12, 28), index.Beta(0.5, 0.5)], [0.8, 0.2])
    chain = index.Chain(transitions[:9, :9] / transitions[:9, :9].sum(1)[:, None], rewards[:9], 0)
    prize = index.Prize(rewards, np.full(third, 1 / third))
    kept = {}
    functions = {
        "boundaries": lambda: trialalloc.boundaries("sequential.toml", [0.3, 0.5]),
        "choose": lambda: kept.update(
            choice=trialalloc.choose(None, [0.3, 0.5], power=0.2, size=third)
        ),
        "choice_report": lambda: trialalloc.choice_report(kept["choice"]),
        "installed_policies": trialalloc.installed_policies,
        "protocol_template": lambda: trialalloc.protocol_template("gittins"),
        "not_trialalloc": lambda: trialalloc.not_trialalloc("patients", "table", None),
        "read_chain": lambda: trialalloc.read_chain("chain.csv"),
        "index.gittins": lambda: index.gittins(tenth, 2 * tenth, 0.9999, prior=robust),
        "index.whittle": lambda: index.whittle(3, 4, pulls=size, prior=robust),
        "index.gittins_table": lambda: kept.update(table=index.gittins_table(third, 0.999)),
        "heat_map": lambda: trialalloc.heat_map(kept["table"]).savefig("table.png"),
        "index.normal_gittins": lambda: index.normal_gittins(observations=size, discount=0.999),
        "index.normal_bonuses": lambda: index.normal_bonuses(np.arange(1.0, size), 0.99),
        "index.student_gittins": lambda: index.student_gittins(observations=tenth, discount=0.99),
        "index.student_bonuses": lambda: index.student_bonuses(np.arange(3.0, size), 0.99),
        "index.kelly_bounds": lambda: index.kelly_bounds(tenth, 2 * tenth, 0.999),
        "index.kelly_ordinal_bounds": lambda: index.kelly_ordinal_bounds(
            [0, 0.6, 1], [tenth] * 3, 0.99
        ),
        "index.berry_fristedt_bounds": lambda: index.berry_fristedt_bounds(tenth, tenth, 0.999),
        "index.least_failures_discount": lambda: index.least_failures_discount([(0, 0), (3, 1)]),
        "index.optimal_design": lambda: index.optimal_design(tenth),
        "index.markov_gittins": lambda: kept.update(
            indices=index.markov_gittins(transitions, rewards, 0.99)
        ),
        "index.stopping_set": lambda: index.stopping_set(kept["indices"], 0),
        "index.prevailing_charges": lambda: index.prevailing_charges(kept["indices"], range(third)),
        "index.index_policy_value": lambda: index.index_policy_value([chain] * tenth, 0.99),
        "index.schedule_jobs": lambda: index.schedule_jobs(rewards, rewards[::-1], 0.99),
        "index.cohort_prize": lambda: index.cohort_prize(size, robust),
        "index.reservation_value": lambda: index.reservation_value(prize, 0.01),
        "index.pandora": lambda: index.pandora([index.Box(prize, 0.01)] * tenth),
    }
    ones = ",".join("1" * size)
    return functions | commands(WITH_NO_TRIAL, size=size, third=third, tenth=tenth, ones=ones)


def _write(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
