"""A recorded trial: each participant's arm and outcome, in the file's order."""

import difflib
import functools
import os
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from trialalloc.errors import InvalidInputError
from trialalloc.protocol import Counts, Measurements, Tally
from trialalloc.protocol.design import MAX_ARMS
from trialalloc.protocol.outcomes import FAILURE, MISSING, MISSING_CODES, SUCCESS
from trialalloc.records.delimited import read_columns, read_number
from trialalloc.text import clean_name, fold, listed, quoted

_UNKNOWN = {".", "?", "-", "#n/a", "n/a", "na", "nan", "nask", "null", "missing", "unk", "unknown"}
_UNKNOWN |= {"-9", "-99", "-999", "9", "99", "999"}

Values = str | int | Iterable[str | int]


@dataclass(frozen=True)
class Records:
    participants: list[tuple[str, str]]  # arm, and outcome in its stored spelling
    meanings: dict[str, str]  # each coded value in the outcome column, and what it was read as
    is_normal: bool = False

    @functools.cached_property
    def counts(self) -> dict[str, Tally]:
        """By arm, in the order of the arms' names."""
        by_arm = defaultdict(list)
        for arm, outcome in self.participants:
            by_arm[arm].append(outcome)
        arms = sorted(by_arm, key=lambda arm: (len(arm) * arm.isdigit(), fold(arm)))
        return {arm: self._tally(by_arm[arm]) for arm in arms}

    def _tally(self, outcomes: list[str]) -> Tally:
        size, missing = len(outcomes), outcomes.count(MISSING)
        if not self.is_normal:
            return Counts(size, outcomes.count(SUCCESS), outcomes.count(FAILURE), 0, missing)
        known = [float(outcome) for outcome in outcomes if outcome != MISSING]
        mean = statistics.fmean(known) if known else None
        sd = statistics.stdev(known) if len(known) > 1 else None
        return Measurements(size, len(known), mean, sd, 0, missing)


def read_measurements(
    path: str | os.PathLike[str], arm: str, outcome: str, missing: Values = ()
) -> Records:
    """As `read_records`, where the outcome is a number."""
    codes, meanings, participants = {"", *map(_code, _each(missing))}, {}, []
    for line, name, cell in _rows(path, arm, outcome):
        if _code(cell) in codes:
            meanings[cell.strip()] = value = MISSING
        elif _code(cell) in map(str, MISSING_CODES):
            raise InvalidInputError(
                f"{path}, line {line}: {quoted(cell)} looks like a missing code. Give it to "
                f"--missing, or write it as {_code(cell)}e0."
            )
        else:
            advice = " If it means unknown, give it to --missing."
            value = repr(read_number(cell, f"{path}, line {line}", advice=advice))
        participants.append((name, value))
    return Records(participants, meanings, is_normal=True)


def read_records(
    path: str | os.PathLike[str],
    arm: str,
    outcome: str,
    success: Values,
    failure: Values = (),
    missing: Values = (),
) -> Records:
    """Read the columns named `arm` and `outcome`, giving outcome values the stated meanings."""
    code, rows = functools.cache(_code), _rows(path, arm, outcome)
    spellings = {code(cell): cell.strip() for _, _, cell in reversed(rows)}
    stated = {SUCCESS: success, FAILURE: failure, MISSING: missing}
    tally = Counter(code(cell) for _, _, cell in rows)
    meanings = _meanings(tally, spellings, stated, outcome)
    return Records(
        [(name, meanings[code(cell)]) for _, name, cell in rows],
        {spellings[value]: meanings[value] for value in tally},
    )


def _rows(path: str | os.PathLike[str], arm: str, outcome: str) -> list[tuple[int, str, str]]:
    """Each participant's line, their arm as it is first spelt, and their outcome's cell."""
    if fold(arm) == fold(outcome):
        raise InvalidInputError(f"The arm and the outcome cannot both be in {quoted(arm)}.")
    code, rows = functools.cache(_code), []
    arms: dict[str, str] = {}
    for line, (name, cell) in read_columns(path, [arm, outcome]):
        if code(name) not in arms:
            arms[code(name)] = clean_name(name, f"arm on line {line} of {path}")
        rows.append((line, arms[code(name)], cell))
    if not 2 <= len(arms) <= MAX_ARMS:
        raise InvalidInputError(
            f"A trial has from 2 to {MAX_ARMS} arms, but the column {quoted(arm)} has "
            f"{len(arms):,} distinct values{': ' * bool(arms)}{listed(arms.values())}."
        )
    _refuse_misspelt(Counter(name for _, name, _ in rows))
    return rows


def _each(values: Values) -> list[str]:
    return [str(value) for value in ([values] if isinstance(values, str | int) else values)]


def _refuse_misspelt(arms: Counter[str]) -> None:
    for rare, count in arms.items():
        common = [arm for arm in arms if arms[arm] >= 10 * count or (count == 1 and arms[arm] > 4)]
        for near in difflib.get_close_matches(rare, common, cutoff=0.8):
            if re.findall(r"\d+", rare) == re.findall(r"\d+", near):  # doses are other arms
                raise InvalidInputError(
                    f"The arm {quoted(rare)} ({count:,}) looks like a misspelling of "
                    f"{quoted(near)} ({arms[near]:,}). Correct it, or rename it."
                )


def _meanings(
    tally: Counter[str], spellings: dict[str, str], stated: dict[str, Values], column: str
) -> dict[str, str]:
    meanings: dict[str, str] = {}
    for meaning, given in stated.items():
        for value in _each(given):
            if meanings.setdefault(_code(value), meaning) != meaning:
                raise InvalidInputError(f"{quoted(value)} is given two meanings.")
    meanings.setdefault("", MISSING)

    def with_counts(codes: Iterable[str]) -> str:
        shown = sorted(codes, key=tally.__getitem__, reverse=True)
        more = f" and {len(shown) - 12} more" if len(shown) > 12 else ""
        return ", ".join(f"{quoted(spellings[c])} ({tally[c]:,})" for c in shown[:12]) + more

    if all(meanings.get(value) != SUCCESS for value in tally):
        raise InvalidInputError(
            f"No value in the column {quoted(column)} is the one given for --success. "
            f"Its values are {with_counts(tally)}."
        )
    left = [value for value in tally if value not in meanings]
    # A success that matches nothing may be a typing slip for the very value that is left.
    unmatched = any(
        meaning == SUCCESS and value not in tally for value, meaning in meanings.items()
    )
    may_infer = FAILURE not in meanings.values() and not unmatched and _UNKNOWN.isdisjoint(left)
    if len(left) > may_infer:
        raise InvalidInputError(
            f"The column {quoted(column)} has values with no stated meaning: {with_counts(left)}. "
            "Give each to --success, --failure or --missing."
        )
    return meanings | dict.fromkeys(left, FAILURE)


def _code(cell: str) -> str:
    """The form in which two cells are one value. Spreadsheets write 1 as 1.0 or 1,00."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|^(-?\d+)\.0{4,}$", r"\1\2", fold(cell))
