"""Analysing a trial from its ledger, or from a file and its protocol."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from trialalloc.analysis.dataset import Dataset
from trialalloc.analysis.estimates import (
    Estimates,
    adjusted_estimates,
    headline_estimates,
    raw_estimates,
    weighted_estimates,
)
from trialalloc.analysis.from_file import from_records
from trialalloc.analysis.from_ledger import from_history
from trialalloc.analysis.posterior import posterior_of
from trialalloc.analysis.significance import Test, statistic_of, tests_of
from trialalloc.analysis.verdict import Verdict, method_of, verdict_of
from trialalloc.errors import InvalidInputError
from trialalloc.live.views.as_of import AsOf
from trialalloc.progress import Progress, unreported
from trialalloc.protocol import Protocol, ProtocolSource, Tally
from trialalloc.records.columns import Columns, MappingFile
from trialalloc.remedies import Option
from trialalloc.retrospective.sources import history_of, records_of
from trialalloc.simulation.parallel import RunOptions
from trialalloc.text import one_of

POPULATIONS = ("intention-to-treat", "per-protocol")


@dataclass(frozen=True)
class Analysis:
    protocol: Protocol
    receipt: str | None  # of the last event analysed, if it came from a ledger
    population: str
    notes: list[str]
    meanings: dict[str, str]
    recorded: dict[str, Tally]
    statistic: float | None  # the highest of the arms' against control, where higher is better
    verdict: Verdict | None
    no_verdict: str | None  # why, if there is none
    is_finished: bool  # No more outcomes are to come.
    headline: str | None  # the test that the verdict calls for; None if that is a rule, or none
    effect: str  # the estimates that go with the verdict
    tests: dict[str, Test]
    estimates: dict[str, Estimates]  # adjusted, weighted, raw and posterior
    left_out: dict[str, str]  # each other method, and why
    seed: int
    dataset: Dataset = field(compare=False, repr=False)  # for the plots


def analyse(
    source: Any,
    protocol: ProtocolSource | None = None,
    *,
    population: Literal["intention-to-treat", "per-protocol"] = "intention-to-treat",
    as_of: AsOf = None,
    mapping: MappingFile = None,
    runs: int = 10_000,
    seed: int | None = None,
    workers: int | None = None,
    progress: Progress = unreported,
    **columns: Any,
) -> Analysis:
    """Test and estimate, allowing for how the trial allocated.

    Args:
        source: A Trial, its database or its bundle; or else a file or a dataframe.
        protocol: The design that made a file.
        population: "per-protocol" leaves out those randomised in error or given another treatment.
        as_of: An event's number or receipt, or a date.
        mapping: A TOML file that says what a file's columns hold.
        runs: How many reruns a re-randomisation test has.
        seed: The default is fixed, so that asking again cannot give a luckier p-value.
        workers: Threads. By default there is one for each core.
        progress: A function that is told the share of the work that is done.
        **columns: As for `replay`.

    Returns:
        The verdict, each test and estimate that the design allows, and why any other is left out.

    Raises:
        InvalidInputError: The protocol could not have made the file.
        BlindedError: It needs unblinded access.
    """
    options = RunOptions.checked(runs, seed or 0, workers, progress, per_run=True)
    chosen = one_of(population, POPULATIONS, "a population")
    mapped = Columns.of(mapping, columns)
    if history := history_of(source, "analysis", as_of):
        if protocol is not None or mapped != Columns():
            raise InvalidInputError("A ledger is analysed by its own protocol, and has no columns.")
        dataset = from_history(history, chosen == "per-protocol")
        meanings = {}
    else:
        design = _design_of_file(protocol, mapped, chosen)
        records, _ = records_of(source, mapped.seeking([design], "covariates"), [design])
        dataset = from_records(records, design)
        meanings = records.meanings
    tests = dict(tests_of(dataset, options))
    effect, headline = headline_estimates(dataset)
    methods: dict[str, Callable[[Dataset], Estimates | str]] = {
        "adjusted": adjusted_estimates,
        "weighted": weighted_estimates,
        "raw": raw_estimates,
        "posterior": posterior_of,
    }
    estimates: dict[str, Estimates | str] = {} if effect in methods else {effect: headline}
    estimates |= {name: headline if name == effect else of(dataset) for name, of in methods.items()}
    statistic = statistic_of(dataset)
    method = method_of(dataset, tests)
    verdict = verdict_of(dataset, method, tests)
    return Analysis(
        protocol=dataset.protocol,
        receipt=history.status.receipt if history else None,
        population=chosen,
        notes=dataset.notes + _cautions(dataset, chosen),
        meanings=meanings,
        recorded=dataset.recorded,
        statistic=statistic if math.isfinite(statistic) else None,
        verdict=None if isinstance(verdict, str) else verdict,
        no_verdict=verdict if isinstance(verdict, str) else None,
        is_finished=dataset.is_finished,
        headline=method
        if isinstance(tests.get(str(method)), Test) and not dataset.spoilt
        else None,
        effect=effect,
        tests={name: each for name, each in tests.items() if isinstance(each, Test)},
        estimates={name: each for name, each in estimates.items() if not isinstance(each, str)},
        left_out={
            name: why for name, why in [*tests.items(), *estimates.items()] if isinstance(why, str)
        },
        seed=options.seed,
        dataset=dataset,
    )


def _design_of_file(protocol: ProtocolSource | None, columns: Columns, population: str) -> Protocol:
    # An exported table has lost the amendments, corrections and shortages that reruns need.
    if protocol is None or not (columns.arm and columns.outcome):
        raise InvalidInputError(
            "A file needs the ",
            Option("protocol"),
            " that made it, and its ",
            Option("arm"),
            " and ",
            Option("outcome"),
            ". For a trial "
            "that trialalloc ran, analyse its database or its bundle, not an exported table.",
        )
    if population == "per-protocol":
        raise InvalidInputError(
            "A file does not say who departed from the protocol, so ",
            Option("population", "per-protocol"),
            " needs a trial's database or its bundle.",
        )
    return Protocol.of(protocol)


def _cautions(dataset: Dataset, population: str) -> list[str]:
    size = len(dataset.arms)
    planned = dataset.protocol.size
    followed = dataset.protocol.followed
    has_its_events = followed and np.sum(dataset.values >= 0) >= dataset.protocol.last_look
    unknown = 0 if dataset.covariates is None else int(np.isnan(dataset.covariates).sum())
    cautions = {
        f"Covariates' values that are not known, and count as the mean: {unknown:,}.": unknown > 0,
        f"It has {size:,} of a planned {planned:,}: the tests hold only if the results had no part "
        "in ending it, or in analysing it now.": size < planned
        and dataset.stopped_at is None
        and not has_its_events,
        f"Its rules said to stop at {dataset.stopped_at}, and it is tested there. A trial that "
        "stops sooner for an arm counts as more extreme.": dataset.stopped_at is not None,
        "Leaving people out is sound only if their arm had no part in why.": population
        == "per-protocol",
    }
    return [caution for caution, applies in cautions.items() if applies]
