"""The `trialalloc` command. Each subcommand parses, calls the public API, and prints."""

import io
import sys
from typing import Any

import click

from trialalloc.cli import conduct, demo, designing, indices, inspection, planning, replaying
from trialalloc.errors import TrialallocError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TrialallocError as error:
            raise click.ClickException(str(error)) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of a trial's life


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    commands=[
        demo.demo,
        planning.policies,
        planning.new,
        designing.simulate,
        designing.calibrate,
        replaying.replay,
        conduct.init,
        conduct.allocate,
        conduct.outcome,
        conduct.correct,
        conduct.look,
        conduct.decide,
        inspection.status,
        inspection.log,
        inspection.explain,
        inspection.verify,
        indices.index,
        conduct.db,
    ],
)
@click.version_option(package_name="trialalloc")
def main() -> None:
    """Allocate participants to the arms of a clinical trial, and prove how it was done."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # an arm must be shown even in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
