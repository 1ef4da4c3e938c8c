"""Taking in a file of outcomes, or of earlier allocations: a preview, and then all or nothing."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from trialalloc.errors import ConflictError
from trialalloc.live import kinds
from trialalloc.live.core import clean_reason
from trialalloc.live.dates import past_date
from trialalloc.live.enrolment import Enrolment
from trialalloc.live.outcomes import is_unchanged, occurrence, set_outcome
from trialalloc.live.participant import Participant
from trialalloc.live.store import Store, clean_id
from trialalloc.protocol.outcomes import MISSING
from trialalloc.text import fold, listed

Row = dict[str, Any]


@dataclass(frozen=True)
class Import:
    notes: list[str]  # on what was done to the file's rows
    meanings: dict[str, str]  # each coded outcome, and what it was read as
    counts: dict[str, int]  # of the new rows: by outcome, or by arm
    new: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    conflicting: dict[str, str] = field(default_factory=dict)  # what the record and the file say
    unknown: list[str] = field(default_factory=list)
    receipt: str | None = None  # None if nothing was written


Confirm = Callable[[Import], bool]


class Importing(Enrolment):
    def import_outcomes(
        self,
        source: Any,
        *,
        reason: str,
        correct: bool = False,
        skip_unknown: bool = False,
        confirm: Confirm = lambda _: True,
        actor: str | None = None,
        **columns: Any,
    ) -> Import:
        """Record the outcomes in a file or a dataframe, whose columns are named as for `replay`.

        `confirm` is shown the preview, and can return False. Outcomes that differ from the record
        are refused unless `correct`, and ids that are not in the trial unless `skip_unknown`.
        """
        from trialalloc.records.entries import read_outcome_entries

        reason, kind = clean_reason(reason), self.protocol.outcome
        entries = read_outcome_entries(source, columns, kind.is_coded)
        rows = [
            {
                "participant": name,
                "outcome": entries.checked(k, kind.read, value, MISSING),
                "occurred": day,
            }
            for k, (name, value, day) in enumerate(entries.rows)
        ]

        def survey(people: dict[str, Participant]) -> Import:
            found = Import(entries.notes, entries.meanings, Counter())
            for row in rows:
                _classify_outcome(found, people.get(fold(row["participant"])), row)
            return found

        def apply(store: Store, people: dict[str, Participant], found: Import) -> None:
            # Not the typed reason, of which a redaction would leave these copies.
            cause = f"By the import in event {store.head.sequence}"
            wanted = {*found.new, *found.conflicting}
            for row in (row for row in rows if row["participant"] in wanted):
                person = people[fold(row["participant"])]
                set_outcome(store, person, row["outcome"], row["occurred"], cause)

        allowed = {"conflicting": correct, "unknown": skip_unknown}
        return self._import("outcomes", survey, apply, allowed, confirm, reason, actor)

    def import_allocations(
        self,
        source: Any,
        *,
        reason: str,
        confirm: Confirm = lambda _: True,
        actor: str | None = None,
        **columns: Any,
    ) -> Import:
        """Take over a running trial: enter the allocations in a file, in order of enrolment."""
        from trialalloc.records.entries import read_allocation_entries

        reason = clean_reason(reason)
        self._require_access("importing allocations")
        entries, size = read_allocation_entries(source, columns, self.protocol), self.protocol.size
        rows = [
            {
                "participant": entries.checked(k, clean_id, name),
                "factors": factors,
                "arm": arm,
                "at": past_date(day, f"{name}'s date"),
            }
            for k, (name, arm, factors, day) in enumerate(entries.rows)
        ]
        self._sees_arms("import-allocations")

        def survey(people: dict[str, Participant]) -> Import:
            found = Import(entries.notes, {}, Counter())
            for row in rows:
                _classify_allocation(found, people.get(fold(row["participant"])), row)
            excess = [f"They would take the trial past its size of {size:,}."]
            return replace(
                found, notes=found.notes + excess * (len(people) + len(found.new) > size)
            )

        def apply(store: Store, people: dict[str, Participant], found: Import) -> None:
            for row in (row for row in rows if fold(row["participant"]) not in people):
                self._enter(store, row, None)

        return self._import(
            "allocations", survey, apply, {"conflicting": False}, confirm, reason, actor
        )

    def _import(
        self,
        what: str,
        survey: Callable[[dict[str, Participant]], Import],
        apply: Callable[[Store, dict[str, Participant], Import], None],
        allowed: dict[str, bool],
        confirm: Confirm,
        reason: str,
        actor: str | None,
    ) -> Import:
        with self._store(None) as store:
            preview = survey({person.key: person for person in store.everyone()})
        if not confirm(preview):
            return preview
        for problem in (name for name in allowed if getattr(preview, name) and not allowed[name]):
            raise _refusal(what, problem, list(getattr(preview, problem)))
        if not (changes := len(preview.new) + len(preview.conflicting)):
            return preview
        with self._writing(actor) as store:
            people = {person.key: person for person in store.everyone()}
            if survey(people) != preview:
                raise ConflictError("The record has changed since the preview. Import it again.")
            store.record(kinds.IMPORTED, {"what": what, "rows": changes}, reason)
            apply(store, people, preview)
        return replace(preview, receipt=store.head.receipt)


def _classify_outcome(found: Import, person: Participant | None, row: Row) -> None:
    name, outcome = row["participant"], row["outcome"]
    if person is None:
        found.unknown.append(name)
    elif is_unchanged(person, outcome, occurrence(person, row["occurred"])):
        found.unchanged.append(name)
    elif person.outcome_in is None:  # one that was taken back must not return unnoticed
        found.new.append(name)
        found.counts[outcome if outcome.isalpha() else "measured"] += 1
    else:
        versions = (person.outcome, person.occurred), (outcome, row["occurred"])
        before, after = (" on ".join(filter(None, version)) for version in versions)
        found.conflicting[name] = f"recorded as {before}, but the file has {after}"


def _classify_allocation(found: Import, person: Participant | None, row: Row) -> None:
    if person is None:
        found.new.append(row["participant"])
        found.counts[row["arm"]] += 1
    elif (person.arm, person.factors) == (row["arm"], row["factors"]):
        found.unchanged.append(row["participant"])
    else:
        versions = (person.arm, person.factors), (row["arm"], row["factors"])
        before, after = (", ".join([arm, *levels.values()]) for arm, levels in versions)
        found.conflicting[row["participant"]] = f"recorded as {before}, but the file has {after}"


def _refusal(what: str, problem: str, names: Sequence[str]) -> ConflictError:
    advice = {
        ("outcomes", "conflicting"): "To record them as corrections, give --correct.",
        ("outcomes", "unknown"): "Check for lost leading zeros, or give --skip-unknown.",
    }.get((what, problem), "An allocation is never changed.")
    return ConflictError(f"Nothing was imported. These are {problem}: {listed(names)}. {advice}")
