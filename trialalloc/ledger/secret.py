"""A trial's secret, from which every random number follows."""

import hashlib
import hmac
import secrets
from typing import Any, Self

import sqlalchemy as sa

from trialalloc.errors import DatabaseError
from trialalloc.ledger import tables
from trialalloc.ledger.events import canonical


class Secret:
    def __init__(self, trial: str, key: bytes) -> None:
        self._trial, self._key = trial, key

    @classmethod
    def create(cls, connection: sa.Connection, trial: str) -> Self:
        key = secrets.token_bytes(32)
        _unlogged(connection, f"INSERT INTO {tables.secrets} VALUES (?, ?)", trial, key.hex())
        return cls(trial, key)

    @classmethod
    def load(cls, connection: sa.Connection, trial: str) -> Self:
        row = _unlogged(connection, f"SELECT secret FROM {tables.secrets} WHERE trial = ?", trial)
        try:
            return cls(trial, bytes.fromhex(row[0]))
        except (TypeError, ValueError):
            raise DatabaseError("The trial's secret is missing or damaged.") from None

    @property
    def commitment(self) -> str:
        return hashlib.sha256(self._key).hexdigest()

    def uniform(self, purpose: str, number: int) -> float:
        """A number in [0, 1) that nobody can foresee, and that a retry cannot change."""
        message = canonical([self._trial, purpose, number]).encode()
        bits = int.from_bytes(hmac.digest(self._key, message, "sha256")[:8])
        return (bits >> 11) / 2**53


def _unlogged(connection: sa.Connection, statement: str, *values: str) -> Any:
    """Run on the driver's own cursor, where a host's SQL logging cannot copy the secret."""
    if connection.dialect.name != "sqlite":
        statement = statement.replace("?", "%s")
    cursor = connection.connection.cursor()
    try:
        cursor.execute(statement, values)
        return cursor.fetchone() if cursor.description else None
    finally:
        cursor.close()
