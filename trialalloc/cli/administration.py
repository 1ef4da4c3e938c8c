"""The commands that look after the database, tokens and the HTTP service."""

from __future__ import annotations

from typing import Any

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.output import records, report, report_event

SHUTDOWN_SECONDS = 5  # for requests in progress, any of which is safe to repeat


@click.group()
def db() -> None:
    """Look after the database."""


@db.command()
@options.stacked(options.database, options.as_json)
def upgrade(db: str, as_json: bool) -> None:
    """Bring an older release's database up to date."""
    before, after = trialalloc.upgrade_database(db)
    done = "Already up to date" if before == after else f"Upgraded from schema {before}"
    words = f"{done}: schema {after}."
    report({"before": before, "after": after}, as_json, lambda _: click.echo(words))


@click.group()
def token() -> None:
    """Issue and revoke tokens for the HTTP service."""


@token.command()
@click.argument("name")
@click.option(
    "--role",
    required=True,
    type=click.Choice(["recruiter", "assessor", "pharmacist", "statistician", "monitor"]),
)
@click.option("--site", metavar="[FACTOR=]LEVEL", help='What they are tied to. FACTOR is "site".')
@options.stacked(options.reason, options.on_trial)
def issue(trial: trialalloc.Trial, site: str | None, as_json: bool, **arguments: Any) -> None:
    """Issue a token. NAME is who the log will say acted."""
    factor, _, level = (site or "").rpartition("=")
    issued = trial.issue_token(**arguments, site={factor or "site": level} if site else None)
    words = f"{issued.token}\nThat is {issued.name}'s token. It cannot be shown again."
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
    holders = trial.tokens()
    rows = [
        {
            "name": h.name,
            "role": h.role,
            "site": ", ".join(h.site.values()),
            "state": "revoked" if h.revoked else "suspended" if h.suspended else "in use",
        }
        for h in holders
    ]
    report(
        {"tokens": holders}, as_json, lambda _: records(rows, labels=4, otherwise="There are none.")
    )


@click.command()
@click.option("--host", default="127.0.0.1", help="Beyond loopback, put TLS in front of it.")
@click.option("--port", default=8000, type=click.IntRange(0, 65_535))
@click.option("--without-key", is_flag=True, help="Start even if a trial could not allocate.")
@options.stacked(options.database, options.key_file)
def serve(host: str, port: int, db: str, key_file: str | None, without_key: bool) -> None:
    """Serve the database's trials over HTTP, to holders of tokens."""
    try:
        import uvicorn

        from trialalloc.service import create_app
    except ImportError:
        raise click.ClickException("serve needs trialalloc's server extra.") from None
    app = create_app(db, key_file=key_file, needs_keys=not without_key)
    uvicorn.run(
        app, host=host, port=port, access_log=False, timeout_graceful_shutdown=SHUTDOWN_SECONDS
    )


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script for completing commands in a shell.

    For example, put this in ~/.bashrc: eval "$(trialalloc completion bash)"
    """
    from click.shell_completion import get_completion_class

    kind: Any = get_completion_class(shell)
    click.echo(kind(context.find_root().command, {}, "trialalloc", "_TRIALALLOC_COMPLETE").source())
