"""Whether allocation must wait for a committee."""

from collections.abc import Callable

from trialalloc.decision.revisions import LIKE_WITH_LIKE
from trialalloc.live.state.totals import State
lazy from trialalloc.decision import verdict
lazy from trialalloc.decision.design import Design


def is_held(state: State, design: Callable[[], Design]) -> bool:
    """It must, if to go on with an arm that a look would drop could cost the trial its verdict.

    The `design` is slow to load, so it is called only if such advice is waiting.
    """
    advice = state.advice
    protocol = state.protocol
    if not advice or not advice["drop"] or advice["arm"] or state.rules_revision < LIKE_WITH_LIKE:
        return False
    if protocol.stopping is None or not protocol.stopping.binds_its_drops(protocol):
        return False
    method = verdict.method_for([design()], protocol.size, protocol.analysis.test)
    return method in (verdict.RULE, verdict.RERUN)
