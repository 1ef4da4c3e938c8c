"""A trialalloc outcome type: a count, such as seizures in a month."""

import numpy as np

from trialalloc import InvalidInputError
from trialalloc.outcomes import Measured, hookimpl


class Count(Measured):
    example_means = (4.0, 3.0, 2.0)

    def check_value(self, number):
        if number < 0 or number % 1:
            raise InvalidInputError(f"A count is a whole number from 0, not {number:g}.")
        super().check_value(number)

    def check_truth(self, lowest, highest, has_sd):
        if lowest <= 0 or (has_sd and self.sd is None):
            raise InvalidInputError("Give mean counts above 0, and no sd.")

    def draw(self, means, sds, uniforms, values):
        """Poisson counts, by inverting the distribution function."""
        from scipy.special import pdtrik

        counts = np.ceil(pdtrik(uniforms[0], self.flip(means)))
        values[:] = self.flip(counts)


@hookimpl
def register_outcome_types(register):
    register(Count)
