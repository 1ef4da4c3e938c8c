"""Allocating the records that are ready, and writing each allocation back.

The trial's ledger is written first, and nothing else is remembered. So whatever a killed pass left
undone, the next one finds.
"""

import re
from functools import partial
from itertools import takewhile
from typing import Any

from trialalloc import (
    ConflictError,
    EnrolmentClosedError,
    History,
    InvalidInputError,
    Trial,
    WaitError,
)
from trialalloc.text import fold, listed, match, quoted
from trialalloc_redcap.mapping import Allocating
from trialalloc_redcap.project import EVENT, Project, Record
from trialalloc_redcap.report import Report
from trialalloc_redcap.screening import Screening
from trialalloc_redcap.server import RefusedError, retried

_OF_ONE_RECORD = (ConflictError, EnrolmentClosedError, InvalidInputError, RefusedError, WaitError)


class Allocator:
    def __init__(self, trial: Trial, project: Project, mapping: Allocating, actor: str) -> None:
        self.trial = trial
        self.protocol = trial.protocol
        self.project = project
        self.mapping = mapping
        self.actor = actor
        self.screening = Screening(self.protocol, project, mapping)
        self.codes = self._codes_of_arms()
        self._require_field_for_packs()
        self.written = [field for field in (mapping.write_to, mapping.write_pack_to) if field]
        self.columns = [*self.screening.columns, *self.written]
        for field in self.written:
            if self.columns.count(field) > 1 or field == project.id_field:
                raise InvalidInputError(
                    f"{quoted(field)} has another use, so it cannot be written."
                )

    def run(self, history: History, report: Report) -> None:
        people = {fold(row["participant"]): row for row in history.participants}
        unsupplied = _still_without_packs(history)
        records = self.project.records(self.mapping.event, self.columns)
        seen: dict[str, str] = {}
        for name in sorted(records, key=_in_natural_order):
            key = fold(name)
            try:
                if (twin := seen.setdefault(key, name)) != name:
                    raise ConflictError(f"The trial cannot tell its id from {quoted(twin)}.")
                if key in people:
                    self._settle(name, records[name], people[key], report)
                elif self._needs_allocating(records[name], unsupplied.get(key)):
                    self._allocate(name, report)
            except _OF_ONE_RECORD as error:
                report.note(name, error)

    def _needs_allocating(self, record: Record, refused_with: dict[str, str] | None) -> bool:
        if self._has_allocation(record):
            raise ConflictError("REDCap has an allocation that the trial does not.")
        if not self.screening.is_ready(record):
            return False
        if refused_with is not None and refused_with == self._levels(record):
            raise WaitError("It is waiting for its site to receive packs.")
        return True

    def _allocate(self, name: str, report: Report) -> None:
        # A pass can be long, and an allocation cannot be undone, so it rests on a fresh reading.
        record = self._read(name)
        if self._has_allocation(record) or not self.screening.is_ready(record):
            return
        answers = self.screening.answers(record)
        given = self.trial.allocate(name, self._levels(record), answers=answers, actor=self.actor)
        if not given.repeated:
            report.allocated.append(name)
            report.receipt = given.receipt
        retried(partial(self._write, name, self._cells(given.arm, given.code, given.pack)))
        report.written.append(name)

    def _settle(self, name: str, record: Record, person: dict[str, Any], report: Report) -> None:
        """Write whatever REDCap lacks of someone who is in the trial."""
        cells = self._cells(person.get("arm"), person["code"], self._pack_of(person, record))
        if not self._lacking(record, cells):
            return
        if not self.screening.is_ready(record):
            raise ConflictError("It is in the trial, but is not ready, so it was not written.")
        # Asking again changes nothing, but is refused if this seems to be another person.
        self.trial.allocate(name, self._levels(record), actor=self.actor)
        retried(partial(self._write, name, cells))
        report.written.append(name)

    def _levels(self, record: Record) -> dict[str, str]:
        return self.protocol.levels_of(self.screening.levels(record))

    def _write(self, name: str, cells: Record) -> None:
        """REDCap has no conditional write, so the fields are read just before, and again after."""
        if lacking := self._lacking(self._read(name), cells):
            event = {EVENT: self.mapping.event} if self.mapping.event else {}
            self.project.server.write({self.project.id_field: name} | lacking | event)
            if self._lacking(self._read(name), cells):
                raise ConflictError("REDCap did not keep the allocation that was written.")

    def _read(self, name: str) -> Record:
        found = self.project.records(self.mapping.event, self.columns, only=name)
        if name not in found:  # A write would create it again.
            raise ConflictError("It is no longer in REDCap.")
        return found[name]

    def _has_allocation(self, record: Record) -> bool:
        return any(record[field] for field in self.written)

    def _lacking(self, record: Record, cells: Record) -> Record:
        """Return the cells that are still blank. Refuse if any holds something else."""
        for field, value in cells.items():
            if record[field] and fold(record[field]) != fold(value):
                raise ConflictError(
                    f"{quoted(field)} does not hold the trial's allocation. It was left alone."
                )
        return {field: value for field, value in cells.items() if value and not record[field]}

    def _cells(self, arm: str | None, code: str | None, pack: str | None) -> Record:
        value = str(code) if self.protocol.blinded else self.codes[str(arm)]
        cells = {self.mapping.write_to: value}
        if self.mapping.write_pack_to:  # If they have no pack, it must stay blank.
            cells[self.mapping.write_pack_to] = pack or ""
        return cells

    def _pack_of(self, person: dict[str, Any], record: Record) -> str | None:
        """Return whichever of theirs REDCap has, since it is never overwritten; or their latest."""
        if not (self.mapping.write_pack_to and person.get("packs")):
            return None
        cell = record[self.mapping.write_pack_to]
        if cell == person["packs"]:  # It is their only one, which is usual and needs no query.
            return cell
        found = self.trial.find(person["participant"])
        assert found is not None
        return match(cell, found.packs) or found.packs[-1]

    def _require_field_for_packs(self) -> None:
        field = self.mapping.write_pack_to
        if self.protocol.packs and field is None:
            raise InvalidInputError("The trial has packs, so the mapping needs write_pack_to.")
        if field and self.project.field(field)["field_type"] != "text":
            raise InvalidInputError(f"{quoted(field)} must be text.")

    def _codes_of_arms(self) -> dict[str, str]:
        """Return what is written for each arm. This is checked before anyone is allocated."""
        field = self.mapping.write_to
        choices = self.project.choices(field)
        is_text = self.project.field(field)["field_type"] == "text"
        if not is_text and (self.protocol.blinded or not choices):
            kinds = "text" if self.protocol.blinded else "text, a radio button or a drop-down list"
            raise InvalidInputError(f"{quoted(field)} must be {kinds}.")
        if self.protocol.blinded:
            return {}
        labelled = {fold(label): code for code, label in choices.items()}
        stated = {fold(arm): code for arm, code in self.mapping.codes.items()}
        codes = {arm: (labelled | stated).get(fold(arm), arm) for arm in self.protocol.arms}
        if lacking := [arm for arm, code in codes.items() if choices and code not in choices]:
            raise InvalidInputError(
                f"{quoted(field)} has no choice for {listed(lacking)}. Give each arm's under codes."
            )
        if len(set(codes.values())) < len(codes):
            raise InvalidInputError("Each arm needs a code of its own.")
        return codes


def _still_without_packs(history: History) -> dict[str, dict[str, str]]:
    """Return the levels of those who were refused for want of packs, if only refusals have come
    since. Each is logged, so to ask on every pass would fill the ledger."""
    refusals = takewhile(lambda event: event.kind == "refused", reversed(history.events))
    lacking = [each.data for each in refusals if each.data.get("lacked_packs")]
    return {fold(data["participant"]): data["factors"] for data in reversed(lacking)}


def _in_natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
