"""A protocol joined to its policy: checked, prepared, and ready for any driver to run."""

import functools
import inspect
import json
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from trialalloc.arrays import Floats
from trialalloc.compiled import dispatcher_of, leaf_kernel
from trialalloc.decision import passing
from trialalloc.decision.looks import looks_of
from trialalloc.decision.registry import installed_policy
from trialalloc.decision.revisions import latest_rules
from trialalloc.decision.step import NOT_A_DISTRIBUTION, NOT_A_VERDICT, Rules
from trialalloc.errors import InvalidInputError, PolicyError, TrialallocError
from trialalloc.policy import Advice, Fact, Policy, Settings, View
from trialalloc.policy.view import ARM
from trialalloc.protocol import Protocol, refuse_unknown_keys, validated
from trialalloc.text import quoted


@leaf_kernel
def _observe_nothing(fact: Fact, constants: Floats, memory: Floats) -> None:
    return None


def _settings(policy: Policy, given: dict[str, Any]) -> Settings:
    refuse_unknown_keys(given, policy.settings.model_fields, "In policy: ")
    as_stored = json.dumps(given, default=str)
    return validated(lambda: policy.settings.model_validate_json(as_stored), "policy")


class Design:
    def __init__(
        self, protocol: Protocol, policy: Policy | None = None, rules_revision: int | None = None
    ) -> None:
        """By default, the policy and the core's rules are each at their latest revision."""
        self.rules_revision = rules_revision or latest_rules()
        self.policy = policy = policy or installed_policy(protocol.policy.name)
        if protocol.outcome.type not in policy.outcomes:
            raise InvalidInputError(
                f"The policy {quoted(policy.name)} cannot use a {protocol.outcome.type} outcome."
            )
        accepted = policy.accepted_guardrails
        if refused := [name for name in protocol.guardrails.in_force() if name not in accepted]:
            raise InvalidInputError(
                f"{' and '.join(refused)} would corrupt the policy {quoted(policy.name)}, which "
                f"takes {' and '.join(accepted) or 'no guardrail but min_probability = 0'}."
            )
        with self.blaming_policy():
            # With its defaults written out, a protocol means the same under a later plugin.
            given = _settings(policy, protocol.policy.settings)
            stored = given.defaults_for(protocol) | given.model_dump(mode="json", exclude_none=True)
            self.protocol = protocol.replace(policy={"name": policy.name, **stored})
            self.settings = _settings(policy, stored)
            self.prepared = policy.prepare(self.settings, self.protocol)
            self.constants = np.array(self.prepared.constants, dtype=np.float64).ravel()
            if policy.counts_only and (self.prepared.memory or self.prepared.uniforms):
                raise ValueError("a counts-only policy can have no memory and no uniforms")
            if self.prepared.update_every > 1 and not policy.counts_only:
                raise ValueError("only a counts-only policy can ask for batches")
        guardrails = protocol.guardrails
        self.rules = Rules(
            burn_in=guardrails.burn_in,
            update_every=max(guardrails.update_every, int(self.prepared.update_every)),
            floor=float(guardrails.min_probability or 0),
            ceiling=float(guardrails.max_probability),
            control=protocol.control_number,
            control_share=float(guardrails.control_share),
            width=passing.width_of(len(protocol.arms)),
        )
        self.decide_type = passing.decide_type(self.rules.width)
        looks_of(self.protocol)  # refuses priors that the stopping rules cannot use
        stated = self.prepared.deterministic
        self.deterministic = policy.deterministic if stated is None else stated
        self.decide = dispatcher_of(policy.decide)
        self.observe = dispatcher_of(policy.observe or _observe_nothing)
        self.is_compiled = is_jitted(self.decide) and is_jitted(self.observe)
        if not self.is_compiled:  # where numba's types cannot keep it from being written
            self.constants.flags.writeable = False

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

    def workspace(self, warm: bool = False) -> tuple[View, Advice, Floats]:
        """Fresh arrays for the step: an empty trial's view, advice, and final probabilities.
        A `warm` one is for a great many decisions."""
        count, factors = len(self.protocol.arms), self.protocol.factors
        arms = np.zeros(count, ARM).view(np.recarray)
        arms["available"] = self.protocol.open_arms
        most_levels = max(map(len, factors.values()), default=0)
        view = View(
            number=1,
            arms=arms,
            levels=np.zeros(len(factors), np.int64),
            margins=np.zeros((len(factors), most_levels, count), np.int64),
            uniforms=np.zeros(len(self.prepared.uniforms)),
            constants=self.constants,
            memory=np.zeros(self.prepared.memory),
            scratch=self._warm_scratch.copy() if warm else np.zeros(self.prepared.scratch),
            explain=False,
        )
        return view, Advice(np.zeros(count), np.full(count, np.nan)), np.zeros(count)

    @functools.cached_property
    def _warm_scratch(self) -> Floats:
        scratch = np.zeros(self.prepared.scratch)
        if self.prepared.warm_up:
            with self.blaming_policy():
                self.prepared.warm_up(scratch)
        return scratch

    def driver(self, function: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        """`function` compiled for these types, or its source if the policy is plain Python."""
        if not self.is_compiled:
            return function.py_func  # type: ignore[no-any-return]
        kernels: Any = (self.decide, self.decide_type), (self.observe, passing.OBSERVE)
        with self.blaming_policy():
            for compiled, kind in kernels:
                compiled.compile(kind.signature)
        return function.compile(arguments)  # type: ignore[no-any-return]

    @contextmanager
    def blaming_policy(self) -> Iterator[None]:
        name = quoted(self.policy.name)
        try:
            yield
        except TrialallocError:
            raise
        except NumbaError as error:
            raise PolicyError(
                f"numba cannot compile the policy {name}. Without @kernel it would run as plain "
                f"Python.\n{error}"
            ) from error
        except (Exception, SystemExit) as error:
            source = getattr(inspect.getmodule(self.policy.decide), "__file__", None)
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == source]
            place = f" (in {frames[-1].name}, {source}, line {frames[-1].lineno})" if frames else ""
            if isinstance(error, IndexError) and not frames:  # compiled code cannot say where
                place = (
                    ". Check the sizes of its memory and scratch, or take @kernel off to see where."
                )
            raise PolicyError(
                f"The policy {name} raised {type(error).__name__}: {error}{place}"
            ) from error

    def check_verdict(self, verdict: int, advice: Advice) -> None:
        name = quoted(self.policy.name)
        if verdict == NOT_A_VERDICT:
            raise PolicyError(f"The policy {name} did not return ALLOCATE, WAIT or STOP.")
        if verdict == NOT_A_DISTRIBUTION:
            raise PolicyError(
                f"The policy {name} gave {advice.probabilities.tolist()}, "
                "which is not a probability distribution over the available arms."
            )
