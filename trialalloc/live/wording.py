"""Events in words. A blinded view of one lacks some data, and so has fewer words."""

from typing import Any

from trialalloc.ledger.events import Event
from trialalloc.live import kinds


def describe(event: Event) -> str:
    """What its actor did, and why."""
    return _deed(event.kind, event.data) + f": {event.reason}" * bool(event.reason)


def _deed(kind: str, data: dict[str, Any]) -> str:
    who = data.get("participant")
    match kind:
        case kinds.CREATED:
            return "started the trial"
        case kinds.AMENDED:
            cause = "driven by outcomes" if data["outcome_driven"] else "not driven by outcomes"
            return f"amended the protocol's {', '.join(data['changed'])} ({cause})"
        case kinds.ALLOCATED | kinds.ENTERED:
            details = [f"number {data['number']}", *map("=".join, data["factors"].items())]
            details += [f"{arm} unavailable" for arm in data.get("unavailable", ())]
            details += [f"on {data['at']}"] if data.get("at") else []
            verb = "allocated" if kind == kinds.ALLOCATED else "entered an allocation elsewhere of"
            verb = "took back the lost allocation of" if data.get("recovered") else verb
            return f"{verb} {who} to {data.get('arm') or data['code']} ({', '.join(details)})"
        case kinds.ENTRY_CORRECTED:
            date = f", on {data['at']}" if data["at"] else ""
            return (
                f"corrected {who}'s entered allocation to {data.get('arm') or data['code']}{date}"
            )
        case kinds.REFUSED:
            arms = ", ".join(data.get("unavailable", ())) or "an arm"
            return f"asked to allocate {who} with {arms} unavailable, and was refused"
        case kinds.UNBLINDED if data.get("elsewhere"):
            return f"recorded that {who} had been unblinded"
        case kinds.LOCKED if data.get("pending"):
            return f"locked the trial, with {data['pending']:,} outcomes still pending"
        case kinds.RESTORED:
            return f"restored the trial from a backup. {gap_in_words(data).rstrip('.')}"
        case kinds.REPORTED | kinds.CORRECTED:
            outcome = data["outcome"] + f" (on {data['occurred']})" * bool(data["occurred"])
            if kind == kinds.REPORTED:
                return f"recorded {who} as {outcome}"
            return f"corrected {who} from {data['previous']} to {outcome}"
        case kinds.AVAILABILITY:
            state = "available" if data["available"] else "unavailable"
            return f"made {data.get('arm', 'an arm')} {state} {levels_in_words(data['where'])}"
        case kinds.IN_ERROR:
            informs = "informs" if data["informs"] else "does not inform"
            analysed = "is analysed" if data["analysed"] else "is not analysed"
            return f"flagged {who} as randomised in error ({informs} the policy, {analysed})"
        case kinds.RESTRATIFIED:
            return (
                f"gave {who}'s true levels as {', '.join(map('='.join, data['factors'].items()))}"
            )
        case kinds.RECEIVED:
            return f"recorded that {who} received {data.get('treatment', 'another treatment')}"
        case kinds.STOPPED:
            choice = f" selected {data['arm']} and" if data else ""
            return f"asked for an allocation; the policy{choice} ended enrolment"
        case kinds.LOOKED:
            findings = _findings(data) if "drop" in data else ""
            return ". ".join(
                [f"looked at {data['outcomes']} outcomes{findings}", *data.get("faults", ())]
            )
        case kinds.DECIDED if data:
            verb = "accepted" if data["accepted"] else "declined"
            return f"{verb} the advice to {advice_in_words(data)}"
        case kinds.ISSUED:
            site = f" {levels_in_words(data['site'])}" * bool(data["site"])
            return f"issued a token to {data['name']}, as {data['role']}{site}"
    return _PLAIN.get(kind, f"{kind} the trial").format(**data)


