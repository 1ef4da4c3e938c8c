"""One self-contained page on an analysis."""

import numpy as np

from trialalloc.analysis import summary
from trialalloc.analysis.analyse import Analysis
from trialalloc.analysis.significance import extremes_in
from trialalloc.decision.verdict import RERUN
from trialalloc.protocol.analysis import EXACT_TESTS
from trialalloc.reports import plots
from trialalloc.reports.outcome_plots import outcome_plot
from trialalloc.reports.pages import render

BARS = 60


def analysis_report(analysis: Analysis) -> str:
    """Write an analysis up.

    Args:
        analysis: From `analyse`.

    Returns:
        A self-contained HTML page.
    """
    protocol = analysis.protocol
    control = protocol.arms[protocol.control_number]
    ratio = summary.ratio_name(analysis)
    rows = [
        (f"{arm}: {method}", figures[arm].value, figures[arm].interval)
        for arm in protocol.arms
        for method, found in analysis.estimates.items()
        if arm in (figures := found.ratios if ratio else found.differences)
    ]
    scale = f"Difference in {protocol.outcome.mean_name} from {control}"
    dataset = analysis.dataset
    by_arm = {arm: dataset.values[dataset.arms == k] for k, arm in enumerate(protocol.arms)}
    return render(
        "analysis.html",
        analysis=analysis,
        summary=summary,
        outcomes=outcome_plot(protocol.outcome, by_arm),
        forest=plots.forest(
            rows, f"{ratio.capitalize()} to {control}" if ratio else scale, 1 if ratio else 0
        ),
        null=_null_distribution(analysis),
    )


@plots.styled
def _null_distribution(analysis: Analysis) -> tuple[str, float, str] | None:
    """Return the plot, the chance of a result that has no place on it, and the test's name."""
    name = analysis.headline if analysis.headline in EXACT_TESTS else RERUN
    null = analysis.tests[name].null if name in analysis.tests else None
    if null is None or not (shown := np.isfinite(null[0])).any():
        return None
    axes = plots.axes(f"The {analysis.protocol.analysis.statistic} statistic", "Chance")
    axes.hist(
        null[0][shown].round(9),
        BARS,
        weights=null[1][shown],
        color=plots.COLOURS[0],
        label=" no effect",
    )
    if analysis.statistic is not None:
        axes.axvline(extremes_in(analysis.dataset)[0], color=plots.COLOURS[1], label=" this trial")
    return plots.finished(axes), float(null[1][~shown].sum()), name
