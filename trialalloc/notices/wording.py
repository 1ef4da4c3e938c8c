"""What each notice says. They are made from a pooled view, and hold no arm and no reason."""

from collections.abc import Iterator
from dataclasses import dataclass

from trialalloc.ledger.events import Event
from trialalloc.live.dates import in_words
from trialalloc.live.events.allocations import Allocated, Refused
from trialalloc.live.events.deviations import Unblinded
from trialalloc.live.events.looks import Looked
from trialalloc.live.events.packs import PackGiven, PacksMoved
from trialalloc.live.trial import Trial

RANDOMISATION, UNBLINDING, LOW_STOCK, LOOK = "randomisation", "unblinding", "low-stock", "look"
KINDS = (RANDOMISATION, UNBLINDING, LOW_STOCK, LOOK)


@dataclass(frozen=True)
class Notice:
    id: str  # It is the same if the notice is sent again.
    trial: str
    kind: str
    site: str
    subject: str
    text: str
    participant: str | None = None


def notices_of(trial: Trial, event: Event) -> Iterator[Notice]:
    if event.kind == Looked.kind:
        text = f"An interim look was taken on {in_words(event.time)}."
        if trial.status().is_held:
            text += " Allocation is on hold until a decision on it is recorded."
        yield _notice(trial, event.receipt, LOOK, "", "a look was taken", text)
    if event.kind == Refused.kind and event.data.get("lacked_packs"):
        site = trial.protocol.site_in(event.data["factors"])
        text = "Someone could not be randomised, for want of packs."
        yield _notice(trial, event.receipt, LOW_STOCK, site, "a refusal for want of packs", text)
    if event.kind not in (Allocated.kind, Unblinded.kind, PackGiven.kind, PacksMoved.kind):
        return
    person = trial.find(event.data["participant"]) if "participant" in event.data else None
    if person and event.kind != PackGiven.kind:
        is_new = event.kind == Allocated.kind
        kind, done = (RANDOMISATION, "randomised") if is_new else (UNBLINDING, "unblinded")
        text = f"{person.participant} was {done} by {event.actor} on {in_words(event.time)}."
        site = trial.protocol.site_in(event.data["factors"]) if is_new else person.site
        subject = f"a participant was {done}"
        yield _notice(trial, event.receipt, kind, site, subject, text, person.participant)
    if trial.protocol.packs and event.kind != Unblinded.kind:
        for stock in trial.stock(person.site if person else event.data.get("site") or None):
            if stock.is_low:
                text = f"Packs ready to give: {stock.available}. On their way: {stock.awaited}."
                yield _notice(trial, event.receipt, LOW_STOCK, stock.site or "", "low stock", text)


def look_due(trial: Trial) -> Notice | None:
    status = trial.status()
    if not status.look_due:
        return None
    text = "An interim look is due. The next randomisation will take it, unless you do first."
    return _notice(trial, status.receipt, LOOK, "", "a look is due", text)


def _notice(
    trial: Trial,
    receipt: str,
    kind: str,
    site: str,
    subject: str,
    text: str,
    participant: str | None = None,
) -> Notice:
    practice = " (practice)" if trial.protocol.practice else ""
    subject = f"{trial.name}{practice}: {subject}{f' at {site}' if site else ''}"
    name = f"{receipt} {subject}"
    return Notice(name, trial.name, kind, site, subject, f"{text}\nReceipt: {receipt}", participant)
