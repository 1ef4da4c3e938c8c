"""A trial's packs, in the database."""

from collections.abc import Iterable, Sequence
from itertools import batched

import sqlalchemy as sa

from trialalloc.ledger.chain import PAGE
from trialalloc.ledger.tables import packs
from trialalloc.live.state.packs import AVAILABLE, LISTED, Batch, Pack, Shelves
from trialalloc.text import fold

_IS_OWN = packs.c.trial == sa.bindparam("own_trial")
_EVERY = sa.select(*(packs.c[name] for name in Pack._fields)).where(_IS_OWN)
_NAMED = _EVERY.where(packs.c.key.in_(sa.bindparam("keys", expanding=True)))
_ON_SHELF = packs.c.standing == AVAILABLE, packs.c.site == sa.bindparam("own_site")
_KIND = packs.c.arm, packs.c.expiry
_BATCHES = sa.select(*_KIND, sa.func.count()).where(_IS_OWN, *_ON_SHELF).group_by(*_KIND)
_NTH = (
    _EVERY.where(*_ON_SHELF, *(column == sa.bindparam(f"own_{column.name}") for column in _KIND))
    .order_by(packs.c.place)
    .limit(1)
    .offset(sa.bindparam("before"))
)
_CHANGE = sa.update(packs).where(_IS_OWN, packs.c.key == sa.bindparam("own_key"))
_CHANGING = ("site", "standing", "participant", "changed_in")


class StoredPacks(Shelves):
    def __init__(self, connection: sa.Connection, trial: str) -> None:
        self._connection = connection
        self._own = {"own_trial": trial}
        self._batches: dict[str, list[Batch]] = {}  # An allocation asks several times.
        self._drawn: dict[str, Pack] = {}  # It then looks up the pack that it has just drawn.

    def find(self, names: Iterable[str]) -> dict[str, Pack]:
        keys = list(map(fold, names))
        if keys == list(self._drawn):
            return dict(self._drawn)
        found: dict[str, Pack] = {}
        for page in batched(keys, PAGE, strict=False):
            rows = self._connection.execute(_NAMED, self._own | {"keys": page})
            found |= {row.key: Pack(*row) for row in rows}
        return found

    def batches(self, site: str) -> list[Batch]:
        if site not in self._batches:
            rows = self._connection.execute(_BATCHES, self._own | {"own_site": site})
            self._batches[site] = list(map(Batch._make, rows))
        return self._batches[site]

    def nth(self, site: str, batch: Batch, place: int) -> Pack:
        which = {"own_site": site, "own_arm": batch.arm, "own_expiry": batch.expiry}
        pack = Pack(*self._connection.execute(_NTH, {**self._own, **which, "before": place}).one())
        self._drawn = {pack.key: pack}
        return pack

    def every(self, **equal: str) -> list[Pack]:
        query = _EVERY.filter_by(**equal).order_by(packs.c.place)
        return list(map(Pack._make, self._connection.execute(query, self._own)))

    def counts(self) -> Sequence[tuple[str, str, str, str, int]]:
        """Return how many there are of each site, standing, arm and expiry."""
        kinds = packs.c.standing, packs.c.site, *_KIND
        query = sa.select(*kinds, sa.func.count()).where(_IS_OWN).group_by(*kinds)
        rows = self._connection.execute(query, self._own)
        return [(site, standing, arm, expiry, count) for standing, site, arm, expiry, count in rows]

    def put(self, changed: list[Pack]) -> None:
        if not changed:
            return
        self._batches.clear()
        self._drawn.clear()
        if changed[0].standing == LISTED:
            rows = [pack._asdict() | {"trial": self._own["own_trial"]} for pack in changed]
            self._connection.execute(sa.insert(packs), rows)
            return
        rows = [
            self._own | {"own_key": pack.key} | {name: getattr(pack, name) for name in _CHANGING}
            for pack in changed
        ]
        self._connection.execute(_CHANGE, rows)
