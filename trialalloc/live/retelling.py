"""A trial's facts in arrays, so that after a correction a policy soon hears them all again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trialalloc.arrays import Floats, Integers
from trialalloc.compiled import leaf_kernel
from trialalloc.policy import Fact

_NOTHING = -1


class Facts:
    """Each fact has the row of the event in which the policy first heard it."""

    def __init__(self, factors: int, uniforms: int) -> None:
        self.wholes = np.zeros((0, 3), np.int64)  # The columns are the kind, number and arm.
        self.values = np.zeros(0)
        self.levels = np.zeros((0, factors), np.int64)
        self.uniforms = np.zeros((0, uniforms))
        self._rows_of: dict[int, list[int]] = {}

    @property
    def arrays(self) -> tuple[Any, ...]:
        return self.wholes, self.values, self.levels, self.uniforms

    @property
    def last_event(self) -> int:
        return int(np.flatnonzero(self.wholes[:, 0] != _NOTHING).max(initial=0))

    def replace(self, number: int, facts: dict[int, Fact]) -> None:
        """Put these in place of whatever was known of the participant with this number."""
        for row in self._rows_of.get(number, ()):
            self.wholes[row, 0] = _NOTHING
        self._rows_of[number] = list(facts)
        for row, fact in facts.items():
            if row >= len(self.values):
                self._grow(2 * row)
            self.wholes[row] = fact.kind, fact.number, fact.arm
            self.values[row] = fact.value
            self.levels[row] = fact.levels
            self.uniforms[row] = fact.uniforms

    def _grow(self, length: int) -> None:
        def longer(array: Any) -> Any:
            extra = np.full((length - len(array), *array.shape[1:]), _NOTHING, array.dtype)
            return np.concatenate([array, extra])

        self.wholes, self.values, self.levels, self.uniforms = map(longer, self.arrays)


@leaf_kernel
def retell(
    observe: Callable[[Fact, Floats, Floats], None],
    wholes: Integers,
    values: Floats,
    levels: Integers,
    uniforms: Floats,
    constants: Floats,
    memory: Floats,
) -> None:
    for row in range(len(values)):
        if wholes[row, 0] != _NOTHING:
            kind, number, arm = wholes[row, 0], wholes[row, 1], wholes[row, 2]
            fact = Fact(kind, number, arm, values[row], levels[row], uniforms[row])
            observe(fact, constants, memory)
