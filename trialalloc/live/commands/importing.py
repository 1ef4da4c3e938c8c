"""What every import does: a preview, and then all or nothing."""

from collections.abc import Callable, Collection
from dataclasses import replace

from trialalloc.errors import ConflictError
from trialalloc.live.context import Context
from trialalloc.live.events.remarks import Imported
from trialalloc.live.results import Import
from trialalloc.live.state.participant import Participant
from trialalloc.live.storage.store import Store
from trialalloc.records.sheet import code
from trialalloc.remedies import Part
from trialalloc.text import fold, listed

Confirm = Callable[[Import], bool]


class People:
    def __init__(self, store: Store) -> None:
        self._by_key = {person.key: person for person in store.everyone()}
        # An id that was stored as 101.0 is found as 101 too.
        self._by_code = {code(key): each for key, each in self._by_key.items() if key[-1] == "0"}

    def __len__(self) -> int:
        return len(self._by_key)

    def find(self, name: str) -> Participant | None:
        return self._by_key.get(fold(name)) or self._by_code.get(fold(name))


def commit(
    context: Context,
    what: str,
    preview: Import,
    survey: Callable[[People], Import],
    write: Callable[[Store, People], None],
    reason: str,
    actor: str | None,
) -> Import:
    changes = len(preview.new) + len(preview.accepted)
    if not changes:
        return preview
    with context.writing(actor) as store:
        people = People(store)
        if survey(people) != preview:
            raise ConflictError("The record has changed since the preview. Import it again.")
        store.record(Imported(what, changes), reason)
        write(store, people)
    return replace(preview, receipt=store.head.receipt)


def refusal(problem: str, names: Collection[str], *advice: Part) -> ConflictError:
    return ConflictError(f"Nothing was imported. These are {problem}: {listed(names)}. ", *advice)


def require_listed(stated: int | None, so_far: int, what: str) -> None:
    """A request that says how many there are so far cannot be carried out twice."""
    if stated not in (None, so_far):
        raise ConflictError(
            f"The trial has {so_far:,} {what} listed, not {stated:,}. If this repeats a request, "
            f"its {what} are among them."
        )
