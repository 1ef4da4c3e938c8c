"""One self-contained page on a simulation, for a protocol's appendix."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np

from trialalloc.decision.design import Design
from trialalloc.errors import InvalidInputError
from trialalloc.index.waiting import Progress, unreported
from trialalloc.policy import Floats
from trialalloc.reports import plots
from trialalloc.simulation.runner import Runner
from trialalloc.simulation.scenario import Scenario
from trialalloc.simulation.simulate import Simulation, simulate, world_for
from trialalloc.simulation.worlds import true_means

PATH_PARTICIPANTS = 300_000
NULL_RUNS = 20_000


def design_report(simulation: Simulation, *, progress: Progress = unreported) -> str:
    """The HTML. It runs the designs again, for the plots over time and over the null."""
    designs, count = [Design(each) for each in simulation.protocols], len(simulation.scenarios)
    sections = []
    for position, scenario in enumerate(simulation.scenarios):
        results, first = simulation.results[position::count], designs[0].protocol
        best = first.arms[true_means(world_for(scenario, first, first)).argmax()]
        paths = [_path(design, scenario, simulation, best) for design in designs]
        charts = plots.trade_off(results), plots.allocation_over_time(results, paths, best)
        sections.append({"scenario": scenario, "results": results, "plots": charts})
    nulls, null_runs = _nulls(simulation), min(simulation.runs or NULL_RUNS, NULL_RUNS)
    effort: dict[str, Any] = {
        "runs": null_runs,
        "seed": simulation.seed,
        "exact": simulation.runs is None,
    }
    errors = simulate(
        simulation.protocols, scenarios=nulls, baseline=False, progress=progress, **effort
    ).results
    by_design = [errors[first : first + len(nulls)] for first in range(0, len(errors), len(nulls))]
    loader = jinja2.PackageLoader("trialalloc.reports", ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("design.html").render(
        simulation=simulation,
        designs=[(design, dict(_flat(design.protocol.to_dict()))) for design in designs],
        sections=sections,
        null_plot=plots.error_over_null(by_design, designs[0].protocol.analysis.alpha),
        null_runs=null_runs,
        flat=lambda scenario: dict(_flat(scenario.model_dump(exclude_none=True))),
        versions={name: version(name) for name in ("trialalloc", "numpy", "scipy", "numba")}
        | {"Python": platform.python_version()},
        date=datetime.now(UTC).date(),
    )


def _path(design: Design, scenario: Scenario, simulation: Simulation, arm: str) -> Floats:
    """The mean chance of one arm at each step, over the runs that get that far."""
    protocol, first = design.protocol, simulation.protocols[0]
    runs = min(max(PATH_PARTICIPANTS // protocol.size, 20), 5_000)
    world = world_for(scenario, protocol, first)
    advised = Runner(design).run(world, simulation.seed or 0, 0, runs, trace=True).advised
    advised = advised[advised.any(axis=1)]
    position = protocol.arms.index(arm) if arm in protocol.arms else first.arms.index(arm)
    return np.asarray(advised[:, position] / advised.sum(axis=1))


def _nulls(simulation: Simulation) -> list[Scenario]:
    """The first scenario with equal arms, at each rate that its drift and effects allow."""
    scenario, first, nulls = simulation.scenarios[0], simulation.protocols[0], []
    key, values = (
        ("means", sorted(set(scenario.means)))
        if scenario.means
        else ("rates", np.arange(1, 10) / 10)
    )
    for value in [*values, (scenario.means or scenario.rates or ())[0]]:
        null = scenario.replace(**{key: [float(value)] * len(first.arms)})
        try:
            world_for(null, first, first)
        except InvalidInputError:
            continue
        nulls += [null] * (null not in nulls)
    return sorted(nulls, key=lambda null: getattr(null, key))


def _flat(keys: dict[str, Any], prefix: str = "") -> Any:
    for key, value in keys.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield from [(prefix + key, ", ".join(map(str, value)))] * bool(value)
        else:
            yield prefix + key, value
