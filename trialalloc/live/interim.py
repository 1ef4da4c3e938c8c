"""What a live trial's next look would find."""

import math
from typing import Any

from trialalloc.decision.looks import ENDINGS, GO_ON, looks_of, take_look
from trialalloc.live.state import State
from trialalloc.live.tallies import as_arm_row
from trialalloc.protocol import Protocol

_JUDGED_ON = {"superiority": "best", "futility": "futile", "equivalence": "equivalent"}


def findings(protocol: Protocol, state: State) -> dict[str, Any]:
    """The data of a look's event."""
    assert protocol.stopping is not None
    looks = looks_of(protocol)
    known, offered = state.known_overall(), state.offered(protocol)
    for k, arm in enumerate(protocol.arms):
        looks.arms[k] = (*as_arm_row(known[arm], protocol.outcome.sign), arm in offered)
    ending, winner = take_look(looks)
    names = _JUDGED_ON | ({"superiority": "better than control"} if looks.control >= 0 else {})
    kept = dict(zip(protocol.arms, looks.arms["available"], strict=True))
    return {
        "outcomes": state.heard,
        "chances": {
            names[rule]: {
                arm: p for arm, p in zip(protocol.arms, row, strict=True) if not math.isnan(p)
            }
            for rule, row in zip(ENDINGS, looks.chances.tolist(), strict=True)
            if not all(map(math.isnan, row))
        },
        "drop": [arm for arm in offered if not kept[arm]],
        "ending": None if ending == GO_ON else ENDINGS[ending],
        "arm": None if winner < 0 else protocol.arms[winner],
        "applied": protocol.stopping.takes_effect == "at-once",
    }
