"""Random protocols, and nulls that make it hard to see that no arm is better."""

import random
from dataclasses import dataclass, replace

import numpy as np

import trialalloc
from trialalloc.decision import verdict
from trialalloc.decision.design import Design
from trialalloc.simulation.engine.driver import FULL
from trialalloc.simulation.engine.recorded import InOrder, Rerun
from trialalloc.simulation.engine.tape import blank_tape
from trialalloc.simulation.rerandomisation import Stage, arms_in, resumed
from trialalloc.simulation.runner import Runner

FACTORS = {"site": ["x", "y"], "stage": ["1", "2", "3"]}
FIXED = ("blocks", "equal", "minimisation")
GUARDRAILS = {
    "burn_in": [8, 12, 20],
    "min_probability": [0.05, 0.1, 0.15, 0.2],
    "max_probability": [0.75, 0.8],
    "control_share": [0.3],
    "update_every": [5, 10],
}
RULES = [
    {"superiority": 0.99},
    {"superiority": 0.99, "inferiority": 0.01},
    {"superiority": 0.985, "against": "control"},
    {"superiority": 0.99, "against": "control", "futility": 0.9, "futility_margin": 0.1},
    {"against": "control", "futility": 0.8, "futility_margin": 0.1},
    {"against": "control", "inferiority": 0.1},
    {"equivalence": 0.8, "equivalence_margin": 0.15},
]
SEQUENTIAL = [
    {},
    {"spending": "pocock"},
    {"futility": "obrien-fleming"},
    {"spending": "power", "parameter": 2, "until": "all"},
    {"spending": "hwang-shih-decani", "parameter": -4, "keep": 1},
]
GROUP_SEQUENTIAL = range(300, 400)
FIRST_UNEVEN = 400  # From here, re-randomisation meets unequal variances, with no skew.
NUISANCES = ("factors", "drift", "delay", "dropout", "added arm", "unavailable arm")
OF_MEASUREMENTS = ("unequal variances", "skew")


@dataclass(frozen=True)
class Case:
    protocol: trialalloc.Protocol
    nuisances: frozenset
    rate: float
    noisy: int  # the arm whose sd is doubled, under unequal variances

    def __str__(self):
        protocol = self.protocol
        keys = protocol.model_dump(exclude_defaults=True, exclude={"name", "control", "factors"})
        return f"{keys}, {len(protocol.factors)} factors, {self.rate}, {sorted(self.nuisances)}"

    def without_groups(self):
        """The same design, with everyone compared with everyone."""
        guardrails = dict(self.protocol.guardrails) | {"adapt_within": ()}
        nuisances = self.nuisances - {"added arm", "unavailable arm"}
        return replace(
            self, protocol=self.protocol.replace(guardrails=guardrails), nuisances=nuisances
        )


