"""Random numbers for simulation, each a function of (seed, run, participant, purpose).

Nothing depends on the order of use, so results are the same on any number of threads, and every
design meets the same participants. The mixing function is SplitMix64's.
"""

import math

import numpy as np

from trialalloc.compiled import leaf_kernel

# Purposes. OUTCOME and DELAY take two each; a position is added to FACTOR and POLICY.
DRAW, OUTCOME, DELAY, LOSS, GAP, FACTOR, SHUFFLE, KEEP, POLICY = 0, 1, 3, 5, 6, 7, 30, 31, 32
_PURPOSES = 64
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@leaf_kernel
def stream_of(seed: int, run: int) -> int:
    return int(np.int64(_mix(_mix(np.uint64(seed)) + np.uint64(run + 1) * _GOLDEN)))


@leaf_kernel
def uniform(stream: int, number: int, purpose: int) -> float:
    bits = _mix(np.uint64(stream) + np.uint64(number * _PURPOSES + purpose) * _GOLDEN)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@leaf_kernel
def gaussian(stream: int, number: int, purpose: int) -> float:
    """By Box and Muller's method."""
    radius = math.sqrt(-2 * math.log1p(-uniform(stream, number, purpose)))
    return radius * math.cos(2 * math.pi * uniform(stream, number, purpose + 1))


@leaf_kernel
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
