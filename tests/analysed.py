"""Records, and ways to make them, that the tests of `analyse` share."""

URN, WHY = "randomised-play-the-winner", {"reason": "because"}
KEYS = {"arm": "arm", "outcome": "good", "success": 1, "failure": 0}
# Bartlett and others, Pediatrics 1985.
ECMO = {"arm": ["b", "a", *"b" * 10], "good": [1, 0, *[1] * 10]}


def feed(trial, good, count):
    """Everyone on the arm `good` succeeds, and everyone else fails."""
    for _ in range(count):
        allocation = trial.allocate(f"P{trial.status().allocated + 1}")
        trial.record_outcome(
            allocation.participant, "success" if allocation.arm == good else "failure"
        )
