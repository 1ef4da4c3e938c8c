"""Shared by the benchmarks. Import it first: it holds every library to one thread."""

import os
import sys
import time

# An environment may pin OpenBLAS to an older processor's kernels, which would slow both sides.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[name] = "1"


def seconds(job, repeats=5):
    """The median wall time, after one call to warm up."""
    job()
    times = []
    for _ in range(repeats):
        forget_indices()
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2]


def forget_indices():
    """A process keeps its tables of indices between calls, but a command starts with none."""
    if indices := sys.modules.get("trialalloc.policy.indices"):
        indices._kept_table.cache_clear()


def duration(time_taken):
    return f"{time_taken * 1e3:.3g} ms" if time_taken < 1 else f"{time_taken:.3g} s"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)
