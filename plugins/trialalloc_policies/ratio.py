"""The allocation ratio, a setting that the non-adaptive policies share."""

import math
from typing import Annotated, Any

from pydantic import Field

from trialalloc import InvalidInputError
from trialalloc.policy import Settings
from trialalloc.protocol import Protocol


class RatioSettings(Settings):
    ratio: list[Annotated[int, Field(ge=1, le=1000)]] | None = Field(
        None,
        description="The allocation ratio, in the order of the arms. By default it is even.",
        examples=[[1, 2]],
    )

    def defaults_for(self, protocol: Protocol) -> dict[str, Any]:
        return {"ratio": [1] * len(protocol.arms)}

    def lowest_terms(self, protocol: Protocol) -> list[int]:
        ratio = [1] * len(protocol.arms) if self.ratio is None else self.ratio
        if len(ratio) != len(protocol.arms):
            raise InvalidInputError(
                f"ratio needs a number for each of the {len(protocol.arms)} arms, not {ratio}."
            )
        for guardrail in protocol.guardrails.in_force() * (len(set(ratio)) > 1):
            raise InvalidInputError(f"{guardrail} would distort an uneven ratio. Set it to 0.")
        return [part // math.gcd(*ratio) for part in ratio]
