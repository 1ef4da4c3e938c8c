"""Which allocations were decided on an outcome that was later corrected."""

from collections.abc import Iterable
from typing import Any

from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.results import Correction
from trialalloc.live.state import Fold


def corrections(events: Iterable[Event]) -> list[Correction]:
    """Each with the participants whose allocation the policy decided on the earlier value."""
    fold, found = Fold(), []
    heard_from: dict[str, int] = {}  # the event since which the policy has had each one's value
    spans: list[tuple[int, int, dict[str, str]]] = []
    decisions: list[tuple[int, list[str], dict[str, Any]]] = []
    batches: dict[str, tuple[int, Any]] = {}
    for event in events:
        person, rewrites = fold.add(event)
        if person is None:
            continue
        if event.kind == kinds.ALLOCATED and event.data["decision"]["policy_probabilities"]:
            counts, stratum = event.data["decision"]["counts"], fold.state.stratum(person.factors)
            if stratum not in batches or batches[stratum][1] != counts:  # so a new batch has begun
                batches[stratum] = event.sequence, counts
            decisions.append((batches[stratum][0], fold.state.within, event.data))
        if event.kind == kinds.CORRECTED and event.data["outcome"] != event.data["previous"]:
            since = heard_from[person.key] if rewrites else event.sequence
            spans.append((since, event.sequence, person.factors))
            found.append(
                (person.participant, event.sequence, event.data["previous"], person.outcome)
            )
        if rewrites or person.heard_in == event.sequence:
            heard_from[person.key] = event.sequence
    return [
        Correction(
            *correction,
            seen_by=[
                data["participant"]
                for as_of, within, data in decisions
                if start < as_of < end and all(data["factors"][f] == levels[f] for f in within)
            ],
        )
        for correction, (start, end, levels) in zip(found, spans, strict=True)
    ]
