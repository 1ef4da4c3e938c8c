"""The commands for the index engine."""

from typing import Any

import click

import trialalloc
from trialalloc.cli import options
from trialalloc.cli.output import report


@click.group()
def index() -> None:
    """Compute indices, with error bounds."""


@index.command()
@click.option("--successes", default=0, help="Observed so far.")
@click.option("--failures", default=0, help="Observed so far.")
@click.option("--discount", type=float, required=True, help="From 0 to 0.99999.")
@click.option("--tolerance", default=1e-6, help="The most that the bounds may differ by.")
@options.as_json
def gittins(as_json: bool, **arguments: Any) -> None:
    """The Gittins index of an arm with successes and failures."""
    found = trialalloc.index.gittins(**arguments)
    report({"index": found.value, "lower": found.lower, "upper": found.upper}, as_json, print)
