"""A recorded trial: each participant's arm and outcome, in the file's order."""

import difflib
import functools
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from trialalloc.errors import InvalidInputError
from trialalloc.protocol import Counts
from trialalloc.protocol.design import MAX_ARMS
from trialalloc.protocol.outcomes import FAILURE, MISSING, SUCCESS
from trialalloc.records.delimited import read_columns
from trialalloc.text import clean_name, fold, listed, quoted

_UNKNOWN = {".", "?", "-", "#n/a", "n/a", "na", "nan", "nask", "null", "missing", "unk", "unknown"}
_UNKNOWN |= {"-9", "-99", "-999", "9", "99", "999"}

Values = str | int | Iterable[str | int]


@dataclass(frozen=True)
class Records:
    participants: list[tuple[str, str]]  # arm, and SUCCESS, FAILURE or MISSING
    meanings: dict[str, str]  # each value in the outcome column, and what it was read as

    @functools.cached_property
    def counts(self) -> dict[str, Counts]:
        """By arm, in the order of the arms' names."""
        tally = Counter(self.participants)
        arms = Counter(arm for arm, _ in self.participants)
        return {
            arm: Counts(arms[arm], tally[arm, SUCCESS], tally[arm, FAILURE], 0, tally[arm, MISSING])
            for arm in sorted(arms, key=lambda arm: (len(arm) * arm.isdigit(), fold(arm)))
        }


def read_records(
    path: str | os.PathLike[str],
    arm: str,
    outcome: str,
    success: Values,
    failure: Values = (),
    missing: Values = (),
) -> Records:
    """Read the columns named `arm` and `outcome`, giving outcome values the stated meanings."""
    if fold(arm) == fold(outcome):
        raise InvalidInputError(f"The arm and the outcome cannot both be in {quoted(arm)}.")
    code = functools.cache(_code)
    arms: dict[str, str] = {}  # the first spelling of each
    values: dict[str, str] = {}
    rows = []
    for line, (name, value) in read_columns(path, [arm, outcome]):
        if code(name) not in arms:
            arms[code(name)] = clean_name(name, f"arm on line {line} of {path}")
        values.setdefault(code(value), value.strip())
        rows.append((arms[code(name)], code(value)))
    if not 2 <= len(arms) <= MAX_ARMS:
        raise InvalidInputError(
            f"A trial has from 2 to {MAX_ARMS} arms, but the column {quoted(arm)} has "
            f"{len(arms):,} distinct values{': ' * bool(arms)}{listed(arms.values())}."
        )
    _refuse_misspelt(Counter(name for name, _ in rows))
    stated = {SUCCESS: success, FAILURE: failure, MISSING: missing}
    meanings = _meanings(Counter(value for _, value in rows), values, stated, outcome)
    return Records(
        [(name, meanings[value]) for name, value in rows],
        {spelling: meanings[value] for value, spelling in values.items()},
    )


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
        for value in map(str, [given] if isinstance(given, str | int) else given):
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
