"""What a blinded view shows. These are lists of what is shown, so anything new is hidden."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from trialalloc.ledger.events import Event, canonical
from trialalloc.live import kinds
from trialalloc.live.participant import Participant
from trialalloc.live.results import Status
from trialalloc.protocol import Protocol
from trialalloc.text import fold

WITHHELD = "[withheld while blinded]"

_WHO = ("participant",)
_EVENT_DATA = {
    kinds.CREATED: ("software",),
    kinds.AMENDED: ("software", "changed", "outcome_driven"),
    kinds.AVAILABILITY: ("where", "available"),
    kinds.ALLOCATED: (*_WHO, "number", "code", "factors"),
    kinds.ENTERED: (*_WHO, "number", "code", "factors", "at", "recovered"),
    kinds.ENTRY_CORRECTED: (*_WHO, "code", "at"),
    kinds.REFUSED: (*_WHO, "factors"),
    kinds.LOOKED: ("outcomes", "faults"),
    kinds.LOCKED: ("pending",),
    kinds.COPIED: ("kept",),
    kinds.RESTORED: ("kept", "lost_to", "checked"),
    kinds.REPORTED: (*_WHO, "outcome", "occurred"),
    kinds.CORRECTED: (*_WHO, "outcome", "occurred", "previous"),
    kinds.IN_ERROR: (*_WHO, "informs", "analysed"),
    kinds.WITHDRAWN: (*_WHO, "followed"),
    kinds.REINSTATED: (*_WHO, "flag"),
    kinds.RESTRATIFIED: (*_WHO, "factors"),
    kinds.RECEIVED: _WHO,
    kinds.UNBLINDED: (*_WHO, "elsewhere"),
    kinds.ACCESSED: ("what",),
    kinds.IMPORTED: ("what", "rows"),
    kinds.REDACTED: ("event",),
    kinds.ISSUED: ("name", "role", "site"),
    kinds.REVOKED: ("name",),
    kinds.TOKEN_REINSTATED: ("name",),
}
# The reasons for the other kinds are apt to describe a treatment.
_REASONS = {
    *(kinds.AMENDED, kinds.PAUSED, kinds.RESUMED, kinds.CLOSED, kinds.LOCKED, kinds.UNLOCKED),
    *(kinds.CORRECTED, kinds.IN_ERROR, kinds.WITHDRAWN, kinds.REINSTATED, kinds.RESTRATIFIED),
    *(kinds.ACCESSED, kinds.IMPORTED, kinds.BACKED_UP, kinds.RESTORED, *kinds.TOKENS),
}
_COLUMNS = {
    *("participant", "number", "code", "allocated_at", "state", "outcome", "occurred"),
    *("recorded_at", "corrected", "allocated_elsewhere", "in_error", "informs_policy", "analysed"),
    *(
        "wrong_stratum",
        "other_treatment",
        "withdrawn",
        "unblinded",
        "allocation_event",
        "outcome_event",
        "restricted",
    ),
}
_FACTOR_COLUMNS = ("factor_", "true_")
_STATUS = (
    *("trial", "policy", "size", "phase", "amendments", "allocated", "totals", "overdue", "flags"),
    *("factors", "look_due", "receipt", "restricted", "refused", "faults", "is_backup"),
    "restores",
)


class Blind:
    """Shows events as a blinded reader may see them."""

    def __init__(self, protocol: Protocol, unblinded: Iterable[Participant]) -> None:
        self._protocol = protocol
        people = list(unblinded)
        self._unblinded = {person.key for person in people}
        # Only a code's number is sought, since a corrected entry changes its letters.
        names = [re.escape(name) for p in people for name in (p.key, fold(p.code).split("-")[0])]
        self._naming = re.compile(rf"(?<![^\W_])({'|'.join(names)})(?![^\W_])") if names else None

    def event(self, event: Event) -> Event:
        data = {
            key: event.data[key] for key in _EVENT_DATA.get(event.kind, ()) if key in event.data
        }
        reason = WITHHELD if event.reason and self._withholds(event, event.reason) else event.reason
        return replace(event, data=data, reason=reason)

    def _withholds(self, event: Event, reason: str) -> bool:
        """Whoever writes of someone who has been unblinded may know, and may say, the arm."""
        return (
            event.kind not in _REASONS
            or fold(event.data.get("participant", "")) in self._unblinded
            or bool(self._naming and self._naming.search(fold(reason)))
            or _names_an_arm(reason, self._protocol)
        )


def _names_an_arm(text: str, protocol: Protocol) -> bool:
    """Inside a word too, as in "placebos"; but a short name, such as "A", must stand alone."""

    def pattern(arm: str) -> str:
        name = r"[\W_]*".join(re.findall(r"[^\W_]+", arm)) or re.escape(arm)
        return rf"(?<![^\W\d_]){name}(?![^\W\d_])" if len(arm) < 4 and arm.isascii() else name

    return any(re.search(pattern(fold(arm)), fold(text)) for arm in protocol.arms)


def blinded_row(row: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in row.items() if k in _COLUMNS or k.startswith(_FACTOR_COLUMNS)}


def blinded_status(status: Status) -> Status:
    # Each place once, so as not to say how many arms it lacks.
    places = {
        canonical(each["where"]): {"where": each["where"]} for each in status.unavailable or ()
    }
    shown = {name: getattr(status, name) for name in _STATUS}
    return Status(**shown, unavailable=list(places.values()) or None)
