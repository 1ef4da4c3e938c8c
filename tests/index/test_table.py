import random

import numpy as np
import pytest

import naive
from trialalloc import InvalidInputError, heat_map, index


@pytest.mark.parametrize("seed", range(12))
def test_every_states_bounds_hold_the_truth(seed):
    luck = random.Random(seed)
    alpha, beta = (10 ** luck.uniform(-3, 4) for _ in "ab")
    size, discount = luck.choice([0, 1, 7]), luck.choice([0, 0.4, 0.8])
    tolerance = 10 ** luck.uniform(-9, -1)
    table = index.gittins_table(size, discount, tolerance, prior=index.Beta(alpha, beta))
    for (s, f), value in np.ndenumerate(table.values):
        if s + f > size:
            assert np.isnan(value)
            continue
        truth = naive.gittins(naive.beta_means(alpha, beta), discount, s, f)
        assert table.lower[s, f] <= truth <= table.upper[s, f] <= table.lower[s, f] + tolerance


@pytest.mark.parametrize(("size", "discount"), [(100, 0.9), (400, 0.99), (20, 0.9999)])
def test_a_large_table_agrees_with_single_indices(size, discount):
    table, luck = index.gittins_table(size, discount, 5e-5), random.Random(1)
    assert np.isfinite(table.values).sum() == (size + 1) * (size + 2) // 2
    assert np.nanmax(table.upper - table.lower) <= 5e-5
    for level in [0, size, size, *luck.choices(range(size), k=15)]:
        s = luck.randint(0, level)
        single = index.gittins(s, level - s, discount, 1e-7)
        assert table.lower[s, level - s] <= single.upper
        assert single.lower <= table.upper[s, level - s]


def test_a_csv_has_every_state_with_its_bounds_rounded_outwards(tmp_path):
    table = index.gittins_table(5, 0.9)
    table.to_csv(tmp_path / "t.csv")
    rows = np.genfromtxt(tmp_path / "t.csv", delimiter=",", names=True)
    states = rows["successes"].astype(int), rows["failures"].astype(int)
    assert len(rows) == 21
    assert rows["index"] == pytest.approx(table.values[states], abs=1e-6)
    assert (rows["lower"] <= table.lower[states]).all()
    assert (rows["upper"] >= table.upper[states]).all()


def test_the_heat_map_has_successes_up_and_failures_across():
    table = index.gittins_table(12, 0.9)
    axes = heat_map(table).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Failures", "Successes")
    assert axes.images[0].get_array()[12, 0] == table.values[12, 0]


def test_progress_rises_to_nearly_all():
    shares = []
    index.gittins_table(30, 0.9, progress=shares.append)
    assert shares == sorted(shares)
    assert shares[0] == 0 < 0.9 < shares[-1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((10**6,), "GB of memory"), ((5000, 0.99999, 1e-9), "cannot be met"), ((-1,), "size")],
)
def test_an_impossible_table_is_refused(arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        index.gittins_table(*arguments)
