"""Every refusal that the product makes. Each message says what happened, and what to do."""


class TrialallocError(Exception):
    """The request was refused."""


class InvalidInputError(TrialallocError, ValueError):
    """A protocol, file or argument is wrong."""


class NotFoundError(TrialallocError):
    """There is no such participant or trial."""


class ConflictError(TrialallocError):
    """The request contradicts what is already on the record."""


class EnrolmentClosedError(TrialallocError):
    """The trial is full, or its policy has stopped it."""


class WaitError(TrialallocError):
    """The policy needs pending outcomes before it can allocate. Ask again later."""


class PolicyError(TrialallocError):
    """A policy plugin is absent, broken, or not the revision that the trial began with."""


class DatabaseError(TrialallocError):
    """The database is missing, unreadable, busy, or of another schema version."""
