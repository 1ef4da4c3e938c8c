"""A Markov reward chain from a CSV file."""

import os
from pathlib import Path

import numpy as np

from trialalloc.errors import InvalidInputError
from trialalloc.index import checks
from trialalloc.index.markov import MAX_STATES, Chain
from trialalloc.records.delimited import read_columns, read_number, text_of
from trialalloc.text import clean_name, fold, quoted


def read_chain(path: str | os.PathLike[str]) -> tuple[list[str], Chain]:
    """The states' names, and the chain, which starts in the first.

    The columns are `state`, `reward`, and one named after each state, for the chance of moving
    there. An empty chance is 0.
    """
    rewards: dict[str, float] = {}
    names, text = [], text_of(Path(path))
    for line, (name, reward) in read_columns(path, ["state", "reward"], text):
        names.append(clean_name(name, f"state on line {line} of {path}"))
        if fold(name) in rewards:
            raise InvalidInputError(f"{path}, line {line}: the state {quoted(name)} is repeated.")
        rewards[fold(name)] = read_number(reward, f"{path}, line {line}")
    if not 0 < len(names) <= MAX_STATES:
        raise InvalidInputError(f"{path} must have from 1 to {MAX_STATES:,} states.")
    transitions = np.empty((len(names), len(names)))
    for state, (line, (_, *cells)) in enumerate(read_columns(path, ["state", *names], text)):
        place = f"{path}, line {line}"
        chances = [
            read_number(cell, place, is_chance=True) if cell.strip() else 0.0 for cell in cells
        ]
        transitions[state] = checks.weights(chances, f"{place}: the chances", len(names))
    return names, Chain(transitions, list(rewards.values()))
