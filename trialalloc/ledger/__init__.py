"""The append-only, hash-chained record of a trial. Knows nothing of policies."""
