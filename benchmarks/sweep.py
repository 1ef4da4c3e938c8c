"""Whether each default verdict holds its alpha, and each interval covers, when no arm is better.

python benchmarks/sweep.py [CASES | FIRST:LAST] [TRIALS]
"""

from timing import row  # isort: skip

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from awkward import Case, Trials, draw_case
from trialalloc.analysis.dataset import Dataset
from trialalloc.analysis.estimates import adjusted_estimates, raw_estimates, weighted_estimates
from trialalloc.decision import verdict
from trialalloc.decision.comparisons import Sample
from trialalloc.protocol.looks import EQUIVALENCE, FUTILITY, INFERIORITY
from trialalloc.simulation.engine.driver import FULL
from trialalloc.simulation.rerandomisation import Stage, as_rerun, observed_extremes
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.verdicts import rerun_p_values

LEAST_COVERAGE = 0.93
DOUBTS = 3.5  # Monte Carlo errors. With 300 cases, fewer would often be passed by luck.
SEQUENTIAL = "group-sequential"
METHODS = {"adjusted": adjusted_estimates, "weighted": weighted_estimates, "raw": raw_estimates}


@dataclass
class Found:
    case: Case
    trials: int
    method: str | None
    error: float = 0.0
    # A rule's errors for its likeliest arm: here, and with everyone compared with everyone.
    rule_errors: tuple[float, float] | None = None
    covers: dict = field(default_factory=lambda: defaultdict(list))  # by kind of interval
    withheld: list = field(default_factory=list)  # for each interval beside a verdict

    @property
    def is_hopeless(self):
        return {"skew", "unequal variances"} <= self.case.nuisances

    def faults(self):
        level = self.case.protocol.analysis.alpha
        if self.method != verdict.RULE and self.error > level + DOUBTS * _error(level, self.trials):
            yield f"type I error {self.error:.4f} at {level}"
        if self.rule_errors:
            here, plain = self.rule_errors
            if here > plain + DOUBTS * _error((here + plain) / 2, self.trials / 2):
                yield f"a comparison's error is {here:.4f}, against {plain:.4f} without groups"
        for kind, covers in self.covers.items():
            if np.mean(covers) < LEAST_COVERAGE - DOUBTS * _error(LEAST_COVERAGE, len(covers)):
                yield f"{kind} cover {np.mean(covers):.3f} of {len(covers)}"


def _error(chance, trials):
    return (chance * (1 - chance) / trials) ** 0.5


def examine(number, count=2_000, estimated=500):
    case = draw_case(number)
    trials = Trials(case, count, number)
    found = Found(case, count, verdict.method_for(trials.designs, case.protocol.size))
    runs = trials.runs
    were_kept = runs.open_arms & ~np.isin(runs.ending, (INFERIORITY, FUTILITY, EQUIVALENCE))
    groups = trials.groups(is_amended=len(trials.designs) > 1)
    sample = Sample(trials.designs[-1].protocol, trials.values, groups, trials.levels)
    designs = [as_rerun(each) for each in trials.designs]
    stages = list(map(Stage, map(Runner, designs), trials.sources(trials.values), strict=False))
    if found.method == verdict.RULE and case.protocol.stopping.has_level:
        found.method = SEQUENTIAL
        found.error = runs.superior[trials.gains[:-1] == 0].any(axis=0).mean()
        estimated = 0  # The intervals that allow for its looks need each trial's own history.
    elif found.method == verdict.RULE:
        found.error = runs.superior.any(axis=0).mean()
        if case != case.without_groups():
            plain = Trials(case.without_groups(), count, number).runs
            found.rule_errors = tuple(each.superior.mean(axis=1).max() for each in (runs, plain))
    elif found.method == verdict.ADJUSTED:
        claims = verdict.by_adjusted_test(sample.protocol, sample.adjusted(trials.arms), were_kept)
        found.error = claims.finds_difference.mean()
    elif found.method == verdict.RERUN:
        found.error = np.mean(
            _p_values(trials, sample, stages, number) <= case.protocol.analysis.alpha
        )
    light = [
        Stage(runner, replace(s, tape=s.tape._replace(rows=s.tape.rows[:1])))
        for runner, s in stages
    ]
    for trial in range(min(estimated, count)):
        _note_intervals(found, trials, _dataset(trials, sample, light, were_kept, trial), trial)
    found.covers = dict(found.covers)
    return found


def _p_values(trials, sample, stages, seed):
    runs = trials.runs
    sizes = (trials.arms >= 0).sum(axis=0)
    has_stopped = (sizes < sample.protocol.size) & (runs.ending != FULL)
    extremes = sample.extremes(trials.arms, np.arange(trials.count))
    seen = observed_extremes(sample.protocol, extremes, has_stopped, runs.selected)
    cut = [Stage(runner, replace(s, sizes=sizes.clip(max=s.size))) for runner, s in stages]
    return rerun_p_values(cut, sample, trials.arms, seen, seed + 2**40, 0)


