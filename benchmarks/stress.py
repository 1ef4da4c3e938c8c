"""Many processes allocate on PostgreSQL, while some are killed and the server is restarted.

It fails unless every acknowledged write is on the record exactly once, and the ledger verifies.
Give it a server of its own: the restart command should stop it in immediate mode.
"""

import argparse
import multiprocessing
import os
import random
import subprocess
import tempfile
import time
import uuid

import trialalloc


def client(trial, ids, journal):
    """Shares its parent's Trial across the fork, and notes each write once it is acknowledged."""
    luck = random.Random()
    for number in ids:
        name = f"P{number}"
        for again in range(1 + (luck.random() < 0.2)):
            got = patiently(trial.allocate, name.lower() if again else name)
            os.write(journal, f"{got.participant} {got.arm} {got.number} {got.receipt}\n".encode())
        if number % 4:
            receipt = patiently(
                trial.record_outcome, name, ("success", "failure")[number % 2]
            ).receipt
            os.write(journal, f"{got.participant} {got.arm} {got.number} {receipt}\n".encode())


def patiently(request, *arguments):
    for _ in range(600):
        try:
            return request(*arguments)
        except trialalloc.BusyError:
            time.sleep(0.1)
    raise TimeoutError


def main(url, processes, allocations, restart):
    design = trialalloc.Protocol(
        name=f"stress-{uuid.uuid4().hex[:8]}",
        size=allocations,
        arms=["a", "b", "c"],
        policy={"name": "drop-the-loser"},
    )
    trial, luck, forks = (
        trialalloc.Trial.create(url, design),
        random.Random(1),
        multiprocessing.get_context("fork"),
    )
    trial.allocate("P0")
    with tempfile.TemporaryFile("a+") as journal:

        def start(place, first=0):
            # Every tenth id is also another client's, and a new client repeats recent requests.
            ids = [
                n
                for n in range(first, allocations)
                if place in (n % processes, (n + 1) % processes * (n % 10 == 0) or -1)
            ]
            process = forks.Process(target=client, args=(trial, ids, journal.fileno()))
            process.start()
            return process

        began, kills, restarts, reached = time.perf_counter(), 0, 0, [0] * processes
        clients = [start(place) for place in range(processes)]
        while any(each.is_alive() for each in clients):
            time.sleep(0.25)
            done = patiently(trial.status).allocated
            if restarts < 3 and done > (restarts + 1) * allocations / 5:
                subprocess.run(["bash", "-c", restart], check=True)
                restarts += 1
            elif (
                done < 0.8 * allocations and clients[place := luck.randrange(processes)].is_alive()
            ):
                clients[place].kill()
                clients[place].join()
                kills += 1
                while (
                    reached[place] < allocations
                    and patiently(trial.factors_of, f"P{reached[place] + place}") is not None
                ):
                    reached[place] += processes
                clients[place] = start(place, max(reached[place] - 3 * processes, 0))
        taken = time.perf_counter() - began
        assert [each.exitcode for each in clients] == [0] * processes
        journal.seek(0)
        acknowledged = [line.split() for line in journal]
    recorded = [event.data for event in trial.log() if event.kind == "allocated"]
    assert [data["number"] for data in recorded] == list(range(1, allocations + 1))
    assert len({data["participant"].upper() for data in recorded}) == allocations
    on_record = {(data["participant"], data["arm"], str(data["number"])) for data in recorded}
    assert {tuple(line[:3]) for line in acknowledged} <= on_record
    verification = trial.verify(line[3] for line in acknowledged)
    assert verification.ok and verification.complete, verification  # noqa: PT018
    assert kills and restarts  # noqa: PT018
    print(
        f"{allocations:,} allocations by {processes} processes in {taken:.0f} s, with {kills} "
        f"killed and {restarts} restarts: all {len(acknowledged):,} acknowledged writes are there."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--restart", required=True, metavar="COMMAND")
    parser.add_argument("--processes", type=int, default=16)
    parser.add_argument("--allocations", type=int, default=10_000)
    main(**vars(parser.parse_args()))
