"""A protocol joined to its policy: checked, prepared, and ready for any driver to run."""

import functools
import inspect
import json
import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trialalloc.arrays import Bools, Floats, Integers, read_only
from trialalloc.compiled import is_compilation_error
from trialalloc.decision.guardrails import fix_control
from trialalloc.decision.looks import Gathered, Standing
from trialalloc.decision.registry import installed_policy
from trialalloc.decision.revisions import LIKE_WITH_LIKE, latest_rules
from trialalloc.decision.step import SUMS, Step
from trialalloc.errors import InvalidInputError, PolicyError, TrialallocError
from trialalloc.policy import Policy, Prepared, Settings
from trialalloc.policy.contract import settings_as_constants
from trialalloc.policy.indices import IndexTable
from trialalloc.protocol import Protocol, refuse_unknown_keys, validated
from trialalloc.protocol.ranked import COIN
from trialalloc.text import quoted

FEWEST_ON_AN_ARM = 20  # for a test that rests on large samples
FEWEST_IN_A_STAGE = 15


class Rules(NamedTuple):
    burn_in: int
    update_every: int
    floor: float
    ceiling: float
    control: int
    control_share: float
    fixes_control: bool

    @property
    def has_limits(self) -> bool:
        """Whether the final probabilities can differ from the policy's."""
        return bool(self.burn_in or self.floor or self.control_share or self.narrows)

    @property
    def narrows(self) -> bool:
        """Whether no arm can be certain, even with no floor."""
        return self.fixes_control or self.ceiling < 1

    def within_batch(self, number: int | Integers) -> Any:
        """Whether this participant is decided on the counts that the one before was."""
        place = number - 1 - self.burn_in
        return (place > 0) & (place % self.update_every != 0)


