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
ENTRY_CORRECTED: Final = "entry-corrected"

ACCESSED: Final = "accessed"
IMPORTED: Final = "imported"
REDACTED: Final = "redacted"
REFUSED: Final = "refused"
ISSUED: Final = "token-issued"
REVOKED: Final = "token-revoked"
TOKEN_REINSTATED: Final = "token-reinstated"

BACKED_UP: Final = "backed-up"  # in the original
COPIED: Final = "copied"  # in the copy
RESTORED: Final = "restored"

CHARTERS = {CREATED, AMENDED}
ENROLMENTS = {ALLOCATED, ENTERED}
DECISIONS = {ALLOCATED, STOPPED}
PERSONAL = {
    *(REPORTED, CORRECTED, ENTRY_CORRECTED),
    *(IN_ERROR, WITHDRAWN, REINSTATED, RESTRATIFIED, RECEIVED, UNBLINDED),
}
TOKENS = {ISSUED, REVOKED, TOKEN_REINSTATED}
REMARKS = {ACCESSED, IMPORTED, REDACTED, BACKED_UP, *TOKENS}  # which change no total
AFTER_LOCK = {UNLOCKED, UNBLINDED, ACCESSED, REDACTED, BACKED_UP, COPIED, RESTORED, *TOKENS}
