"""Looks that are judged on posterior probabilities."""

from bisect import bisect_right
from typing import Annotated, Any, Literal, Self

from pydantic import Field, Strict, model_validator

from trialalloc import Protocol
from trialalloc.stopping import Evidence, Findings, Stopping, hookimpl
lazy from trialalloc_stopping.posterior_look import judge

MOST_PREDICTED = 10  # arms

High = Annotated[float, Field(ge=0.5, lt=1)]
Margin = Annotated[float, Field(gt=0)]


class Posterior(Stopping):
    against: Literal["best", "control"] = "best"
    superiority: High | None = None
    # In its place: one for each look, and then one for the end.
    superiority_by_look: Annotated[tuple[High, ...], Strict(False)] | None = None
    inferiority: Annotated[float, Field(gt=0, lt=0.5)] | None = None
    futility: High | None = None
    futility_margin: Margin | None = None
    equivalence: High | None = None
    equivalence_margin: Margin | None = None
    worst: High | None = None  # At the last look, an arm can also be shown to be the worst.
    predictive_futility: Annotated[float, Field(gt=0, lt=1)] | None = None

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.superiority_by_look or ((self.superiority,) if self.superiority else ())

    @property
    def finds_superiority(self) -> bool:
        """Against the best, the last arm that is left is superior too."""
        return bool(self.thresholds or (self.inferiority and self.against == "best"))

    @property
    def is_against_control(self) -> bool:
        return self.against == "control"

    @property
    def margins(self) -> list[float]:
        return [margin for margin in (self.futility_margin, self.equivalence_margin) if margin]

    def judge(self, protocol: Protocol, evidence: Evidence) -> Findings:
        return judge(self, protocol, evidence)

    def in_words(self, protocol: Protocol) -> str:
        above = ", then ".join(f"{each:g}" for each in self.thresholds)
        if self.is_against_control:
            control = protocol.arms[protocol.control_number]
            return f"rule that P(better than {control}) is above {above}"
        ways = [f"P(best) is above {above}"] if above else []
        if self.inferiority:
            ways.append(f"every other arm's P(best) has fallen below {self.inferiority:g}")
        if self.worst:
            ways.append(f"at the end P(worst) is above {self.worst:g}")
        return f"rule that {', or that '.join(ways)}"

    def other_steps_in_words(self, protocol: Protocol) -> list[str]:
        step = "An arm is dropped" if self.is_against_control else "The trial stops"
        hopeless = (
            "it does not lead control" if self.is_against_control else "no arm leads the rest"
        )
        alike = "it is" if self.is_against_control else "all the arms are"
        steps = []
        if self.inferiority:
            steps.append(
                f"An arm is dropped if its P({self._claim}) is below {self.inferiority:g}."
            )
        if self.futility:
            chance = f"P({hopeless} by {self.futility_margin:g})"
            steps.append(f"{step} for futility if {chance} is above {self.futility:g}.")
        if self.equivalence:
            chance = f"P({alike} within {self.equivalence_margin:g})"
            steps.append(f"{step} for equivalence if {chance} is above {self.equivalence:g}.")
        if self.predictive_futility:
            chance = "the chance of success at the last look"
            steps.append(f"{step} for futility if {chance} is below {self.predictive_futility:g}.")
        return steps

    def thresholds_in_words(self, protocol: Protocol, outcomes: int) -> dict[str, str]:
        reached = bisect_right(self.with_last(protocol.last_look), outcomes)
        superiority = self.thresholds[: max(reached, 1)][-1] if self.thresholds else None
        limits = [
            (self._claim, "superior above", superiority),
            (self._claim, "dropped below", self.inferiority),
            ("futile", "futile above", self.futility),
            ("equivalent", "equivalent above", self.equivalence),
            ("worst", "worst above", self.worst),
            ("success at the end", "futile below", self.predictive_futility),
        ]
        return {
            claim: "; ".join(f"{words} {x:g}" for own, words, x in limits if own == claim and x)
            for claim, _, _ in limits
        }

    @property
    def _claim(self) -> str:
        return "better than control" if self.is_against_control else "best"

    def check(self, protocol: Protocol) -> None:
        if self.is_against_control and protocol.control is None:
            raise ValueError('against = "control" needs the protocol to name its control.')
        if self.predictive_futility and len(protocol.arms) > MOST_PREDICTED:
            raise ValueError(f"predictive_futility can serve {MOST_PREDICTED} arms at most.")
        if self.predictive_futility and protocol.followed:
            raise ValueError("predictive_futility cannot serve a time to an event.")
        looks = len(self.with_last(protocol.last_look))
        if self.superiority_by_look and len(self.superiority_by_look) != looks:
            raise ValueError(f"superiority_by_look needs {looks} thresholds, with the last look's.")

    def is_advisory(self, protocol: Protocol) -> bool:
        """It is not if it can drop one arm of several, and go on."""
        is_simple = len(protocol.arms) == 2 or self.against == "best"
        return self.takes_effect == "on-decision" and is_simple

    def binds_its_drops(self, protocol: Protocol) -> bool:
        return not (self.is_advisory(protocol) and self.is_against_control)

    def binding_part(self) -> Self | None:
        others = ["futility", "futility_margin", "equivalence", "equivalence_margin"]
        others += ["predictive_futility"]
        others += ["inferiority"] if self.is_against_control else []
        return self.replace(**dict.fromkeys(others)) if self.finds_superiority else None

    def with_error(self, error: float) -> Self:
        """Thresholds by look keep the ratios of their distances from 1."""
        changes: dict[str, Any] = {}
        if self.superiority_by_look:
            scale = error / (1 - min(self.superiority_by_look))
            tails = (max(scale * (1 - each), 1e-10) for each in self.superiority_by_look)
            changes["superiority_by_look"] = [round(1 - float(f"{t:.3g}"), 12) for t in tails]
        elif self.superiority:
            changes["superiority"] = round(1 - error, 10)
        if self.worst:
            changes["worst"] = round(1 - error, 10)
        if self.against == "best" and self.inferiority:  # The last arm left wins too.
            changes["inferiority"] = min(self.inferiority, error) if changes else min(error, 0.499)
        return self.replace(**changes)

    @model_validator(mode="before")
    @classmethod
    def _takes_a_list(cls, keys: Any) -> Any:
        if isinstance(keys.get("superiority"), list | tuple):
            return {**keys, "superiority": None, "superiority_by_look": keys["superiority"]}
        return keys

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.thresholds or self.inferiority or self.futility or self.equivalence):
            raise ValueError("Give superiority, inferiority, futility or equivalence.")
        if self.superiority and self.superiority_by_look:
            raise ValueError("Give superiority or superiority_by_look, not both.")
        if (self.worst or self.predictive_futility) and not self.thresholds:
            raise ValueError("worst and predictive_futility each need superiority.")
        if self.worst and (self.is_against_control or self.inferiority):
            raise ValueError('worst cannot go with inferiority, or with against = "control".')
        for rule in ("futility", "equivalence"):
            if (getattr(self, rule) is None) != (getattr(self, f"{rule}_margin") is None):
                raise ValueError(f"{rule} and {rule}_margin go together.")
        return self


@hookimpl
def register_stopping_rules(register: Any) -> None:
    register(Posterior)