class Design:
    def __init__(
        self, protocol: Protocol, policy: Policy | None = None, rules_revision: int | None = None
    ) -> None:
        """By default, the policy and the core's rules are each at their latest revision."""
        self.policy = policy = policy or installed_policy(protocol.policy.name)
        self.rules_revision = rules_revision or latest_rules()
        _require_suited(policy, protocol)
        with self.blaming_policy():
            # With its defaults written out, a protocol means the same under a later plugin.
            given = _settings(policy, protocol.policy.settings)
            stored = given.defaults_for(protocol) | given.model_dump(mode="json", exclude_none=True)
            self.protocol = protocol.replace(policy={"name": policy.name, **stored})
            self.settings = _settings(policy, stored)
            self.prepared = _prepared(policy, self.settings, self.protocol)
            self.constants = _as_constants(self.prepared.constants)
        guardrails = protocol.guardrails
        self.rules = Rules(
            burn_in=guardrails.burn_in,
            update_every=max(guardrails.update_every, int(self.prepared.update_every)),
            floor=float(guardrails.min_probability or 0),
            ceiling=float(guardrails.max_probability),
            control=protocol.control_number,
            control_share=float(guardrails.control_share),
            fixes_control=guardrails.fixed_control_share is not None,
        )
        stated = self.prepared.deterministic
        self.deterministic = policy.deterministic if stated is None else stated
        self.count_rows = SUMS + len(set(protocol.outcome.sum_rows.values()))
        self.strata = math.prod(protocol.stratum_shape(guardrails.adapt_within))
        self.has_memory = self.prepared.memory > 0 and policy.observe is not None
        self.adapts = not self.prepared.ignores_outcomes
        self.compares_in_groups = self.rules_revision >= LIKE_WITH_LIKE
        self.balances = policy.balances and self.compares_in_groups
        self.needs_history = protocol.looks_need_history
        # Kelly's (1981) device makes a success or a failure of a reward from 0 to 1.
        takes_coins = self.adapts and not self.prepared.reads_posteriors
        self.tosses_coins = takes_coins and protocol.outcome.seen_as == "ordinal"
        if self.tosses_coins:
            self.prepared = replace(self.prepared, uniforms=[*self.prepared.uniforms, COIN])
        if self.rules.fixes_control and self.rules.burn_in and not self.adapts:
            raise InvalidInputError("A burn_in would distort the fixed control share. Set it to 0.")
        if protocol.stopping:
            self.try_a_look(runs=0)
        if protocol.analysis.margin or (protocol.stopping and protocol.stopping.has_level):
            self._require_large_samples()

    @property
    def smallest_arm(self) -> float:
        return self.smallest_arm_among(self.protocol.size)

    def smallest_arm_among(self, size: int) -> float:
        """Return how many it can expect at the least, if no arm is dropped or favoured."""
        sizes = (size - np.array(self.protocol.opening_points)) * self.opening_shares
        sizes *= (
            self.protocol.last_look / self.protocol.size
        )  # Of a followed outcome, events count.
        return float(sizes[self.protocol.open_arms].min())

    def _require_large_samples(self) -> None:
        """Boundaries and margins rest on the adjusted test, and no other can take its place."""
        protocol = self.protocol
        rules = protocol.stopping
        what = "A non-inferiority margin" if protocol.analysis.margin else "This stopping rule"
        if self.adapts:
            raise InvalidInputError(
                f"{what} needs allocation that ignores outcomes, or its alpha is not assured. Use "
                "blocks or minimisation; or a posterior rule, and calibrate it."
            )
        if rules and not rules.has_level:
            raise InvalidInputError(f"{what} takes a group-sequential rule, or none.")
        if protocol.analysis.test not in (None, "adjusted", "ordinary"):
            raise InvalidInputError(f"{what} cannot have the {protocol.analysis.test} test.")
        counted = "events" if protocol.followed else "participants"
        if self.smallest_arm < FEWEST_ON_AN_ARM - 1e-9:
            raise InvalidInputError(f"{what} needs {FEWEST_ON_AN_ARM} {counted} on each arm.")
        if rules and len(protocol.arms) > 2:
            # The last stage may be a remnant, whose weight is then small too.
            stages = np.diff([0, *rules.with_last(protocol.last_look)])[:-1]
            share = self.opening_shares[protocol.open_arms].min()
            if len(stages) and stages.min() * share < FEWEST_IN_A_STAGE - 1e-9:
                raise InvalidInputError(
                    f"Among several arms each stage is tested alone, and so needs "
                    f"{FEWEST_IN_A_STAGE} {counted} on each arm. Take fewer looks."
                )

    @property
    def is_predictable(self) -> bool:
        return self.deterministic and not (self.rules.floor or self.rules.narrows)

    @functools.cached_property
    def opening_shares(self) -> Floats:
        """Each arm's chance when nothing is known. Under a fixed ratio, that is the ratio."""
        step = Step(self, 1)
        step.number[:] = self.rules.burn_in + 1
        step.decide()
        return step.final[:, 0].copy()

    @property
    def is_unequal(self) -> bool:
        return bool(np.ptp(self.opening_shares[self.protocol.open_arms]) > 1e-9)

    def shares_among(self, available: Bools) -> Floats:
        """Return the opening shares of the [arm, run] that are available. Someone whom a balancing
        policy sets aside is drawn by these."""
        shares = self.opening_shares[:, None] * available
        shares = np.where(shares.any(axis=0), shares, available)
        shares = shares / shares.sum(axis=0).clip(math.ulp(0))
        if self.rules.fixes_control:
            fix_control(self.protocol.guardrails, self.rules.control, True, available, shares)
        return np.asarray(shares)

    def margins_shape(self, is_live: bool = False) -> tuple[int, int, int]:
        """A counts-only policy never reads them, so a simulation does not keep them for it."""
        factors = self.protocol.factors if is_live or not self.policy.counts_only else {}
        return len(factors), max(map(len, factors.values()), default=0), len(self.protocol.arms)

    def try_a_look(self, runs: int) -> None:
        """Refuse priors that the stopping rules cannot use. With a run, compile the rules too."""
        if not self.needs_history:
            counts = np.zeros((1, self.count_rows, len(self.protocol.arms), runs))
            nobody = np.zeros(runs, np.int64)
            standing = Standing(counts[0, 0] == 0, nobody, counts[0, 0], nobody > 0)
            Gathered(self.protocol, counts[:, 0], counts[:, SUMS:], standing).judged()

    def check_fit_for_live_use(self) -> None:
        if self.protocol.blinded and self.deterministic and not self.rules.floor:
            can = "min_probability" in self.policy.guardrails
            raise InvalidInputError(
                f"Under {quoted(self.policy.name)}, one unblinded participant and the outcomes "
                "could give away everyone's arm. A blinded trial needs "
                + ("min_probability above 0, under [guardrails]." if can else "another policy.")
            )
        if self.deterministic and self.protocol.guardrails.min_probability is None:
            example = 0.1 if "min_probability" in self.policy.guardrails else 0
            raise InvalidInputError(
                f"Under {quoted(self.policy.name)} the next arm can be foreseen, which regulators "
                "advise against (ICH E9, 2.3.2). A live trial must state min_probability under "
                f"[guardrails], for example min_probability = {example}. "
                "0 is allowed, and goes on the record."
            )

    def scratch(self, runs: int, warm: bool = False) -> Floats:
        """Return a policy's cache, by [run, number]. A `warm` one is for a great many decisions."""
        rows = runs if self.prepared.scratch_follows_trial else 1
        return (
            np.tile(self._warm_scratch, (rows, 1))
            if warm
            else np.zeros((rows, self.prepared.scratch))
        )

    @functools.cached_property
    def _warm_scratch(self) -> Floats:
        scratch = np.zeros(self.prepared.scratch)
        if self.prepared.warm_up:
            with self.blaming_policy():
                self.prepared.warm_up(scratch)
        return scratch

    @contextmanager
    def blaming_policy(self) -> Iterator[None]:
        name = quoted(self.policy.name)
        try:
            yield
        except TrialallocError:
            raise
        except (Exception, SystemExit) as error:
            if is_compilation_error(error):
                raise PolicyError(
                    f"numba cannot compile the policy {name}. Without @kernel it would run as "
                    f"plain Python.\n{error}"
                ) from error
            raise PolicyError(
                f"The policy {name} raised {type(error).__name__}: {error}{self._place_of(error)}"
            ) from error

    def _place_of(self, error: BaseException) -> str:
        module = inspect.getmodule(self.policy.decide or self.policy.decide_many)
        source = getattr(module, "__file__", None)
        if frames := [f for f in traceback.extract_tb(error.__traceback__) if f.filename == source]:
            return f" (in {frames[-1].name}, {source}, line {frames[-1].lineno})"
        if isinstance(error, IndexError):  # Compiled code cannot say where.
            return ". Check the sizes of its memory and scratch, or take @kernel off to see where."
        return ""