_PLAIN = {
    kinds.DECIDED: "decided on a look's advice",
    kinds.WITHDRAWN: "recorded that {participant} withdrew",
    kinds.REINSTATED: "took the flag {flag} off {participant}",
    kinds.UNBLINDED: "unblinded {participant}",
    kinds.ACCESSED: "had unblinded access, for {what}",
    kinds.IMPORTED: "imported {rows} {what}",
    kinds.REDACTED: "erased the reason for event {event}",
    kinds.REVOKED: "revoked the token of {name}",
    kinds.TOKEN_REINSTATED: "reinstated the token of {name}",
    kinds.BACKED_UP: "made a backup",
    kinds.COPIED: "made this copy of the first {kept} events, paused it and suspended its tokens",
}


def _findings(data: dict[str, Any]) -> str:
    chances = "; ".join(
        f"P({claim}): {', '.join(f'{arm} {p:.4f}' for arm, p in by_arm.items())}"
        for claim, by_arm in data["chances"].items()
    )
    verb = "applied" if data["applied"] else "advised"
    return f" ({chances or 'too few'}), and {verb}: {advice_in_words(data)}"


def advice_in_words(found: dict[str, Any]) -> str:
    steps = [f"drop {arm}" for arm in found["drop"]]
    steps += [f"stop for {found['ending']}"] * bool(found["ending"])
    steps += [f"select {found['arm']}"] * bool(found["arm"])
    return ", ".join(steps) or "continue"


def gap_in_words(restore: dict[str, Any]) -> str:
    kept = restore["kept"]
    if restore["lost_to"]:
        last = restore["lost_to"].partition("-")[0]
        return f"The original's events {kept + 1} to {last} were lost, and any after them."
    if restore["checked"]:
        return f"It held the original's first {kept} events, and every receipt that was given."
    return f"With no receipt, nobody knows how much was lost after event {kept}."


def levels_in_words(levels: dict[str, str]) -> str:
    return f"at {', '.join(map('='.join, levels.items()))}" if levels else "everywhere"


FLAGS_IN_WORDS = {
    kinds.ENTERED: "allocated elsewhere",
    kinds.IN_ERROR: "randomised in error",
    kinds.RESTRATIFIED: "in the wrong stratum",
    kinds.RECEIVED: "given another treatment",
    kinds.WITHDRAWN: "withdrawn",
    kinds.UNBLINDED: "unblinded",
}


def status_in_words(status: Any) -> list[str]:
    """What needs attention, beyond the counts."""
    lines = list(status.faults)
    if status.is_backup:
        lines += ["This is a backup. To put it to use, see: trialalloc restore --help"]
    for restore in status.restores:
        event = restore["receipt"].partition("-")[0]
        lines += [f"Restored from a backup in event {event}. {gap_in_words(restore)}"]
    if status.ending:
        lines += [
            f"Enrolment has ended, by {status.ending}. Selected: {status.selected or 'no arm'}."
        ]
    if status.dropped:
        lines += [f"Dropped: {', '.join(status.dropped)}."]
    for shortage in status.unavailable or ():
        arm = shortage.get("arm", "at least one arm")
        lines += [f"Unavailable {levels_in_words(shortage['where'])}: {arm}."]
    if status.advice and not status.ending:
        lines += [f"Awaiting a decision (trialalloc decide): {advice_in_words(status.advice)}."]
    if status.look_due:
        lines += ["A look is due: trialalloc look"]
    if status.overdue:
        lines += [f"Overdue outcomes: {status.overdue:,}. To list them: trialalloc overdue"]
    if status.restricted or status.refused:
        lines += [
            f"Allocated with an arm unavailable: {status.restricted:,}. Refused for want of an "
            f"arm: {status.refused:,}."
        ]
    if status.flags:
        flags = (f"{count:,} {FLAGS_IN_WORDS[flag]}" for flag, count in status.flags.items())
        lines += [f"Flagged: {', '.join(flags)}."]
    return lines
