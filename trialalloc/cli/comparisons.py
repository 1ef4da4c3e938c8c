"""Simulations and replays, as tables."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import groupby
from typing import Any

import click

import trialalloc
from trialalloc.cli.output import paragraph, records, table
from trialalloc.text import quoted

STEPS_SHOWN = 30


def show_simulation(simulation: trialalloc.Simulation) -> None:
    exact, is_normal = simulation.runs is None, simulation.results[0].mean is not None
    measure, kind = ("mean", "means") if is_normal else ("successes", "rates")
    columns = {measure: measure, "rejects": "rejection", "type I error": "type_i_error"}
    click.echo(
        "Exact results." if exact else f"{simulation.runs:,} runs with seed {simulation.seed}."
    )
    scenarios = defaultdict(list)
    for result in simulation.results:
        scenarios[frozenset(result.truth.items())].append(result)
    for results in scenarios.values():
        truth = ", ".join(f"{arm} {value:g}" for arm, value in results[0].truth.items())
        paragraph(f"True {kind}: {truth}.")
        _show_results(results, columns)
    for design, worst in dict.fromkeys(
        (r.design, r.worst_type_i_error) for r in simulation.results
    ):
        if worst:
            paragraph(
                f"{design}: worst type I error {worst.value:.4f}, at a rate of {worst.rate:g}."
            )
    tests = " or the ".join(dict.fromkeys(result.test for result in simulation.results))
    paragraph(
        "Monte Carlo errors are in brackets. "
        * (not exact)
        + f'"Rejects" is how often the {tests} does so; it cannot when an arm is empty. "Type I '
        'error" is the same, were every arm as good as control. Adaptive allocation can raise that '
        "above the nominal level."
    )


def show_replay(replay: trialalloc.Replay) -> None:
    meanings = (f"{quoted(value)} as {meaning}" for value, meaning in replay.meanings.items())
    paragraph(f"As recorded{', reading ' * bool(replay.meanings)}{', '.join(meanings)}:")
    click.echo()
    records([{"arm": arm, **_recorded(tally)} for arm, tally in replay.recorded.items()])
    if replay.results:
        click.echo(f"\nReplayed {replay.runs:,} times with seed {replay.seed}:")
        binary = {"successes": "successes", "success rate": "success_rate"}
        _show_results(replay.results, {"mean": "mean"} if replay.results[0].mean else binary)
        paragraph(f"Brackets give the error of the replay, not of the trial. {replay.assumes}")
    else:
        for shadow in replay.shadows:
            _show_shadow(shadow)
        click.echo()
        paragraph(replay.assumes)


def _recorded(tally: Any) -> dict[str, Any]:
    if hasattr(tally, "mean"):
        return {name: getattr(tally, name) for name in ("observed", "mean", "sd", "missing")}
    known = tally.successes + tally.failures
    rate = f"{tally.successes / known:.4f}" if known else ""
    return {
        "successes": f"{tally.successes}/{known}",
        "missing": tally.missing,
        "success rate": rate,
    }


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
    for result in results:
        if chosen := [f"{arm} in {p.mean:.1%}" for arm, p in result.selected.items() if p.mean]:
            paragraph(f"{result.design} stopped and selected {', '.join(chosen)} of runs.")


def _figure(estimate: Any) -> str:
    """The mean, to the first digit of its error."""
    if estimate.se == 0:
        return f"{estimate.mean:.4f}"
    digits = min(max(-math.floor(math.log10(estimate.se)), 0), 5)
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
