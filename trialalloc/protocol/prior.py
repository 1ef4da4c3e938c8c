"""The [prior] section: what is believed about each arm's success rate before the trial."""

from typing import Any, Self

from pydantic import Field, model_validator

from trialalloc.index.priors import Beta, Discrete, Mixture, Prior
from trialalloc.protocol.section import Section, validated
from trialalloc.text import quoted

_BETA_KEYS = {"alpha", "beta", "low", "high"}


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
    """A Beta prior, a `mixture` of them, or `rates` with their `weights`."""

    mixture: tuple[Component, ...] | None = Field(default=None, strict=False)
    rates: tuple[float, ...] | None = Field(default=None, strict=False)
    weights: tuple[float, ...] | None = Field(default=None, strict=False)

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
