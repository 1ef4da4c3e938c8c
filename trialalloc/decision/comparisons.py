"""Who is compared with whom, and by what statistic. Simulation and the analysis both use this.

Participants are in one *group* if they had the same arms on offer, in the same period between
amendments, and in the same stratum of `adapt_within`. Arms are compared only within a group.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from trialalloc.arrays import Bools, Floats, Integers
from trialalloc.compiled import leaf_kernel
from trialalloc.protocol import Protocol
from trialalloc.protocol.analysis import Analysis
from trialalloc.protocol.ranked import Followed, Ranked
from trialalloc.statistics.main_effects import MainEffects, Terms, less_main_effects
from trialalloc.statistics.spreads import Spreads
from trialalloc.statistics.strata import Cells, Contrast, Pairs

UNCOMPARED = -1  # the group of someone who could have had only one arm
FEWEST_COMPARED = 10  # outcomes, on each of two arms, for the adjusted test
LEAST_INFORMATION = 1.0  # for a ranked outcome's
MANY = 100  # outcomes on the smaller arm
UNEQUAL = 1.25  # the larger arm over the smaller
LOPSIDED = 1.45  # the same, beyond what chance does to small arms
RARE_EVENTS = 10  # the variance of an arm's events, given the margins
FEW_TIMED_EVENTS = 40  # the same for the log-rank test, whose skew lasts longer
MOST_CELLS = 500_000  # at once, over the runs


class Scored(NamedTuple):
    """A score test of the log of a ratio. Each array is [other arm, run]."""

    score: Floats
    variance: Floats
    information: Floats  # the variance, had no main effect been taken out
    is_enough: Bools
    correction: Any = 0.0  # Yates's, by which the score is moved towards 0

    @np.errstate(divide="ignore", invalid="ignore")
    def contrast(self) -> Contrast:
        """Return it with the one-step estimate."""
        variance = np.where(self.is_enough, self.variance / self.information**2, np.nan)
        score = (abs(self.score) - self.correction).clip(0) * np.sign(self.score)
        return Contrast(score / self.information, variance)

    def since(self, earlier: Scored) -> Scored:
        """Return what follow-up has added, which is independent of what came before."""
        score, variance, information = np.subtract(self[:3], np.nan_to_num(earlier[:3]))
        is_enough = self.is_enough & (np.minimum(variance, information) >= LEAST_INFORMATION)
        return Scored(score, variance, information, is_enough, self.correction)


@dataclass(frozen=True, eq=False)
class Sample:
    """All that is compared of some trials, but for their arms. Arrays are [participant, trial]."""

    protocol: Protocol
    values: Floats  # as policies see them; NaN if not known
    groups: Integers
    levels: Integers  # [factor, participant, trial], for every factor of the protocol
    # [covariate, participant, trial]; NaN if not known
    covariates: Floats = field(default_factory=lambda: np.zeros((0, 0, 0)))

    def among(self, rows: slice) -> Self:
        return replace(
            self,
            values=self.values[rows],
            groups=self.groups[rows],
            levels=self.levels[:, rows],
            covariates=self.covariates[:, rows],
        )

    @property
    def has_main_effects(self) -> bool:
        return len(self.protocol.adjusted_factors) > 1 or len(self.covariates) > 0

    @cached_property
    def strata(self) -> Integers:
        """The groups, and within them a single adjusted factor's levels, numbered with no gaps."""
        strata = self.groups
        if len(self.protocol.adjusted_factors) == 1:
            (levels,) = self.adjusted_levels
            strata = np.where(
                strata < 0, UNCOMPARED, strata * np.int64(levels.max(initial=0) + 1) + levels
            )
        if not strata.any():
            return strata
        is_used = np.bincount(strata.ravel() + 1)[1:] > 0
        if is_used.all():
            return strata
        return np.append(is_used.cumsum() - 1, UNCOMPARED)[strata]

    def cells(self, arms: Any) -> Cells:
        """Return each trial's, by stratum."""
        return self._cells(self.values, arms, np.arange(arms.shape[1]))

    def adjusted(self, arms: Any) -> Contrast:
        """Return each trial's adjusted comparisons with control, for a test."""
        protocol = self.protocol
        if self.has_main_effects or isinstance(protocol.outcome, Ranked):
            return self.compared(arms)[0]
        parts = [
            np.broadcast_arrays(*adjusted_contrast(protocol, cells))
            for cells in self._cells_in_parts(self.values, arms, np.arange(arms.shape[1]))
        ]
        return Contrast(*np.concatenate(parts, axis=-1))

    def compared(self, arms: Any) -> tuple[Contrast, Pairs]:
        """Return the same, and the pairs of cells behind them."""
        protocol = self.protocol
        if isinstance(protocol.outcome, Ranked):
            scored, pairs = self.scored(arms)
            return scored.contrast(), pairs
        pairs = Pairs(self.cells(arms), protocol.control_number)
        fitted = self.main_effects(arms) if self.has_main_effects else pairs
        return _guarded(protocol, fitted, pairs), pairs

    def scored(self, arms: Any) -> tuple[Scored, Pairs]:
        """Return the score test of a ranked outcome, and the pairs of cells that are compared."""
        outcome = self.protocol.outcome
        assert isinstance(outcome, Ranked)
        shape = len(self.protocol.arms), self.protocol.control_number
        owners = np.arange(arms.shape[1])
        own = outcome.score_test(self.values, self.strata, arms, *shape)
        scores = self.values
        if own is None or self.has_main_effects:
            scores = outcome.scores(np.where(arms >= 0, self.values, np.nan), self.strata)
        pairs = Pairs(self._cells(scores, arms, owners), shape[1])
        score, information = own or _as_score(pairs.under_null(), pairs)
        variance = information
        if self.has_main_effects:
            fitted = MainEffects(arms, scores, self._terms, *shape)
            score, variance = _as_score(fitted.under_null(), pairs)
        is_enough = (pairs.fewest >= FEWEST_COMPARED) & (information >= LEAST_INFORMATION)
        is_rare = information < (FEW_TIMED_EVENTS if self.protocol.followed else RARE_EVENTS)
        correction = 0.5 * (is_rare & _are_unequal(self.protocol, pairs))
        figures = np.nan_to_num(score), np.nan_to_num(variance), information
        return Scored(*figures, is_enough, correction), pairs

    def ordinary_p_values(self, arms: Any) -> Floats:
        """Return the least of a ranked outcome's, with no regard to groups or factors."""
        plan = self.protocol.analysis
        plain = self.protocol.model_copy(update={"factors": {}, "analysis": Analysis()})
        most = max(MOST_CELLS // len(arms) // 2, 1)
        parts = []
        for runs in (slice(first, first + most) for first in range(0, arms.shape[1], most)):
            values = self.values[:, runs]
            sample = Sample(plain, values, np.zeros(values.shape, np.int32), self.levels[:0])
            scored, _ = sample.scored(arms[:, runs])
            parts.append(
                scored._replace(is_enough=scored.variance > 0, correction=0).contrast().statistic
            )
        z = np.hstack(parts)
        tails = special.ndtr(-abs(z) if plan.sides == 2 else -z) * plan.sides * len(z)
        return np.asarray(np.fmin(tails, 1).min(axis=0))

    def main_effects(self, arms: Any) -> MainEffects:
        shape = len(self.protocol.arms), self.protocol.control_number
        return MainEffects(arms, self.values, self._terms, *shape)

    def extremes(self, arms: Any, owners: Integers) -> Floats:
        """Return the protocol's statistic, were the trial that `owners` names to have had each
        run's `arms`. Main effects are taken out once, with no regard to the arms."""
        parts = self._cells_in_parts(self._rerun_values, arms, owners)
        return np.hstack([extremes(self.protocol, cells) for cells in parts])

    def statistics(self, arms: Any) -> Floats:
        """Return each trial's, by [other arm, trial], on the statistic's own scale."""
        cells = self._cells(self._rerun_values, arms, np.arange(arms.shape[1]))
        return _ranked_by(self.protocol, cells).statistic

    def spreads(self, arms: Any) -> Spreads | None:
        """Return each trial's arms' own, if its outcome can differ in spread alone. A statistic
        that is not studentised has none, since rescaling would drown a true effect in it."""
        outcome = self.protocol.outcome
        is_studentised = self.protocol.analysis.statistic == "score"
        if outcome.is_coded or isinstance(outcome, Ranked) or not is_studentised:
            return None
        allocated = replace(self, values=np.where(arms >= 0, self.values, np.nan))
        return Spreads.of(allocated.less_main_effects(), arms, len(self.protocol.arms))

    def extremes_with(self, spreads: Spreads, arms: Any, owners: Integers) -> Floats:
        """Return the `extremes`, were each outcome to have had the spread of its arm in the run."""
        at_once = max(MOST_CELLS // len(arms), 1)
        parts = []
        for first in range(0, len(owners), at_once):
            runs = slice(first, first + at_once)
            own = owners[runs]
            shifts = spreads.shifts(slice(len(arms)), arms[:, runs], own)
            moved = Sample(
                self.protocol,
                self.values[: len(arms), own] + shifts,
                self.groups[: len(arms), own],
                self.levels[:, : len(arms), own],
                self.covariates[:, : len(arms), own] if len(self.covariates) else self.covariates,
            )
            parts.append(moved.extremes(arms[:, runs], np.arange(len(own))))
        return np.hstack(parts)

    def less_main_effects(self) -> Floats:
        return less_main_effects(self.values, self._terms)

    def leads(self, arms: Any) -> Floats:
        """Return each trial's differences from control, as its reruns are ranked by them."""
        cells = self._cells(self._rerun_values, arms, np.arange(arms.shape[1]))
        return Pairs(cells, self.protocol.control_number).difference

    @cached_property
    def _rerun_values(self) -> Floats:
        if isinstance(outcome := self.protocol.outcome, Ranked):
            scores = outcome.scores(self.values, self.strata)
            return less_main_effects(scores, self._terms) if self.has_main_effects else scores
        if self.has_main_effects and self.protocol.analysis.statistic != "successes":
            return self.less_main_effects()
        return self.values

    @property
    def _terms(self) -> Terms:
        return Terms(self.groups, self.adjusted_levels, self.covariates)

    @property
    def adjusted_levels(self) -> Integers:
        names = list(self.protocol.factors)
        return self.levels[[names.index(each) for each in self.protocol.adjusted_factors]]

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return int(self.strata.max(initial=0)) + 1, len(self.protocol.arms)

    def _cells_in_parts(self, values: Floats, arms: Any, owners: Integers) -> Iterator[Cells]:
        at_once = max(MOST_CELLS // (self._shape[0] * self._shape[1]), 1)
        for first in range(0, len(owners), at_once):
            part = slice(first, first + at_once)
            yield self._cells(values, arms[:, part], owners[part])

    def _cells(self, values: Floats, arms: Any, owners: Integers) -> Cells:
        sums = np.zeros((len(owners), *self._shape, 4))
        by_trial = np.ascontiguousarray(values), np.ascontiguousarray(self.strata, np.int32)
        _add_up(np.ascontiguousarray(arms, np.int8), *by_trial, owners, sums)
        counts, origins, distances, squares = np.moveaxis(sums, (3, 0), (0, 3)).copy()
        spreads = squares - distances**2 / np.maximum(counts, 1)
        return Cells(counts, origins * counts + distances, spreads.clip(0))


def cells_of(protocol: Protocol, observed: Floats, sums: Floats) -> Cells:
    """`observed` and `sums` are as `OutcomeType` describes, with the groups as a first axis."""
    by_sum = np.moveaxis(sums, 1, 0)
    outcome = protocol.outcome
    return Cells(outcome.bases(observed, by_sum), by_sum[0], outcome.spreads(observed, by_sum))


def follow_up_by_group(
    outcome: Followed, values: Floats, arms: Any, groups: Integers | None, count: int
) -> tuple[Floats, Floats]:
    """Return `observed` and `sums` from each participant's value, for `count` arms."""
    groups = np.zeros(values.shape, np.int32) if groups is None else groups
    found = np.zeros((int(groups.max(initial=0)) + 1, 3, count, values.shape[1]))
    _add_follow_up(outcome.sign, values.T, arms.T, groups.T, found)
    return found[:, 0], found[:, [1, 2, 2]]


@leaf_kernel
def _add_follow_up(sign: float, values: Floats, arms: Any, groups: Any, found: Floats) -> None:
    for run in range(len(values)):
        for person in range(values.shape[1]):
            value, arm, group = values[run, person], arms[run, person], groups[run, person]
            if arm >= 0 and group >= 0 and not np.isnan(value):
                found[group, 0, arm, run] += 1
                found[group, 1, arm, run] += sign * (sign * value >= 0)
                found[group, 2, arm, run] += abs(value)


def _as_score(contrast: Contrast, pairs: Pairs) -> tuple[Floats, Floats]:
    return contrast.difference * pairs.weight, contrast.variance * pairs.weight**2


def adjusted_contrast(protocol: Protocol, cells: Cells) -> Contrast:
    pairs = Pairs(cells, protocol.control_number)
    return _guarded(protocol, pairs, pairs)


def pooled_leads(protocol: Protocol, cells: Cells) -> Floats:
    """Return the statistics that say which arm an ordinary or exact test has found better."""
    return protocol.outcome.tested(Pairs(cells, protocol.control_number)).statistic


def _guarded(protocol: Protocol, fitted: Pairs | MainEffects, pairs: Pairs) -> Contrast:
    """The test rests on large samples. With too few outcomes there is no statistic; and with rare
    events on unequal arms, whose skews do not cancel, it has Yates's correction."""
    contrast = protocol.outcome.tested(fitted)
    margin = protocol.analysis.margin or 0.0
    difference = contrast.difference + margin
    if protocol.outcome.is_coded and margin:
        contrast = contrast._replace(variance=pairs.variance_at_margin(margin, fitted.by_arm()))
    elif protocol.outcome.is_coded:
        is_rare = contrast.variance * pairs.weight**2 < RARE_EVENTS
        is_skewed = is_rare & _are_unequal(protocol, pairs)
        shrunk = (abs(difference) - 0.5 / pairs.weight.clip(1)).clip(0) * np.sign(difference)
        difference = np.where(is_skewed, shrunk, difference)
    variance = np.where(pairs.fewest >= FEWEST_COMPARED, contrast.variance, np.nan)
    return Contrast(difference, variance, contrast.freedom)


def _are_unequal(protocol: Protocol, pairs: Pairs) -> Bools:
    """Small unequal arms are left to re-randomisation, but a sequential rule has no such resort."""
    is_sequential = protocol.stopping is not None and protocol.stopping.has_level
    unequal = np.where(pairs.fewest >= MANY, UNEQUAL, LOPSIDED if is_sequential else np.inf)
    return np.asarray(pairs.most > unequal * pairs.fewest.clip(1))


def extremes(protocol: Protocol, cells: Cells) -> Floats:
    """Return, by [side, run], the highest of the arms' statistics against control, and minus the
    lowest. Where there is none, as for an empty arm, it is minus infinity.

    A t is put on the normal scale, since one with few degrees of freedom is less surprising.
    """
    values = _ranked_by(protocol, cells).deviate
    return np.array([np.fmax.reduce(side, axis=0, initial=-np.inf) for side in (values, -values)])


def _ranked_by(protocol: Protocol, cells: Cells) -> Contrast:
    pairs = Pairs(cells, protocol.control_number)
    unscaled = np.ones_like(pairs.difference)
    if protocol.analysis.statistic == "successes":
        return Contrast(pairs.own.totals.sum(axis=0), unscaled)
    if protocol.analysis.statistic == "difference":
        return Contrast(pairs.difference, unscaled)
    is_ranked = isinstance(protocol.outcome, Ranked)
    return pairs.under_null() if is_ranked else protocol.outcome.tested(pairs)


@leaf_kernel
def _add_up(arms: Any, values: Floats, strata: Any, owners: Integers, sums: Floats) -> None:
    """Fill [run, stratum, arm] with a count, the first value, and the sums of the distances from
    it and of their squares. Measuring from a cell's own value keeps its spread precise."""
    for first in range(0, len(owners), 256):  # So many runs' sums stay in the processor's cache.
        for person in range(len(arms)):
            for run in range(first, min(first + 256, len(owners))):
                arm = arms[person, run]
                value = values[person, owners[run]]
                stratum = strata[person, owners[run]]
                if arm >= 0 and stratum >= 0 and not np.isnan(value):
                    if sums[run, stratum, arm, 0] == 0:
                        sums[run, stratum, arm, 1] = value
                    distance = value - sums[run, stratum, arm, 1]
                    sums[run, stratum, arm, 0] += 1
                    sums[run, stratum, arm, 2] += distance
                    sums[run, stratum, arm, 3] += distance**2
