"""The commands that issue and revoke tokens."""

from collections.abc import Callable
from typing import Any

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.output import records, report, report_event
from trialalloc.live.state.tokens import USUAL_TOKEN_DAYS
lazy from trialalloc.live.access import ROLES, Holder


def _roles(_: click.Context, __: click.Parameter, begun: str) -> list[str]:
    return [role for role in ROLES if role.startswith(begun)]


def role_option(required: bool) -> Callable[[options.Command], options.Command]:
    meaning = "Such as recruiter or monitor."
    return click.option("--role", required=required, shell_complete=_roles, help=meaning)


site_option = click.option("--site", metavar="[FACTOR=]LEVEL", help="What they are tied to.")


def site_levels(trial: trialalloc.Trial, site: str | None) -> dict[str, str] | None:
    factor, _, level = (site or "").rpartition("=")
    return {factor or trial.protocol.site_factor or "site": level} if site else None


@click.group()
def token() -> None:
    """Issue and revoke tokens for the HTTP service."""


@token.command()
@click.argument("name")
@options.stacked(role_option(required=True), site_option)
@click.option("--days", default=USUAL_TOKEN_DAYS, help="For how long it works.")
@options.stacked(options.reason, options.on_trial)
def issue(trial: trialalloc.Trial, site: str | None, as_json: bool, **arguments: Any) -> None:
    """Issue a token. NAME is who the log will say acted."""
    issued = trial.issue_token(**arguments, site=site_levels(trial, site))
    whose = f"That is {issued.name}'s token, until {issued.expires[:10]}."
    words = f"{issued.token}\n{whose} It cannot be shown again."
    report(issued, as_json, lambda _: click.echo(f"{words}\nReceipt: {issued.receipt}"))


@token.command()
@click.argument("name")
@options.stacked(options.reason, options.on_trial)
def revoke(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Revoke a token, with immediate effect."""
    report_event(trial.revoke_token(**arguments), as_json)


@token.command()
@click.argument("name")
@options.stacked(options.reason, options.on_trial)
def reinstate(trial: trialalloc.Trial, as_json: bool, **arguments: Any) -> None:
    """Let a token work again after a restore."""
    report_event(trial.reinstate_token(**arguments), as_json)


@token.command("list")
@options.on_trial
def list_tokens(trial: trialalloc.Trial, as_json: bool, **_: Any) -> None:
    """List who has had one."""
    report_holders("tokens", trial.tokens(), as_json)


def report_holders(name: str, holders: list[Holder], as_json: bool) -> None:
    rows = [
        {
            "name": h.name,
            "role": h.role,
            "site": ", ".join(h.site.values()),
            "state": "revoked" if h.revoked else "suspended" if h.suspended else "in use",
        }
        | ({"until": (h.expires or "")[:10]} if name == "tokens" else {})
        for h in holders
    ]
    report({name: holders}, as_json, lambda _: records(rows, labels=4, otherwise="There are none."))
