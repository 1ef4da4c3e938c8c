"""Simulations and replays, as tables."""

from __future__ import annotations

import math
from itertools import groupby
from typing import Any

import click

import trialalloc
from trialalloc.cli.output import paragraph, table
from trialalloc.text import quoted

STEPS_SHOWN = 30


def show_simulation(simulation: trialalloc.Simulation) -> None:
    rates = ", ".join(f"{arm} {rate:g}" for arm, rate in simulation.results[0].rates.items())
    paragraph(f"{simulation.runs:,} runs with seed {simulation.seed}. True rates: {rates}.")
    columns = {"successes": "successes", "rejects": "rejection", "type I error": "type_i_error"}
    _show_results(simulation.results, columns)
    tests = " or the ".join(dict.fromkeys(result.test for result in simulation.results))
    paragraph(
        f'Monte Carlo errors are in brackets. "Rejects" is how often the {tests} does so; '
        'it cannot when an arm is empty. "Type I error" is the same, were every arm as good as '
        "control. Adaptive allocation can raise that above the nominal level."
    )


def show_replay(replay: trialalloc.Replay) -> None:
    meanings = (f"{quoted(value)} as {meaning}" for value, meaning in replay.meanings.items())
    paragraph(f"As recorded, reading {', '.join(meanings)}:")
    click.echo()
    rows = []
    for arm, counts in replay.recorded.items():
        known = counts.successes + counts.failures
        rate = f"{counts.successes / known:.4f}" if known else ""
        rows.append([arm, f"{counts.successes}/{known}", counts.missing, rate])
    table(["arm", "successes", "missing", "success rate"], rows)
    if replay.results:
        click.echo(f"\nReplayed {replay.runs:,} times with seed {replay.seed}:")
        _show_results(replay.results, {"successes": "successes", "success rate": "success_rate"})
        paragraph(f"Brackets give the error of the replay, not of the trial. {replay.assumes}")
    else:
        for shadow in replay.shadows:
            _show_shadow(shadow)
        click.echo()
        paragraph(replay.assumes)


def _show_results(results: list[Any], columns: dict[str, str]) -> None:
    for arms, group in groupby(results, lambda result: tuple(result.share)):
        rows = [
            [
                result.design,
                f"{result.enrolled.mean:.1f}".removesuffix(".0"),
                *(_figure(getattr(result, name)) for name in columns.values()),
                *(f"{share.mean:.1%}" for share in result.share.values()),
            ]
            for result in group
        ]
        click.echo()
        table(["design", "size", *columns, *(f"on {arm}" for arm in arms)], rows)
    click.echo()


def _figure(estimate: Any) -> str:
    """The mean, to the first digit of its error."""
    digits = min(max(-math.floor(math.log10(estimate.se or 1e-3)), 0), 5)
    return f"{estimate.mean:.{digits}f} ({estimate.se:.{digits}f})"


def _show_shadow(shadow: Any) -> None:
    click.echo()
    paragraph(
        f"Over {len(shadow.steps):,} participants, {shadow.design} would have given the recorded "
        f"arm a mean chance of {shadow.agreement:.1%}:"
    )
    if not shadow.steps:
        return
    click.echo()
    rows = [
        [step.number, step.arm, step.outcome, *(f"{p:.1%}" for p in step.probabilities.values())]
        for step in shadow.steps[:STEPS_SHOWN]
    ]
    chances = (f"chance of {arm}" for arm in shadow.steps[0].probabilities)
    table(["number", "recorded arm", "outcome", *chances], rows, labels=3)
    if len(shadow.steps) > STEPS_SHOWN:
        click.echo(f"... and {len(shadow.steps) - STEPS_SHOWN:,} more. --json lists them all.")
