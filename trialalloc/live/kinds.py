"""The kinds of event. docs/ledger.md gives the data of each."""

from typing import Final

CREATED: Final = "created"
AMENDED: Final = "amended"
PAUSED: Final = "paused"
RESUMED: Final = "resumed"
CLOSED: Final = "closed"
LOCKED: Final = "locked"
UNLOCKED: Final = "unlocked"
AVAILABILITY: Final = "availability"

ALLOCATED: Final = "allocated"
ENTERED: Final = "entered"  # an allocation that was made elsewhere
STOPPED: Final = "stopped"
LOOKED: Final = "look"
DECIDED: Final = "decided"

REPORTED: Final = "outcome"
CORRECTED: Final = "corrected"
IN_ERROR: Final = "in-error"
WITHDRAWN: Final = "withdrawn"
REINSTATED: Final = "reinstated"
RESTRATIFIED: Final = "wrong-stratum"
RECEIVED: Final = "received"
UNBLINDED: Final = "unblinded"

ACCESSED: Final = "accessed"
IMPORTED: Final = "imported"
REDACTED: Final = "redacted"
ISSUED: Final = "token-issued"
REVOKED: Final = "token-revoked"

CHARTERS = {CREATED, AMENDED}
ENROLMENTS = {ALLOCATED, ENTERED}
DECISIONS = {ALLOCATED, STOPPED}
PERSONAL = {REPORTED, CORRECTED, IN_ERROR, WITHDRAWN, REINSTATED, RESTRATIFIED, RECEIVED, UNBLINDED}
REMARKS = {ACCESSED, IMPORTED, REDACTED, ISSUED, REVOKED}  # which change no total
AFTER_LOCK = {UNLOCKED, UNBLINDED, ACCESSED, REDACTED, ISSUED, REVOKED}
