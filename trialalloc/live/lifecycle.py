"""Pausing, closing and locking a trial, and the arms that it can offer."""

from collections.abc import Mapping

from trialalloc.errors import ConflictError
from trialalloc.ledger.events import Event
from trialalloc.live import kinds
from trialalloc.live.copies import earlier_backup_point, mark_as_copy
from trialalloc.live.core import Core
from trialalloc.live.state import PHASES
from trialalloc.live.store import Store


class Lifecycle(Core):
    def pause(self, *, reason: str, actor: str | None = None) -> Event:
        """Allocate nobody until `resume`. Everything else goes on."""
        return self._move(kinds.PAUSED, reason, actor)

    def resume(self, *, reason: str, actor: str | None = None) -> Event:
        return self._move(kinds.RESUMED, reason, actor)

    def close(self, *, reason: str, actor: str | None = None) -> Event:
        """End enrolment for good. From now on, a bundle includes the secret."""
        return self._move(kinds.CLOSED, reason, actor)

    def lock(self, *, reason: str, actor: str | None = None) -> Event:
        """Refuse any change to a closed trial's data, until `unlock`. The event says how many
        outcomes are still `pending`."""
        return self._move(kinds.LOCKED, reason, actor)

    def unlock(self, *, reason: str, actor: str | None = None) -> Event:
        return self._move(kinds.UNLOCKED, reason, actor)

    def set_available(
        self,
        arm: str,
        available: bool,
        where: Mapping[str, str | int] | None = None,
        *,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Withhold an arm, or offer it again: everywhere, or `where` factors have these levels."""
        with self._writing(actor) as store:
            protocol = store.charter.protocol
            levels = protocol.levels_of(where or {}, otherwise={})
            shortage = {"arm": protocol.arm_name(arm), "where": levels}
            if (shortage not in store.state.shortages) == bool(available):
                raise ConflictError(
                    "That arm was not made unavailable for just those levels."
                    if available
                    else "That arm is already unavailable there."
                )
            data = shortage | {"available": bool(available)}
            return self._note(kinds.AVAILABILITY, data, reason, store)

    def _move(self, kind: str, reason: str, actor: str | None) -> Event:
        with self._writing(actor) as store:
            if not store.state.allows(kind):
                raise ConflictError(
                    f"The trial is {store.state.phase}, and can be {kind} only when it is "
                    f"{' or '.join(PHASES[kind][0])}."
                )
            if kind == kinds.RESUMED:
                _restore_if_a_backup(store)
            data = {"pending": store.state.pending} if kind == kinds.LOCKED else {}
            return self._note(kind, data, reason, store)


def _restore_if_a_backup(store: Store) -> None:
    """A backup that is resumed is being put to use, with no receipt to say how much it lacks."""
    if store.state.copied_at is None and (kept := earlier_backup_point(store)):
        mark_as_copy(store, kept)
    if store.state.copied_at is not None:
        gap = {"kept": store.state.copied_at, "lost_to": None, "checked": False}
        store.record(kinds.RESTORED, gap)
