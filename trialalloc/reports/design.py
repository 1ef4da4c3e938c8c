"""One self-contained page on a simulation, for a funder or a regulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trialalloc.analysis.from_simulation import Accuracy, accuracy_of
from trialalloc.decision.design import Design
from trialalloc.decision.verdict import RERUN
from trialalloc.progress import Progress, unreported
from trialalloc.protocol import Protocol
from trialalloc.reports import design_plots
from trialalloc.reports.pages import render
from trialalloc.reports.specification import specification
from trialalloc.simulation.benefit import benefit_for, benefit_in, best_arm, share_on_best
from trialalloc.simulation.courses import Courses, courses_of
from trialalloc.simulation.curves import curve_of, nulls_of, scaled_effects
from trialalloc.simulation.parallel import RunOptions
from trialalloc.simulation.results import Result, baselines
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.scenario import Scenario
from trialalloc.simulation.simulate import Simulation, source_for
from trialalloc.simulation.summarising import verdict_runs
from trialalloc.simulation.verdicts import method_of
from trialalloc.statistics.moments import Estimate

CURVE_RUNS = 5_000
CURVE_PARTICIPANTS = 3_000_000  # for each point
FEWEST_CURVE_RUNS = 200
CURVE_VERDICT_RUNS = 500  # Re-randomisation is slow, and holds its alpha by construction.


@dataclass(frozen=True)
class Case:
    """One design in one scenario."""

    protocol: Protocol
    result: Result
    benefit: Estimate | None
    gain: float | None  # in benefit, over equal allocation with the same looks
    on_best: Estimate | None
    courses: Courses
    accuracies: list[Accuracy]


def design_report(simulation: Simulation, *, progress: Progress = unreported) -> str:
    """Write a simulation up. The designs are run again, for the curves and the distributions.

    Args:
        simulation: From `simulate`.
        progress: A function that is told the share of the work that is done.

    Returns:
        A self-contained HTML page.
    """
    runners = [Runner(Design(each)) for each in simulation.protocols]
    designs, first = [each.design for each in runners], simulation.protocols[0]
    affordable = max(CURVE_PARTICIPANTS // first.size, FEWEST_CURVE_RUNS)
    runs = min(simulation.runs or CURVE_RUNS, CURVE_RUNS, affordable)
    judged = min(CURVE_VERDICT_RUNS, max(affordable // 20, FEWEST_CURVE_RUNS // 4), runs)
    options = RunOptions.checked(runs, simulation.seed or 0, None, progress, verdict_runs=judged)
    nulls = nulls_of(simulation.scenarios[0], first)
    scaled = next(filter(None, (scaled_effects(each, first) for each in simulation.scenarios)), [])
    by_design, errors, powers = [], {}, {}
    for place, runner in enumerate(runners):
        by_design.append(cases := _cases(simulation, runner, place))
        name, part = cases[0].result.design, options.part(place, len(runners))
        if len(nulls) > 1:  # A single one is in the table.
            shown = _ends_and_middle(nulls) if method_of(runner.design) == RERUN else nulls
            errors[name] = curve_of(runner, shown, first, part.part(0, 2), of_errors=True)
        if not any(case.result.is_inflated for case in cases):
            powers[name] = curve_of(runner, scaled, first, part.part(1, 2), of_errors=False)
    sections = [
        {"scenario": scenario, "cases": own, "plots": _plots(own, first)}
        for scenario, *own in zip(simulation.scenarios, *by_design, strict=True)
    ]
    return render(
        "design.html",
        simulation=simulation,
        designs=designs,
        described={
            design: specification(design)
            for place, design in enumerate(designs)
            if not place or _baseline_of(simulation, place) != place
        },
        benefit=benefit_for(first),
        sections=sections,
        null_plot=design_plots.error_curves(errors, first) if errors else None,
        power_plot=design_plots.power_curves(powers, scaled, first)
        if any(powers.values())
        else None,
        curve_runs=sorted({verdict_runs(each, method_of(each), options) for each in designs}),
    )


def _ends_and_middle(nulls: list[Scenario]) -> list[Scenario]:
    """Re-randomisation is exact at every common rate, and slow, so these are enough to show it."""
    return [nulls[place] for place in sorted({0, len(nulls) // 2, len(nulls) - 1})]


def _cases(simulation: Simulation, runner: Runner, place: int) -> list[Case]:
    protocol, seed = runner.design.protocol, simulation.seed or 0
    baseline = _baseline_of(simulation, place)
    results = _results_of(simulation, place)
    usual = None if baseline is None or baseline == place else _results_of(simulation, baseline)
    cases = []
    for position, (scenario, result) in enumerate(zip(simulation.scenarios, results, strict=True)):
        source = source_for(scenario, protocol, simulation.protocols[0])
        # Where hazards are not proportional, no one ratio is the truth.
        is_estimated = baseline != place and not scenario.effect_delay
        case = Case(
            protocol=protocol,
            result=result,
            benefit=benefit_in(result, protocol),
            gain=_gain(result, usual[position], protocol) if usual else None,
            on_best=share_on_best(result, protocol),
            courses=courses_of(runner, source, seed, simulation.runs or 2 * CURVE_RUNS),
            accuracies=accuracy_of(runner, source, seed) if is_estimated else [],
        )
        cases.append(case)
    return cases


def _results_of(simulation: Simulation, place: int) -> list[Result]:
    count = len(simulation.scenarios)
    return simulation.results[place * count : (place + 1) * count]


def _gain(result: Result, usual: Result, protocol: Protocol) -> float | None:
    own, other = benefit_in(result, protocol), benefit_in(usual, protocol)
    return benefit_for(protocol).sign * (own.mean - other.mean) if own and other else None


def _baseline_of(simulation: Simulation, place: int) -> int | None:
    wanted = Design(baselines([simulation.protocols[place]])[0]).protocol
    return next((k for k, each in enumerate(simulation.protocols) if each == wanted), None)


def _plots(cases: Sequence[Case], first: Protocol) -> dict[str, Any]:
    arm = best_arm(cases[0].result, first)
    shown = [case for case in cases if arm in case.protocol.arms]
    paths = {c.result.design: (c.courses.advised, c.protocol.arms.index(arm or "")) for c in shown}
    sizes = {case.result.design: case.courses.sizes for case in cases}
    durations = {c.result.design: c.courses.durations for c in cases}
    unit = f", in {first.followed.unit}" if first.followed else ""
    return {
        "chances": design_plots.chances_over_time(paths, arm) if arm else None,
        "sizes": design_plots.distributions(sizes, "Participants"),
        "durations": design_plots.distributions(durations, f"Duration{unit}"),
    }
