"""The routes that take many rows at once, all or none: outcomes, packs, or a randomisation list."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastapi.responses import Response

from trialalloc.errors import ForbiddenError
from trialalloc.ledger.events import Event
from trialalloc.live.results import Import
from trialalloc.live.trial import Trial
from trialalloc.service import bodies
from trialalloc.service.callers import Caller
from trialalloc.service.routing import Manager, Pharmacist, Statistician, as_json, route

LONG = ("outcome-imports", "pack-lists", "randomisation-lists")  # Their bodies can be larger.


@route("POST", "outcome-imports", Import)
def import_outcomes(body: bodies.OutcomeImport, caller: Manager) -> Response:
    """For a manager. A repeat changes nothing."""
    table = _by_column(row.model_dump() for row in body.rows)
    found = caller.trial.import_outcomes(
        table,
        **body.model_dump(exclude={"rows", "preview"}),
        time="time" if "time" in table else None,
        outcome_date="occurred" if "occurred" in table else None,
        confirm=lambda _: not body.preview,
        actor=caller.name,
    )
    return as_json(found)


@route("POST", "pack-lists", Import)
def import_packs(body: bodies.PackList, caller: Pharmacist) -> Response:
    """For a pharmacist with no site. A repeat changes nothing."""
    found = _as_packer(caller, body.reason).import_packs(
        _by_column(row.model_dump() for row in body.rows),
        reason=body.reason,
        confirm=lambda _: not body.preview,
        actor=caller.name,
    )
    return as_json(found)


@route("POST", "packs-generated", Import)
def generate_packs(body: bodies.NewPacks, caller: Pharmacist) -> Response:
    """For a pharmacist with no site. `POST packs` then gives their arms."""
    packer = _as_packer(caller, body.reason)
    return as_json(packer.generate_packs(file=None, **body.model_dump(), actor=caller.name))


@route("POST", "packs", dict[str, list[dict[str, Any]]])
def unblinded_packs(body: bodies.Access, caller: Pharmacist) -> Response:
    """For a pharmacist: each pack with its arm, lot and expiry. In a blinded trial it is logged."""
    return as_json({"packs": caller.unblinded(body.reason).packs(caller.site(None))})


@route("POST", "randomisation-lists", Event)
def load_list(body: bodies.RandomisationList, caller: Statistician) -> Response:
    """For a statistician, in a trial whose policy is `list`."""
    table = _by_column({**row.factors, "arm": row.arm} for row in body.rows)
    asked = body.model_dump(exclude={"rows"})
    return as_json(caller.trial.load_list(table, **asked, actor=caller.name))


def _as_packer(caller: Caller, reason: str) -> Trial:
    if caller.holder.site:
        raise ForbiddenError("Packs are listed for the whole trial, and this access is for a site.")
    return caller.unblinded(reason)


def _by_column(rows: Iterable[Mapping[str, object]]) -> dict[str, list[str | None]]:
    """Return them as a file would have them: as text, and with no column that nothing fills."""
    texts = [{name: str(cell) for name, cell in row.items() if cell is not None} for row in rows]
    names = dict.fromkeys(name for row in texts for name in row)
    return {name: [row.get(name) for row in texts] for name in names}
