"""The stored form of an event, and its hash. docs/ledger.md specifies both."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

FORMAT = 1
NO_PREVIOUS = "0" * 64
ERASED = "[redacted]"


class Head(NamedTuple):
    """The end of a chain."""

    sequence: int
    hash: str

    @property
    def receipt(self) -> str:
        return f"{self.sequence}-{self.hash}"


@dataclass(frozen=True)
class Event:
    sequence: int
    time: datetime
    actor: str
    kind: str
    data: dict[str, Any]
    reason: str | None
    receipt: str


canonical = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def salted_digest(salt: str, text: str) -> str:
    return digest(canonical([salt, text]))


def new_body(
    trial: str, head: Head, actor: str, kind: str, data: dict[str, Any], reason_digest: str | None
) -> dict[str, Any]:
    """The event that follows `head`."""
    return {
        "format": FORMAT,
        "trial": trial,
        "sequence": head.sequence + 1,
        "previous": head.hash,
        "time": datetime.now(UTC).isoformat(timespec="microseconds"),
        "actor": actor,
        "nonce": secrets.token_hex(16),  # or the hash would give away the arm in a few guesses
        "kind": kind,
        "data": data,
        "reason": reason_digest,
    }


def event_of(body: dict[str, Any], hash_: str, reason: str | None) -> Event:
    """ValueError if the body, although it may match its hash, is not an event's."""
    time = datetime.fromisoformat(body["time"])
    types = type(body["sequence"]), type(body["actor"]), type(body["kind"]), type(body["data"])
    if types != (int, str, str, dict) or time.tzinfo is None or not isinstance(reason, str | None):
        raise ValueError("it has a value of the wrong type")
    return Event(
        sequence=body["sequence"],
        time=time,
        actor=body["actor"],
        kind=body["kind"],
        data=body["data"],
        reason=ERASED if reason is None and body["reason"] else reason,
        receipt=Head(body["sequence"], hash_).receipt,
    )
