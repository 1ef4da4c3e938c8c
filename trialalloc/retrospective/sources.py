"""The records in whatever a user has: a file, a dataframe, or something of trialalloc's own."""

from collections.abc import Sequence
from typing import Any

from trialalloc.errors import InvalidInputError
from trialalloc.protocol import Protocol
from trialalloc.records.columns import Columns
from trialalloc.records.reading import read_records
from trialalloc.records.table import Records
from trialalloc.text import match


def records_of(
    source: Any, columns: Columns, protocols: Sequence[Protocol]
) -> tuple[Records, dict[str, Any]]:
    """And their [outcome] section. A protocol's factors are sought under their own names."""
    stated = {each.outcome.is_normal for each in protocols}
    stated |= {False} if columns.success else set()
    stated |= {True} if columns.better else set()
    if len(stated) != 1 or (stated == {False} and not columns.success):
        raise InvalidInputError(
            "Give --success for a binary outcome, or --better higher or lower for a measured one. "
            "Any protocol must have that type of outcome."
        )
    is_normal, factors = stated.pop(), dict(columns.factors)
    for name in (name for each in protocols for name in each.factors):
        factors |= {} if match(name, factors) else {name: name}
    records = read_records(source, columns.model_copy(update={"factors": factors}), is_normal)
    better = columns.better or next((each.outcome.better for each in protocols), None)
    if any(each.outcome.better != better for each in protocols):
        raise InvalidInputError("The designs disagree on whether higher or lower is better.")
    return records, {"type": "normal" if is_normal else "binary", "better": better}
