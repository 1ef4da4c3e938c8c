"""An allocation beside a bare durable transaction, early and late in a trial; and over HTTP.

Usage: python embedding.py POSTGRESQL-URL [LATE], where that database may be written to.
"""

from timing import duration, row, seconds  # isort: skip

import itertools
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import sqlalchemy as sa

import trialalloc
from trialalloc.ledger.database import Database


def started(url, policy):
    design = trialalloc.Protocol(
        name=uuid.uuid4().hex,
        size=1_000_000,
        arms=["a", "b"],
        policy={"name": policy},
        guardrails={"min_probability": 0 if policy == "blocks" else 0.1},
    )
    return trialalloc.Trial.create(url, design)


def bare(url):
    """Three inserts and a commit, on the same kind of engine with the same durability."""
    database, table = Database(url), f"bare_{uuid.uuid4().hex}"
    with database.engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {table} (body TEXT)")

    def write():
        with database.engine.begin() as connection:
            if database.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            for _ in range(3):
                connection.execute(sa.text(f"INSERT INTO {table} VALUES (:b)"), {"b": "x" * 300})

    return seconds(write, 301)


def in_process(name, url, policy, late):
    trial, ids, times = started(url, policy), map(str, itertools.count()), []
    for size in (100, late):
        earlier = [next(ids) for _ in range(size - trial.status().allocated)]
        arms = ["ab"[int(each) % 2] for each in earlier]
        trial.import_allocations({"participant": earlier, "arm": arms}, reason="benchmark")
        outcomes = [("success", "failure")[int(each) % 5 < 2] for each in earlier]
        trial.import_outcomes({"participant": earlier, "outcome": outcomes}, reason="benchmark")
        times.append(seconds(lambda: trial.allocate(next(ids)), 301))
    row(name, f"`{policy}`", *map(duration, (bare(url), *times)))


def over_http(url, clients=8, each=400):
    trial = started(url, "gittins")
    token = trial.issue_token("nurse", "recruiter", reason="benchmark").token
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "trialalloc", "serve", "--db", url, "--port", str(port)]
    server = subprocess.Popen(command, stderr=subprocess.PIPE)
    next(line for line in server.stderr if b"running" in line)

    def recruit(client, count=each):
        connection = HTTPConnection("127.0.0.1", port)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        for number in range(count):
            body = f'{{"participant": "{client}-{number}"}}'.encode()
            connection.request("POST", f"/trials/{trial.name}/allocations", body, headers)
            assert b"receipt" in connection.getresponse().read()

    recruit("warm", 5)
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(recruit, range(clients)))
    print(f"Over HTTP: {clients * each / (time.perf_counter() - start):.0f} allocations a second")
    server.terminate()


if __name__ == "__main__":
    postgres, late = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 100_000
    row("Database", "Policy", "Bare transaction", "Allocation at 100", f"At {late:,}")
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as folder:
        for name, url in (("SQLite", f"sqlite:///{folder}/t.db"), ("PostgreSQL", postgres)):
            for policy in ("blocks", "gittins"):
                in_process(name, url, policy, late)
    over_http(postgres)
