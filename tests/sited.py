"""A blinded trial with two sites and their packs, and people who use its pages."""

from bs4 import BeautifulSoup
from fastapi.testclient import TestClient

from helpers import protocol
from trialalloc import Trial
from trialalloc.accounts import Accounts

ARMS = ["aspirin", "heparin", "placebo"]
WHY = {"reason": "because"}
X, Y = {"site": "x"}, {"site": "y"}
PASSWORD = "three unrelated words"
AT_A_SITE = ["recruiter", "assessor", "pharmacist", "investigator"]
ROLES = [*AT_A_SITE, "manager", "statistician", "monitor"]
# What differs between twin trials by chance, or by the clock.
INCIDENTAL = "|".join(
    [
        r"[0-9a-f]{64}",
        r"(?<=R\d{4}-)\w{4}",
        r"\d\d \w{3} \d{4}, [\d:]+",
        r"\d{4}-\d\d-\d\d[ T]?[\d:+.]*",
        r"K0\d\d",
        r"token=[\w-]+",
        r"##[0-9a-f]{40}",
        r'base64,[^"]*',
    ]
)


def pack_list(count, expiry="2099-01-01", first=1):
    """Packs take the arms in turn, so that a test can tell each one's."""
    names = [f"K{number:03}" for number in range(first, first + count)]
    return {"pack": names, "arm": list(map(arm_of, names)), "expiry": [expiry] * count}


def arm_of(pack):
    return ARMS[int(pack[1:]) % len(ARMS)]


def trial_with_packs(url, policy="blocks", **keys):
    keys = {"blinded": True, "packs": True, "factors": {"site": ["x", "y"]}} | keys
    return Trial.create(url, protocol(policy, ARMS, **keys))


def stocked_trial(url, policy="blocks", **keys):
    """K001 to K030 are at x, K031 to K060 are at y, and the next sixty are with the packer."""
    trial = trial_with_packs(url, policy, **keys)
    trial.unblinded("packing", actor="packer").import_packs(pack_list(120), **WHY)
    for packs, site in (("K001..K030", "x"), ("K031..K060", "y")):
        trial.receive_packs(trial.ship_packs(packs, site, **WHY).packs, site, **WHY)
    return trial


class Person:
    """Someone at a browser with no scripts."""

    def __init__(self, app, address="192.0.2.1"):
        self.client = TestClient(app, "https://trials.test", client=(address, 1))

    @classmethod
    def joining(cls, app, url, trial, role, name=None):
        site = X if role in AT_A_SITE else None
        token = Accounts(url).add(trial, name or role, role, site, **WHY)
        person = cls(app)
        person.send(f"invitation?token={token}", password=PASSWORD, again=PASSWORD)
        return person

    def get(self, page):
        return self.client.get(f"/pages/{page}")

    def send(self, page, files=None, headers=None, **fields):
        token = hidden(self.get("sign-out")).get("form_token", "")
        data = {"form_token": token} | fields
        return self.client.post(f"/pages/{page}", data=data, files=files, headers=headers)

    def randomise(self, participant, **fields):
        typed = {"participant": participant, "factor.site": "x"} | fields
        return self.send("randomise", **hidden(self.send("randomise", **typed)), password=PASSWORD)


def parsed(response):
    return BeautifulSoup(response.text, "html.parser")


def hidden(response):
    return {each["name"]: each["value"] for each in parsed(response).select("input[type=hidden]")}


def words(response):
    return " ".join(parsed(response).select_one("main").get_text(" ").split())