def draw_case(number):
    luck = random.Random(number)
    policies = trialalloc.installed_policies().policies
    # Half ignore outcomes, as most real trials do. The rest take each policy in turn.
    name = FIXED[number // 2 % 3] if number % 2 else list(policies)[number // 2 % len(policies)]
    name = FIXED[number % 3] if number in GROUP_SEQUENTIAL else name
    while True:
        name = luck.choice(list(policies)) if number >= FIRST_UNEVEN else name
        try:
            case = _case(luck, policies[name])
            case = _sequential(luck, case) if number in GROUP_SEQUENTIAL else case
            method = verdict.method_for(designs_of(case), case.protocol.size)
        except trialalloc.InvalidInputError:
            continue
        is_uneven = case.nuisances.intersection(OF_MEASUREMENTS) == {"unequal variances"}
        if number < FIRST_UNEVEN or (is_uneven and method == verdict.RERUN):
            return case


def _case(luck, policy):
    arms = list("abcd"[: luck.choice([2, 2, 2, 3, 3, 4])])
    size = luck.choice([40, 60, 100, 100, 150, 150, 240])
    factors = dict(list(FACTORS.items())[: luck.choice([0, 1, 1, 2])])
    outcome = {"better": luck.choice(["higher", "lower"])}
    if "normal" in policy.outcomes and luck.random() < 0.5:
        outcome |= {"type": "normal"} | ({"sd": 1} if policy.name == "gittins" else {})
    settings = {"name": policy.name}
    if policy.name in FIXED and luck.random() < 0.3:
        settings["ratio"] = [luck.choice([1, 2]) for _ in arms]
    guardrails = {
        key: luck.choice(values)
        for key, values in GUARDRAILS.items()
        if key in policy.accepted_guardrails
        and luck.random() < (0.7 if key == "min_probability" and policy.name not in FIXED else 0.3)
    }
    if factors and "adapt_within" in policy.accepted_guardrails and luck.random() < 0.4:
        guardrails["adapt_within"] = ["site"]
    stopping = None
    if luck.random() < 0.4:
        stopping = luck.choice(RULES) | {
            "every": size // luck.choice([2, 3, 4]) + luck.choice([0, 3])
        }
        stopping["takes_effect"] = "at-once"
    protocol = trialalloc.Protocol(
        name="sweep",
        size=size,
        arms=arms,
        control="a",
        outcome=outcome,
        policy=settings,
        guardrails=guardrails,
        factors=factors,
        stopping=stopping,
        analysis={"sides": luck.choice([1, 1, 1, 2])},
    )
    possible = NUISANCES + (OF_MEASUREMENTS if "type" in outcome else ())
    nuisances = {each for each in possible if luck.random() < 0.4}
    nuisances -= {"added arm"} if len(arms) == 2 else set()
    nuisances -= set() if factors else {"factors"}
    return Case(
        protocol, frozenset(nuisances), luck.choice([0.1, 0.2, 0.3, 0.5]), len(nuisances) % 2
    )


def _sequential(luck, case):
    """Among several arms with a measured outcome, the last may truly work."""
    looks = luck.choice([[0.5], [1 / 3, 2 / 3], [0.25, 0.5, 0.75]])
    rules = {"rule": "group-sequential", "looks": looks, "takes_effect": "at-once"}
    protocol = case.protocol.replace(stopping=rules | luck.choice(SEQUENTIAL))
    nuisances = case.nuisances - {"added arm"}
    if len(protocol.arms) > 2 and not protocol.outcome.is_coded:
        nuisances |= {"one arm works"}
    return replace(case, protocol=protocol, nuisances=nuisances, noisy=len(nuisances) % 2)


def designs_of(case):
    """An added arm is the last, and comes half way."""
    protocols = [case.protocol]
    if "added arm" in case.nuisances:
        protocols.insert(0, case.protocol.replace(dropped=case.protocol.arms[-1:]))
    return [Design(each) for each in protocols]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Awkward(Rerun):
    """Each row's value is its mean, to which noise is added as its arm has it."""

    noise: np.ndarray
    scales: np.ndarray
    gains: np.ndarray

    def arrivals(self, runs):
        return _Scaled(self, runs)


class _Ending(_Awkward):
    takes_last_look = True


class _Scaled(InOrder):
    def treat(self):
        super().treat()
        self.people.values += self.source.noise[self._rows] * self.source.scales[self.people.arms]
        self.people.values += self.source.gains[self.people.arms]


class Trials:
    """Many trials of one case. Arrays are [participant, trial], as policies see them."""

    def __init__(self, case, count, seed):
        self.case = case
        self.designs = designs_of(case)
        self.count = count
        protocol = case.protocol
        size = protocol.size
        luck = np.random.default_rng(seed)
        self.available = np.ones((size, len(protocol.arms)), bool)
        if "unavailable arm" in case.nuisances:
            self.available[:, 1] = luck.random(size) > 0.25
        self.levels = np.array(
            [luck.integers(len(each), size=(size, count)) for each in protocol.factors.values()],
            int,
        ).reshape(-1, size, count)
        self._draw_outcomes(luck)
        self._run(seed)

    def sources(self, values, kind=Rerun, **more):
        """Return one for each design in turn, as a ledger of these trials would give them."""
        protocol = self.case.protocol
        size = protocol.size
        ends = [size // 2, size][-len(self.designs) :]
        sources = []
        for design, end in zip(self.designs, ends, strict=True):
            tape = blank_tape(size * self.count)
            tape.arrivals["time"] = np.tile(np.arange(size), self.count)
            tape.rows["value"] = values.T.ravel()
            tape.rows["delay"] = size // 10 if "delay" in self.case.nuisances else 0
            aside = ~self.available.all(axis=1) | (np.arange(size) < sum(ends[: ends.index(end)]))
            tape.rows["aside"] = np.tile(aside & design.balances, self.count)
            tape = tape._replace(
                levels=self.levels.T.reshape(len(tape.rows), -1),
                available=self.available,
                groups=self.groups(is_amended=end > ends[0]).T.ravel(),
            )
            own = _Ending if kind is _Awkward and end == size else kind
            sources.append(
                own(size=end, tape=tape, arms=len(protocol.arms), copies=self.count, **more)
            )
        return sources

    def groups(self, is_amended):
        protocol = self.case.protocol
        size = protocol.size
        is_late = (np.arange(size) >= size // 2) & (len(self.designs) > 1)
        on_offer = self.available.sum(axis=1) - ((len(self.designs) > 1) & ~is_late)
        groups = np.zeros((size, self.count), int)
        groups += (~self.available.all(axis=1) + 2 * is_late)[:, None]
        if protocol.guardrails.adapt_within:
            groups += 4 * self.levels[0]
        is_split = is_amended or bool(protocol.guardrails.adapt_within)
        return np.where(on_offer[:, None] > 1, groups + is_split, -1)

    def _draw_outcomes(self, luck):
        protocol = self.case.protocol
        nuisances = self.case.nuisances
        shape = size, _ = protocol.size, self.count
        # Each gain is in points of a rate, or in thirds of an sd. Those who lack an arm are sicker.
        steady = np.zeros(size) + (
            0.2 * self.available.all(axis=1) if not self.available.all() else 0
        )
        if "drift" in nuisances:
            is_step = "added arm" in nuisances
            steady += (
                0.2 * (np.arange(size) >= size // 2) if is_step else np.linspace(0, 0.25, size)
            )
        gains = steady[:, None] + np.zeros(shape)
        effects = (0.3, 0.05) if "factors" in nuisances else ()
        for effect, levels in zip(effects, self.levels, strict=False):
            gains += effect * levels
            steady += effect * levels.max() / 2
        self._scales = np.ones(len(protocol.arms) + 1)
        self.gains = np.zeros(len(protocol.arms) + 1)
        self.gains[-2] = 0.6 * ("one arm works" in nuisances)
        self._noise = np.zeros(shape)
        if protocol.outcome.is_coded:
            scale = min(1, (0.95 - self.case.rate) / max(gains.max(), 1e-9))
            self.means = self.case.rate + scale * steady
            self._centres = 1.0 * (luck.random(shape) < self.case.rate + scale * gains)
        else:
            self.means = 3 * steady
            self._centres = 3 * gains
            self._noise = luck.normal(size=shape)
            if "skew" in nuisances:  # It is log-normal, with a mean of 0 and an sd of 1.
                skewed = (np.exp(self._noise) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
                self._noise = protocol.outcome.sign * skewed
            if "unequal variances" in nuisances:
                self._scales[self.case.noisy] = 2
        if "dropout" in nuisances:
            self._centres[luck.random(shape) < 0.15] = np.nan

    def _run(self, seed):
        protocol = self.case.protocol
        trials = np.arange(self.count)
        extras = {
            "noise": self._noise.T.ravel(),
            "scales": self._scales,
            "gains": self.gains,
            "owners": trials,
        }
        self.chances = np.zeros((protocol.size, len(protocol.arms), self.count))
        self.shut_out = np.zeros(self.count, bool)
        runs = None
        for design, source in zip(
            self.designs, self.sources(self._centres, _Awkward, **extras), strict=True
        ):
            runs = resumed(Stage(Runner(design), source), runs, seed, trials)
            while runs.arrival < source.size and runs.next_decision():
                if not runs.is_settled:
                    self._note_chances(design, runs)
                runs.enrol()
            runs.ending[runs.enrolling] = FULL
            runs.arrival += 1  # In the engine, it is one more arrival who finds the trial full.
            runs.close()
        self.runs = runs
        self.arms = arms_in(runs).astype(int)
        values = self._centres + self._noise * self._scales[self.arms] + self.gains[self.arms]
        self.values = np.where(self.arms >= 0, values, np.nan)

    def _note_chances(self, design, runs):
        step = runs.step
        is_burning = (step.number <= design.rules.burn_in) & (not runs.arrivals.is_set_aside)
        chances = step.final if design.adapts else design.shares_among(step.available)
        chances = np.where(is_burning, step.available / step.available.sum(axis=0).clip(1), chances)
        self.chances[runs.arrival - 1] = chances
        self.shut_out |= ((chances == 0) & step.available).any(axis=0) & (runs.people.arms >= 0)