def _require_suited(policy: Policy, protocol: Protocol) -> None:
    outcome = protocol.outcome
    name = quoted(policy.name)
    if not {outcome.type, outcome.seen_as} & set(policy.outcomes):
        raise InvalidInputError(f"The policy {name} cannot use a {outcome.type} outcome.")
    if protocol.opens and not policy.lets_arms_open:
        raise InvalidInputError(
            f"The policy {name} cannot have arms that open late. Use blocks, equal or thompson; "
            "or add each arm by an amendment."
        )
    accepted = policy.accepted_guardrails
    if refused := [each for each in protocol.guardrails.in_force() if each not in accepted]:
        raise InvalidInputError(
            f"{' and '.join(refused)} would corrupt the policy {name}, which "
            f"takes {' and '.join(accepted) or 'no guardrail but min_probability = 0'}."
        )


def _settings(policy: Policy, given: dict[str, Any]) -> Settings:
    refuse_unknown_keys(given, policy.settings.model_fields, "In policy: ")
    as_stored = json.dumps(given, default=str)
    return validated(lambda: policy.settings.model_validate_json(as_stored), "policy")


def _prepared(policy: Policy, settings: Settings, protocol: Protocol) -> Prepared:
    if policy.prepare is None:
        return settings_as_constants(settings, by_name=policy.decide_many is not None)
    prepared = policy.prepare(settings, protocol)
    if policy.counts_only and (prepared.memory or prepared.uniforms):
        raise ValueError("a counts-only policy can have no memory and no uniforms")
    if prepared.update_every > 1 and not policy.counts_only:
        raise ValueError("only a counts-only policy can ask for batches")
    return prepared


def _as_constants(given: Any) -> Any:
    """Anything but a named tuple or a record is a list of numbers."""
    if hasattr(given, "_fields") or isinstance(given, np.record):
        return _frozen(given)
    return read_only(np.array(given, dtype=np.float64).ravel())


def _frozen(value: Any) -> Any:
    """A policy that wrote to its constants would answer by what the process had done before."""
    if isinstance(value, np.ndarray):
        return read_only(value)
    if hasattr(value, "_fields") and not isinstance(value, IndexTable):
        return type(value)(*map(_frozen, value))
    return value
