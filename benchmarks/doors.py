"""Times every command, public function, HTTP route and page, at a usual size and at ten times that.

The designs are awkward on purpose. Each line gives the slowest of them. With "cold", it times first
runs instead, each with nothing compiled. Give a regular expression to time only the sets of jobs
that it names, as in "office" or "thompson".
"""

from timing import duration, forget_indices, row  # isort: skip

import inspect
import math
import os
import re
import signal
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import click

import door_jobs
import trialalloc
from door_jobs import command
from trialalloc.cli import main
from trialalloc.service.routing import router
from trialalloc.web.pages import PUBLIC_PAGES, STAFF_PAGES

USUAL = 300
PATIENCE = 20  # seconds
ROBUST = [{"weight": 0.8, "alpha": 12, "beta": 28}, {"weight": 0.2, "alpha": 0.5, "beta": 0.5}]
FLOOR = {"guardrails": {"min_probability": 0.05}}
DESIGNS = {
    "gittins, mixture": {"policy": {"name": "gittins"}, "prior": {"mixture": ROBUST}, **FLOOR},
    "whittle": {"policy": {"name": "whittle"}, **FLOOR},
    "thompson, 10 arms": {"policy": {"name": "thompson"}, "arms": list("abcdefghij"), **FLOOR},
    "minimisation, 200 sites": {"policy": {"name": "minimisation"}, "sites": 200},
    "dbcd in strata": {"policy": {"name": "dbcd"}, "guardrails": {"adapt_within": ["site"]}},
    "gittins 0.9999": {"policy": {"name": "gittins", "discount": 0.9999}, **FLOOR},
}
JOBS = {
    "office": lambda size: door_jobs.Office(size).jobs(),
    "no trial": door_jobs.with_no_trial,
    **{name: partial(door_jobs.by_policy, design=each) for name, each in DESIGNS.items()},
}
# The first runs until it is stopped, and `sites.py` times it. The second waits on another server.
LEFT_OUT = {"`serve`", "`redcap sync`"}
COLD = ["demo", "init p.toml", "simulate p.toml --rates 0.3,0.5", "index gittins --discount 0.99"]


def every_door():
    """Return the name under which each must be timed."""

    def functions_of(owner, names):
        return [name for name in names if inspect.isroutine(getattr(owner, name))]

    def commands_in(group):
        context = click.Context(group)
        for name in group.list_commands(context):
            found = group.get_command(context, name)
            below = commands_in(found) if isinstance(found, click.Group) else [""]
            yield from (f"{name} {each}".strip() for each in below)

    methods = functions_of(trialalloc.Trial, dir(trialalloc.Trial))
    return {
        *(f"`{name}`" for name in commands_in(main)),
        *functions_of(trialalloc, trialalloc.__all__),
        *(f"index.{name}" for name in functions_of(trialalloc.index, trialalloc.index.__all__)),
        *(f"Trial.{name}" for name in methods if not name.startswith("_")),
        *(f"{min(each.methods)} {each.path.rpartition('/')[2]}" for each in router.routes),
        *(f"page {name}" for name in (*PUBLIC_PAGES, *STAFF_PAGES)),
    }


def timed(job):
    """Up to PATIENCE."""

    def give_up(*_):
        raise TimeoutError

    forget_indices()
    start = time.perf_counter()
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    try:
        job()
    except TimeoutError:
        return math.inf
    except KeyError:  # It is a report on a job that was given up.
        return 0
    finally:
        signal.alarm(0)
    return time.perf_counter() - start


def shown(taken):
    if not taken:
        return "not run"
    return f"over {PATIENCE} s" if taken == math.inf else duration(taken)


def warm(pattern=""):
    worst = defaultdict(lambda: {USUAL: (0, ""), 10 * USUAL: (0, "")})
    for name in (name for name in JOBS if re.search(pattern, name)):
        for size in (USUAL // 3, USUAL, 10 * USUAL):
            is_warming_up = size < USUAL
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                for label, job in JOBS[name](size).items():
                    if is_warming_up and label.startswith("`"):
                        continue
                    taken = timed(job)
                    print(name, size, label, shown(taken), sep=" | ", file=sys.stderr)
                    if not is_warming_up:
                        worst[label][size] = max(worst[label][size], (taken, name))
    row("Job", f"At {USUAL}", f"At {10 * USUAL:,}", "Slowest design")
    row(*["---"] * 4)
    for label in sorted(worst, key=lambda label: max(worst[label].values()), reverse=True):
        usual, large = worst[label].values()
        row(label, shown(usual[0]), shown(large[0]), max(usual, large)[1])
    untimed = every_door() - set(worst) - LEFT_OUT
    assert pattern or not untimed, untimed


def cold():
    for line in COLD:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            Path("p.toml").write_text(trialalloc.protocol_template("gittins"))
            for each in [line, *["allocate P1"] * line.startswith("init")]:
                row(
                    f"`{each}`",
                    duration(timed(lambda w=each, f=folder: command(w, NUMBA_CACHE_DIR=f))),
                )


if __name__ == "__main__":
    cold() if sys.argv[1:] == ["cold"] else warm(*sys.argv[1:])
