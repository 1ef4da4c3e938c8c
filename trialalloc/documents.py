"""Results as JSON, for the commands and for the HTTP service."""

import dataclasses
import json
from datetime import datetime
from typing import Any

# Metadata for a dataclass's field. JSON leaves out a field that takes no part in comparisons.
ABSENT_IF_NONE = {"absent": None}
ALWAYS_SHOWN = {"shown": None}


def to_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        shown = (f for f in dataclasses.fields(value) if f.compare or "shown" in f.metadata)
        given = ((f, getattr(value, f.name)) for f in shown)
        return {f.name: each for f, each in given if not (each is None and "absent" in f.metadata)}
    return (
        value.model_dump(mode="json", exclude_none=True)
        if hasattr(value, "model_dump")
        else value.tolist()
    )
