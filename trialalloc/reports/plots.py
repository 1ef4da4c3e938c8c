"""The plots of a design report, as SVG to go inside a page."""

import base64
import io
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trialalloc.policy import Floats
from trialalloc.simulation.results import Result

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "trialalloc",
}


@matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
def trade_off(results: Sequence[Result]) -> str:
    axes = _axes("Expected successes" if results[0].successes else "Mean outcome", "Rejection rate")
    for k, result in enumerate(results):
        benefit, colour = result.successes or result.mean, _colour(k, result)
        assert benefit is not None
        fill = colour if result.power else "white"
        axes.plot(
            benefit.mean,
            result.rejection.mean,
            "o",
            color=colour,
            mfc=fill,
            ms=7,
            label=f" {result.design}",
        )
    axes.set_ylim(0, 1)
    axes.margins(x=0.15)
    return _finished(axes)


@matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
def allocation_over_time(results: Sequence[Result], paths: Sequence[Floats], arm: str) -> str:
    axes = _axes("Participant", f"Mean chance of {arm}")
    for k, (result, path) in enumerate(zip(results, paths, strict=True)):
        axes.plot(
            range(1, len(path) + 1), path, color=_colour(k, result), label=f" {result.design}"
        )
    axes.set_ylim(0, 1)
    return _finished(axes)


@matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
def error_over_null(designs: Sequence[Sequence[Result]], level: float) -> str:
    axes = _axes(
        "Success rate common to the arms" if designs[0][0].successes else "Common mean",
        "Type I error",
    )
    for k, results in enumerate(designs):
        rates = [next(iter(result.truth.values())) for result in results]
        errors, bars = zip(*((r.rejection.mean, 2 * r.rejection.se) for r in results), strict=True)
        label = f" {results[0].design}"
        axes.errorbar(
            rates, errors, bars, marker="o", ms=3, color=_colour(k, results[0]), label=label
        )
    axes.axhline(level, color="black", linestyle=":", linewidth=1)
    axes.set_ylim(bottom=0)
    return _finished(axes)


def _colour(position: int, result: Result) -> str:
    return "#777777" if result.design == "equal allocation" else COLOURS[position % len(COLOURS)]


def _axes(x: str, y: str) -> Axes:
    axes = Figure(figsize=(6.4, 3), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.grid(axis="y", color="0.92")
    return axes


def _finished(axes: Axes) -> str:
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    svg, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
