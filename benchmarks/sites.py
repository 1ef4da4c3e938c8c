"""Each page of a large blinded trial with packs, and allocation over HTTP, through a real server.

Usage: python sites.py DATABASE-URL [PARTICIPANTS], where that database may be written to.
"""

from timing import duration, row, seconds  # isort: skip

import random
import re
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import httpx2

import trialalloc
from trialalloc.accounts import Accounts
from trialalloc.web import app  # noqa: F401  Importing it registers the pages.
from trialalloc.web.pages import STAFF_PAGES

WHY, PASSWORD = {"reason": "benchmark"}, "three unrelated words"
SITES = [f"site {number}" for number in range(20)]
HOME = {"site": SITES[0]}
ROLES = {"manager": None, "statistician": None, "recruiter": HOME, "pharmacist": HOME}
CLIENTS, EACH = 8, 300
SLOWEST_SHOWN = 8


def started(url, size):
    keys = {"blinded": True, "packs": True, "factors": {"site": SITES}, "outcome": {"due_days": 0}}
    name, policy = uuid.uuid4().hex, {"name": "blocks"}
    design = trialalloc.Protocol(name=name, size=10 * size, arms=["a", "b"], policy=policy, **keys)
    trial, luck = trialalloc.Trial.create(url, design), random.Random(1)
    at_a_site = (size + CLIENTS * EACH * 3) // len(SITES) + 200
    with tempfile.TemporaryDirectory() as folder:
        file, count = Path(folder, "packs.csv"), (at_a_site + 2) * len(SITES)
        trial.unblinded("packing").generate_packs(count, file, expiry="2099-01-01", **WHY)
    for site in SITES:
        trial.receive_packs(trial.ship_packs(at_a_site, site, **WHY).packs, site, **WHY)
    names = [f"P{number}" for number in range(size)]
    for number, each in enumerate(names):
        trial.allocate(each, {"site": SITES[number % len(SITES)]})
    known = names[: size * 9 // 10]
    outcomes = [luck.choice(["success", "failure"]) for _ in known]
    trial.import_outcomes({"participant": known, "outcome": outcomes}, **WHY)
    return trial


def time_pages(url, trial, port):
    accounts = Accounts(url)
    tokens = [accounts.add(trial, trial.name, role, site, **WHY) for role, site in ROLES.items()]
    accounts.accept([*filter(None, tokens)][-1], PASSWORD)
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}/pages/", timeout=60) as client:
        client.post("sign-in", data={"username": trial.name, "password": PASSWORD})
        token = re.search(r'form_token" value="([#\w]+)', client.get("sign-out").text)[1]
        jobs = {
            name: partial(client.get, f"{name}?n=1&to=pause&site=site 0") for name in STAFF_PAGES
        }
        names = iter(range(10**6))

        def send(page, **fields):
            assert client.post(page, data={"form_token": token} | fields).status_code < 400

        def randomise():
            fields = {"factor.site": SITES[0], "reviewed": "1", "password": PASSWORD}
            send("randomise", participant=f"new {next(names)}", **fields)

        jobs["randomise, with its password"] = randomise
        jobs["participants, by id"] = partial(send, "participants", text="P7777")
        jobs["audit, by participant"] = partial(send, "audit", participant="P1")
        jobs["audit, by reason"] = partial(send, "audit", reason="none such")
        times = {name: seconds(job, 3) for name, job in jobs.items()}
    row("Page", "Time")
    row("---", "---")
    for name in sorted(times, key=times.get, reverse=True)[:SLOWEST_SHOWN]:
        row(name, duration(times[name]))


def time_allocation(trial, ports):
    tokens = [trial.issue_token(uuid.uuid4().hex, "recruiter", {"site": s}, **WHY) for s in SITES]

    def recruit(client, count=EACH):
        connection = HTTPConnection("127.0.0.1", ports[client % len(ports)])
        for number in range(count):
            token = tokens[(client + number) % len(tokens)].token
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            body = f'{{"participant": "{uuid.uuid4().hex}"}}'.encode()
            connection.request("POST", f"/trials/{trial.name}/allocations", body, headers)
            assert b'"pack"' in connection.getresponse().read()

    for client in range(len(ports)):
        recruit(client, 5)
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(recruit, range(CLIENTS)))
    rate = CLIENTS * EACH / (time.perf_counter() - start)
    print(f"Over HTTP, with servers numbering {len(ports)}: {rate:.0f} allocations a second")


def serving(url):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "trialalloc", "serve", "--db", url, "--port", str(port)]
    server = subprocess.Popen(command, stderr=subprocess.PIPE)
    next(line for line in server.stderr if b"running" in line)
    return server, port


if __name__ == "__main__":
    database = sys.argv[1]
    large = started(database, int(sys.argv[2]) if sys.argv[2:] else 20_000)
    servers, ports = zip(serving(database), serving(database), strict=True)
    try:
        time_pages(database, large, ports[0])
        time_allocation(large, ports[:1])
        time_allocation(large, ports)
    finally:
        for each in servers:
            each.terminate()
