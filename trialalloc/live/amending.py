"""Changing a running trial's protocol. Earlier decisions still verify under the earlier one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from trialalloc.errors import ConflictError, InvalidInputError
from trialalloc.live import kinds
from trialalloc.live.charter import terms_of
from trialalloc.live.core import Core, clean_reason
from trialalloc.live.state import State
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.text import listed, match, quoted


@dataclass(frozen=True)
class Change:
    key: str
    before: Any  # None if it was absent
    after: Any


@dataclass(frozen=True)
class Amendment:
    changes: list[Change]
    receipt: str | None = None  # None if it has not been accepted


class Amending(Core):
    def amend(
        self,
        protocol: ProtocolSource | None = None,
        *,
        outcome_driven: bool,
        reason: str,
        confirm: Callable[[Amendment], bool] = lambda _: True,
        actor: str | None = None,
    ) -> Amendment:
        """Put a new protocol in force; or, with none, move on to the latest installed revisions.

        `outcome_driven` is whether the trial's results had any part in it, which limits the
        analysis. `confirm` is shown the changes first, and can return False.
        """
        if not isinstance(outcome_driven, bool):
            raise InvalidInputError("outcome_driven must be True or False.")
        reason = clean_reason(reason)
        with self._store(None) as store:
            old = store.charter
        new = old.protocol if protocol is None else _continuing(old.protocol, Protocol.of(protocol))
        terms = terms_of(new, kept_from=None if protocol is None else old)
        amendment = Amendment(list(_differences(_compared(old.data), _compared(terms))))
        if not amendment.changes:
            raise ConflictError("That is the protocol in force, so there is nothing to amend.")
        if not confirm(amendment):
            return amendment
        with self._writing(actor) as store:
            if store.charter.receipt != old.receipt:
                raise ConflictError("Someone else has just amended the protocol. Look again.")
            _require_room(new, old.protocol, store.state)
            changed = sorted(
                {
                    change.key.partition(".")[0].replace("offered", "arms")
                    for change in amendment.changes
                }
            )
            data = terms | {"changed": changed, "outcome_driven": outcome_driven}
            return replace(amendment, receipt=store.record(kinds.AMENDED, data, reason).receipt)


def _continuing(old: Protocol, new: Protocol) -> Protocol:
    """`new`, provided that the record so far still means the same. An arm that it leaves out is
    kept, as dropped."""
    fixed = {
        "name": (old.name, new.name),
        "blinded": (old.blinded, new.blinded),
        "outcome.type": (old.outcome.type, new.outcome.type),
        "outcome.better": (old.outcome.sign, new.outcome.sign),
        "list of factors": (set(old.factors), set(new.factors)),
    }
    for key, (before, after) in fixed.items():
        if before != after:
            raise InvalidInputError(f"An amendment cannot change the trial's {key}.")
    for factor, levels in old.factors.items():
        if gone := [level for level in levels if level not in new.factors[factor]]:
            raise InvalidInputError(f"{quoted(factor)} must keep its levels {listed(gone)}.")
    left_out = [arm for arm in old.arms if not match(arm, new.arms)]
    arms = [*old.arms, *(arm for arm in new.arms if not match(arm, old.arms))]
    if [arm for arm in arms if arm not in left_out] != list(new.arms):
        raise InvalidInputError(
            f"The arms must keep their order and spelling ({listed(old.arms)}), with new ones last."
        )
    return new.replace(arms=arms, dropped=[*(new.dropped or ()), *left_out] or None)


def _require_room(new: Protocol, old: Protocol, state: State) -> None:
    if new.size < state.allocated and new.size != old.size:
        raise ConflictError(f"The size cannot be below the {state.allocated:,} already allocated.")
    if not state.ending and not state.has_choice(new):
        raise ConflictError("Too few arms would be left to allocate to. Close the trial instead.")


def _compared(terms: dict[str, Any]) -> dict[str, Any]:
    revisions = {key: terms[key] for key in ("policy_revision", "rules_revision")}
    protocol = Protocol(**terms["protocol"])
    offered = {"offered": State().offered(protocol)}
    return protocol.to_dict() | {"dropped": None} | offered | revisions


def _differences(before: Any, after: Any, key: str = "") -> Iterator[Change]:
    if isinstance(before or {}, dict) and isinstance(after or {}, dict) and (before or after):
        for name in dict.fromkeys([*(before or ()), *(after or ())]):
            inner = f"{key}.{name}" if key else name
            yield from _differences((before or {}).get(name), (after or {}).get(name), inner)
    elif before != after:
        yield Change(key, before, after)
