"""The [prior] section: what is believed about each arm before the trial."""

from typing import Any, Self

from pydantic import Field, model_validator

from trialalloc.index.priors import Beta, Discrete, Mixture, Prior
from trialalloc.protocol.section import Section, validated
from trialalloc.text import quoted

_BETA_KEYS = {"alpha", "beta", "low", "high"}
_NORMAL_KEYS = {"mean", "observations"}


class BetaKeys(Section):
    alpha: float | None = None
    beta: float | None = None
    low: float | None = None
    high: float | None = None

    def beta_keys(self) -> dict[str, float]:
        return self.model_dump(include=_BETA_KEYS, exclude_none=True)


class Component(BetaKeys):
    weight: float


class ArmPrior(BetaKeys):
    """A Beta prior, a `mixture` of them, or `rates` with their `weights`.

    For a normal outcome: a `mean`, and how many `observations` that is worth.
    """

    mixture: tuple[Component, ...] | None = Field(default=None, strict=False)
    rates: tuple[float, ...] | None = Field(default=None, strict=False)
    weights: tuple[float, ...] | None = Field(default=None, strict=False)

    mean: float | None = Field(default=None, ge=-1e15, le=1e15)
    observations: float | None = Field(default=None, ge=0.01, le=1e6)

    def check_suits(self, outcome_type: str) -> None:
        stated = self.model_dump(exclude_none=True).keys() - {"arms"}
        for key in sorted(
            stated - _NORMAL_KEYS if outcome_type == "normal" else stated & _NORMAL_KEYS
        ):
            raise ValueError(f"The prior's {key} does not apply to a {outcome_type} outcome.")
        if len(stated & _NORMAL_KEYS) == 1:
            raise ValueError("A normal prior needs both its mean and its observations.")

    def distribution(self) -> Prior:
        discrete = self.rates is not None or self.weights is not None
        if bool(self.beta_keys()) + (self.mixture is not None) + discrete > 1:
            raise ValueError(
                "Give alpha and beta, or a mixture, or rates and weights; not several."
            )
        if self.mixture is not None:
            parts = [Beta(**part.beta_keys()) for part in self.mixture]
            return Mixture(parts, [part.weight for part in self.mixture])
        if discrete:
            return Discrete(self.rates or (), self.weights or ())
        return Beta(**self.beta_keys())

    @model_validator(mode="after")
    def _is_a_distribution(self) -> Self:
        self.distribution()
        return self


def prior_of(keys: dict[str, Any]) -> Prior:
    return validated(lambda: ArmPrior(**keys), "prior").distribution()


class Priors(ArmPrior):
    arms: dict[str, ArmPrior] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _overrides_are_whole(self) -> Self:
        for name, override in self.arms.items():
            if not isinstance(override.distribution(), Beta):
                continue
            for key, value in self.beta_keys().items():
                if key not in override.beta_keys() and value != getattr(Beta, key):
                    raise ValueError(
                        f"The prior for {quoted(name)} replaces the common one whole, so it must "
                        f"state its own {key}."
                    )
        return self
