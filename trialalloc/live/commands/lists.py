"""Loading a ready-made randomisation list, or more of one."""

from collections import Counter, defaultdict
from itertools import groupby
from typing import Any

from trialalloc.errors import ConflictError, InvalidInputError
from trialalloc.ledger.events import Event, canonical
from trialalloc.ledger.secret import Secret
from trialalloc.live.commands.importing import require_listed
from trialalloc.live.commands.noting import note
from trialalloc.live.context import Context
from trialalloc.live.decisions.listed import seal, sealed_entries
from trialalloc.live.events.lists import ListLoaded
from trialalloc.protocol import Protocol
from trialalloc.records.lists import read_randomisation_list
from trialalloc.text import quoted

SURPRISE = 4  # standard deviations of an arm's count, had the list been tossed by coin
FEWEST_TELLING = 10  # entries; fewer could well agree by chance
LEAST_CHANCE = 1e-5  # by coin, of so long a run of one arm


def load_list(
    context: Context,
    source: Any,
    sheet: str | None,
    encoding: str | None,
    listed: int | None,
    reason: str,
    actor: str | None,
) -> Event:
    with context.reading() as store:
        version = store.version
    design = context.deciders(version).design
    protocol = version.protocol
    if not design.policy.follows_list:
        raise InvalidInputError('Only a trial whose policy is "list" can load one.')
    by = list(map(protocol.factor_name, protocol.policy.settings["stratify_by"]))
    strata = defaultdict(list)
    for arm, levels in read_randomisation_list(source, protocol, by, sheet, encoding):
        strata[canonical(list(levels.values()))].append(protocol.arms.index(arm))
    _require_random(protocol, list(strata.values()), design.opening_shares.tolist())
    with context.writing(actor) as store:
        if store.state.lists and store.state.listed_by != by:
            raise ConflictError("The entries that are loaded have other strata.")
        loads = list(map(store.event, store.state.lists))
        require_listed(listed, sum(event.data["count"] for event in loads), "entries")
        secret = context.secret(store)
        earlier = {stratum: sealed_entries(loads, stratum) for stratum in strata}
        if any(_repeats(secret, loads, stratum, arms) for stratum, arms in strata.items()):
            raise ConflictError("That list has entries that are loaded. Load only new ones.")
        sealed = {s: seal(secret, s, len(earlier[s]) // 2, arms) for s, arms in strata.items()}
        return note(store, ListLoaded(sum(map(len, strata.values())), by, sealed), reason)


def _repeats(secret: Secret, loads: list[Event], stratum: str, arms: list[int]) -> bool:
    """Whether they begin as an earlier load did. Whoever saw those would know what was coming."""
    first = 0
    for earlier in (event.data["sealed"].get(stratum, "") for event in loads):
        shared = min(len(earlier) // 2, len(arms))
        if shared >= FEWEST_TELLING and earlier.startswith(
            seal(secret, stratum, first, arms[:shared])
        ):
            return True
        first += len(earlier) // 2
    return False


def _require_random(protocol: Protocol, strata: list[list[int]], shares: list[float]) -> None:
    counts = Counter(arm for arms in strata for arm in arms)
    size = counts.total()
    for arm, share in enumerate(shares):
        if abs(counts[arm] - size * share) > SURPRISE * (size * share * (1 - share)) ** 0.5:
            raise InvalidInputError(
                f"The list has {quoted(protocol.arms[arm])} in {counts[arm]:,} of {size:,}, "
                "which is not the policy's ratio."
            )
    for arms in strata:
        for arm, run in groupby(arms):
            if shares[arm] ** len(list(run)) * size < LEAST_CHANCE:
                raise InvalidInputError("The list seems to have been sorted by arm.")
