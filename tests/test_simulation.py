import numpy as np
import pytest
from scipy import stats

from helpers import protocol
from trialalloc import InvalidInputError, simulate
from trialalloc.statistics.comparisons import any_rejection

# By exact enumeration at rates (0.3, 0.5): successes, their sd, share on arm 2, power, size.
EXACT = [
    ("equal", 148, 0, (59.2, 5.959866, 0.5, 0.804599, 0.050442)),
    ("least-failures", 148, 0, (61.735004, 6.198726, 0.585642, 0.803588, 0.049965)),
    ("randomised-play-the-winner", 148, 0, (61.565743, 6.291918, 0.579924, 0.798985, 0.050176)),
    ("gittins", 60, 0, (27.595713, 4.660317, 0.799643, 0.283263, 0.033071)),
    ("gittins", 148, 0, (70.639330, 7.887155, 0.886464, 0.421626, 0.066325)),
    ("gittins", 148, 0.1, (68.639561, 6.883656, 0.818904, 0.604526, 0.058043)),
]


@pytest.mark.parametrize(("policy", "size", "floor", "exact"), EXACT)
def test_simulation_agrees_with_exact_enumeration(policy, size, floor, exact):
    design = protocol(policy, size=size, guardrails={"min_probability": floor})
    (result,) = simulate(design, [0.3, 0.5], runs=50_000, seed=1, baseline=False).results
    mean, sd, *others = exact
    assert result.successes.sd == pytest.approx(sd, rel=0.02)
    estimates = [result.successes, result.share["b"], result.rejection, result.type_i_error]
    for estimate, truth in zip(estimates, [mean, *others], strict=True):
        assert estimate.mean == pytest.approx(truth, abs=4 * estimate.se)


@pytest.mark.parametrize("policy", ["gittins", "blocks"])
def test_a_seed_gives_the_same_results_on_any_number_of_threads(policy):
    design = protocol(policy, factors={"site": ["x", "y", "z"]})
    one, three, other = (
        simulate(design, [0.3, 0.5], runs=9_000, seed=seed, workers=workers).results
        for seed, workers in [(7, 1), (7, 3), (8, 1)]
    )
    assert one == three != other


def test_an_unseeded_simulation_reports_the_seed_that_repeats_it():
    first = simulate(protocol("robbins"), [0.3, 0.5], runs=50)
    assert simulate(protocol("robbins"), [0.3, 0.5], runs=50, seed=first.seed) == first


def test_rates_follow_the_arms_names_from_one_protocol_to_the_next():
    results = simulate([protocol(arms="ab"), protocol(arms="ba")], [0.1, 0.9], runs=5).results
    assert all(result.truth == {"a": 0.1, "b": 0.9} for result in results)


def test_equal_allocation_comes_last_for_each_size():
    designs = [protocol("robbins", size=10), protocol(size=10), protocol(size=20)]
    results = simulate(designs, [0, 1], runs=5).results
    assert [(r.policy, r.size) for r in results[3:]] == [("equal", 10), ("equal", 20)]


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.parametrize("statistic", ["score", "difference", "successes"])
def test_each_test_rejects_when_scipy_would(statistic, sides):
    successes, failures = np.random.default_rng(1).integers(1, 25, (2, 150, 3))

    def p_value(s, f):
        if statistic == "successes":
            return stats.fisher_exact([[s[0], f[0]], [s[1], f[1]]], "greater").pvalue
        rates, n = s / (s + f), s + f
        z = (rates[0] - rates[1]) / np.sqrt((rates * (1 - rates) / n).sum())
        if statistic == "score":
            z = np.sign(z) * np.sqrt(stats.chi2_contingency([s, f], correction=False).statistic)
        return stats.norm.sf(z)

    pairs = [[0, 1], [2, 1], [1, 0], [1, 2]][: 2 * sides]  # the control is arm 1
    expected = [
        min(p_value(s[pair], f[pair]) for pair in pairs) <= 0.05 / len(pairs)
        for s, f in zip(successes, failures, strict=True)
    ]
    assert 10 < sum(expected) < 140
    assert any_rejection(successes, failures, 1, statistic, sides, 0.05).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rates": [0.3]}, "needs 2 rates, one for each arm, not 1"),
        ({"rates": [30, 50]}, "from 0 to 1"),
        ({"rates": [0.3, float("nan")]}, "finite"),
        ({"runs": 0}, "runs must be from 1"),
        ({"runs": 10**10}, "to 100,000,000"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        simulate(protocol(), **{"rates": [0.3, 0.5]} | arguments)
