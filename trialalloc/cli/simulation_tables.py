"""Simulations and calibrations, as tables."""

import json
import math
from typing import Any

import click

import trialalloc
from trialalloc.cli.output import paragraph, records, table
lazy from trialalloc.simulation.benefit import benefit_for, benefit_in, best_arm

LONGEST_NAME = 22  # so that a table of results keeps within 100 columns
_FURTHER = {
    "rejects": "rejection",
    "under null": "rejection_under_null",
    "picks best": "picks_best",
    "imbalance": "imbalance",
    "guessed": "predictability",
}


def show_simulation(simulation: trialalloc.Simulation, details: bool = False) -> None:
    count = len(simulation.scenarios)
    is_exact = simulation.runs is None
    runs = "" if is_exact else f"{simulation.runs:,} runs with seed {simulation.seed}."
    click.echo("Exact results." if is_exact else f"{runs} Monte Carlo errors are in brackets.")
    first = simulation.protocols[0]
    outcome = first.outcome
    direction = f"; a lower {outcome.mean_name} is better" if outcome.better == "lower" else ""
    for position, scenario in enumerate(simulation.scenarios):
        results = simulation.results[position::count]
        truth = ", ".join(f"{arm} {value:g}" for arm, value in results[0].truth.items())
        scale = f"{outcome.ratio_name}s" if hasattr(outcome, "ratio_name") else "on average"
        click.echo()
        paragraph(f"Scenario: {scenario.label} ({scale} {truth}{direction}).")
        click.echo()
        records([_headline(place, each, first) for place, each in enumerate(results, 1)])
        click.echo()
        if details:
            _show_details(results)
        show_endings(results)
    click.echo()
    for place, result in enumerate(simulation.results[::count], 1):
        label = f"Design {place}: " if len(result.design) > LONGEST_NAME else ""
        paragraph(label + _verdict_in_words(result, simulation.runs), hanging="    ")
    tests = " or the ".join(dict.fromkeys(result.test for result in simulation.results))
    further = f'"Rejects" is how often the {tests} does so, and "under null" is its error.'
    click.echo()
    paragraph(
        "The type I error is found with every arm made as good as control. "
        + (further if details else "For more, give --details or --report.")
    )


def _headline(place: int, result: Any, first: trialalloc.Protocol) -> dict[str, str]:
    row = {
        "design": result.design if len(result.design) <= LONGEST_NAME else f"design {place}",
        "size": f"{result.enrolled.mean:.1f}".removesuffix(".0"),
    }
    if len(set(result.truth.values())) > 1 or first.analysis.margin:
        row["power"] = figure_in_words(result.power)
    row["type I error"] = figure_in_words(result.type_i_error)
    if first.followed:
        row["duration"] = figure_in_words(result.duration)
    else:
        row[benefit_for(first).name] = figure_in_words(benefit_in(result, first))
    if best_arm(result, first):
        row["on best arm"] = f"{result.share[best_arm(result, first)].mean:.1%}"
    return row


def _show_details(results: list[Any]) -> None:
    """Each figure has a row, so that any number of arms will fit."""
    rows = {name: [getattr(each, own) for each in results] for name, own in _FURTHER.items()}
    rows |= {name: [getattr(each, name) for each in results] for name in ("successes", "events")}
    for arm in dict.fromkeys(arm for each in results for arm in each.share):
        rows[f"share on {arm}"] = [each.share.get(arm) for each in results]
        rows[f"bias on {arm}"] = [each.bias.get(arm) for each in results]
    lines = ([name, *map(figure_in_words, own)] for name, own in rows.items() if any(own))
    table(["", *(each.design for each in results)], lines)
    click.echo()


def _verdict_in_words(result: Any, runs: int | None) -> str:
    if result.no_verdict:
        words = f"{result.design} has no verdict. {result.no_verdict}"
    else:
        judged = f", in {result.verdict_runs:,} runs" if result.verdict_runs != runs else ""
        words = f"{result.design} is judged by the {result.verdict}{judged}."
    if result.is_inflated:
        words += " That test does not hold its alpha here, so it is given no power."
    if worst := result.worst_type_i_error:
        words += (
            f" At worst the {result.test} has a type I error of {worst.value:.4f}, at "
            f"{worst.rate:g}."
        )
    return words


def show_endings(results: list[Any]) -> None:
    for result in results:
        notes = [
            f"ended in {why} in {figure_in_words(p)}" for why, p in result.stopped.items() if p.mean
        ]
        notes += [
            f"selected {arm} in {figure_in_words(p)}"
            for arm, p in result.selected.items()
            if p.mean
        ]
        if result.false_superiority.mean:
            false = figure_in_words(result.false_superiority)
            notes.append(f"under the null would claim superiority in {false}")
        if drifting := result.type_i_error_under_drift:
            notes.append(f"with drift has a type I error of {figure_in_words(drifting)}")
        if result.found_better:
            found = (
                f"{arm} in {figure_in_words(p)}" for arm, p in result.found_better.items() if p.mean
            )
            notes.append(f"found better {', '.join(found) or 'no arm'}")
            notes.append(f"was wrong about some arm in {figure_in_words(result.familywise_error)}")
        if result.power_for_all:
            notes.append(f"found every better arm in {figure_in_words(result.power_for_all)}")
        if result.turned_away.mean:
            notes.append(
                f"turned away {figure_in_words(result.turned_away)} people while it waited"
            )
        if notes:
            paragraph(f"{result.design} {'; '.join(notes)}.")


def show_calibration(found: trialalloc.Calibration) -> None:
    if found.errors is None:
        paragraph(
            f"Nothing within the limits holds the type I error at {found.level:g} and has any "
            "--power asked for. Try a higher --max-size, or a floor on the probabilities."
        )
        return
    setting = f"alpha = {found.alpha} under [analysis]"
    if found.alpha is None:
        thresholds = {"inferiority": found.inferiority, "superiority": found.superiority}
        stated = (f"{key} = {json.dumps(value)}" for key, value in thresholds.items() if value)
        setting = f"{' and '.join(stated)} under [stopping]"
    critical = (
        ""
        if found.critical_value is None
        else f" That is a critical z of {found.critical_value:.3f}."
    )
    if found.is_unchanged:
        paragraph(f"With size = {found.size}, the {found.verdict} needs no tuning.")
    else:
        paragraph(f"With size = {found.size}, set {setting}.{critical}")
    click.echo()
    records(
        [
            {"null scenario": name, "type I error": figure_in_words(error)}
            for name, error in found.errors.items()
        ]
    )
    click.echo()
    how = (
        "Computed exactly"
        if found.seed is None
        else f"Tuned with seed {found.seed}, and checked on fresh runs"
    )
    if found.is_unchanged and found.seed is not None:
        how = f"Checked with seed {found.seed}"
    verdict = "holds" if found.holds else "does NOT hold; use more runs"
    power = f" The power is {figure_in_words(found.power)}." if found.power else ""
    paragraph(f"{how}: the alpha of {found.level:g} {verdict}.{power}")


def figure_in_words(estimate: Any) -> str:
    """The mean, to the first digit of its error."""
    if estimate is None:
        return ""
    if estimate.se == 0:
        return f"{estimate.mean:.4f}"
    digits = min(max(-math.floor(math.log10(estimate.se)), 0), 5)
    return f"{estimate.mean:.{digits}f} ({estimate.se:.{digits}f})"