def _dataset(trials, sample, stages, were_kept, trial):
    protocol = sample.protocol
    rows = trials.arms[:, trial] >= 0
    has_stopped = rows.sum() < protocol.size and trials.runs.ending[trial] != FULL
    return Dataset(
        protocol=protocol,
        arms=trials.arms[rows, trial],
        values=protocol.outcome.flip(trials.values[rows, trial]),
        groups=sample.groups[rows, trial],
        levels=trials.levels[:, rows, trial].T,
        chances=trials.chances[rows, :, trial],
        shut_out=trials.shut_out[trial],
        stages=stages,
        stopped_at=int(rows.sum()) if has_stopped else None,
        given_up=frozenset(np.flatnonzero(~were_kept[:, trial]).tolist()),
    )


def _note_intervals(found, trials, dataset, trial):
    protocol = dataset.protocol
    means = protocol.outcome.flip(trials.means[trials.arms[:, trial] >= 0])
    every = {name: method(dataset) for name, method in METHODS.items()}
    every = {name: each for name, each in every.items() if not isinstance(each, str)}
    for name, estimates in every.items():
        for kind in ("differences", "ratios", "arms"):
            for arm, figure in getattr(estimates, kind).items():
                truth = {"differences": 0, "ratios": 1}.get(kind)
                if figure.interval and truth is None:
                    # Under drift, an arm's mean is over the times at which it could be given.
                    chances = dataset.chances[:, protocol.arms.index(arm)]
                    truth = np.average(means, weights=chances**0.5 if name == "weighted" else None)
                if figure.interval:
                    found.covers[f"{name} {kind}"].append(figure.low <= truth <= figure.high)
    leading = every["weighted" if dataset.adaptive and "weighted" in every else "adjusted"]
    compared = [each for each in leading.differences.values() if each.value is not None]
    found.withheld += [each.interval is None for each in compared]


def summarise(results):
    usual = [each for each in results if not each.is_hopeless]
    hopeless = [each for each in results if each.is_hopeless]
    row(
        "Verdict",
        "Cases",
        "Type I error over alpha: mean",
        "Highest",
        "Beyond Monte Carlo error",
    )
    row(*["---"] * 5)
    for label, own in (("", usual), (", with skew and unequal variances", hopeless)):
        for method in (verdict.ADJUSTED, verdict.RERUN, SEQUENTIAL):
            judged = [each for each in own if each.method == method]
            ratios = [each.error / each.case.protocol.analysis.alpha for each in judged] or [np.nan]
            failing = sum(any("type I" in fault for fault in each.faults()) for each in judged)
            figures = f"{np.mean(ratios):.2f}", f"{max(ratios):.2f}", str(failing)
            row(method + label, str(len(judged)), *figures)
    rules = np.array([each.rule_errors for each in usual if each.rule_errors]).reshape(-1, 2)
    errors = [each.error for each in usual if each.method == verdict.RULE]
    print(
        f"\nRules: {len(errors)} cases, with errors from {min(errors, default=0):.3f} to "
        f"{max(errors, default=0):.3f}."
    )
    print(f"In {len(rules)} with groups, and without: {rules.mean(axis=0).round(4)} for one arm.")
    print(f"No verdict: {sum(each.method is None for each in results)} cases.\n")
    row("Intervals", "Cases", "Mean coverage", "Least, where 500 or more are shown")
    row(*["---"] * 4)
    for label, own in (("", usual), (", with skew and unequal variances", hopeless)):
        for kind in sorted({kind for each in own for kind in each.covers}):
            covers = [each.covers[kind] for each in own if kind in each.covers]
            least = min((np.mean(each) for each in covers if len(each) >= 500), default=np.nan)
            row(
                kind + label,
                str(len(covers)),
                f"{np.mean(np.concatenate(covers)):.1%}",
                f"{least:.1%}",
            )
    print()
    row("Designs", "Effects whose interval is withheld")
    row("---", "---")
    shares = defaultdict(list)
    for each in results:
        is_fixed = each.case.protocol.policy.name in ("blocks", "equal", "minimisation")
        size = "100 or more" if each.case.protocol.size >= 100 else "under 100"
        shares[f"{'Ignoring outcomes' if is_fixed else 'Adaptive'}, {size}"] += each.withheld
    for label, withheld in sorted(shares.items()):
        row(label, f"{np.mean(withheld):.2%}")


if __name__ == "__main__":
    ends = [int(each) for each in (sys.argv[1] if sys.argv[1:] else "460").split(":")]
    count = int(sys.argv[2]) if sys.argv[2:] else 2_000
    results = []
    with ProcessPoolExecutor() as pool:
        found = pool.map(partial(examine, count=count, estimated=count // 4), range(*ends))
        for number, each in zip(range(*ends), found, strict=True):
            results.append(each)
            for fault in each.faults():
                print(f"{number}: {each.method}: {fault}\n    {each.case}", flush=True)
    summarise(results)
