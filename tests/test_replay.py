import functools
import itertools

import pytest

from helpers import protocol
from trialalloc import InvalidInputError, replay
from trialalloc.protocol import Counts

CLEAN = "id,arm,good\n1,Thérapie,1\n2,usual,0\n3,Thérapie,1\n4,usual,1\n5,usual,\n6,Thérapie,0\n"


@pytest.fixture
def run(tmp_path):
    def replay_text(text, encoding="utf-8", **arguments):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        defaults = {"arm": "arm", "outcome": "good", "success": 1, "policy": "equal", "seed": 1}
        return replay(tmp_path / "t.csv", **defaults | arguments)

    return replay_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", ";").replace(";1\n", ";1,0\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (
            CLEAN.replace(",", " , ").replace("arm", "ARM").replace("5 , usual", "5 , Usual"),
            "utf-8",
        ),
        ("Results by arm\n\n" + CLEAN.replace("\n4", "\n,,\n\n4") + "\n \n", "utf-8"),
        (CLEAN.replace("\n", ",\n").replace("good,", "good"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(run, text, encoding):
    recorded = run(text, encoding).recorded
    assert recorded == {"Thérapie": Counts(3, 2, 1, 0, 0), "usual": Counts(3, 1, 1, 0, 1)}


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        (CLEAN, {"outcome": "god"}, 'no column "god". Did you mean "good"'),
        (CLEAN, {"success": "yes"}, r'Its values are "1" \(3\), "0" \(2\)'),
        (CLEAN, {"arm": "good"}, "cannot both"),
        (CLEAN, {"missing": 1}, "two meanings"),
        (CLEAN + "7,usual,9", {}, r'no stated meaning: "0" \(2\), "9" \(1\)'),
        (CLEAN + "7,usual,9", {"failure": 0}, r'no stated meaning: "9" \(1\)'),
        (CLEAN + "7,,1", {}, "arm on line 8"),
        (CLEAN + "7,8,usual,1", {}, "line 8: there are 4 cells"),
        (CLEAN + "7,usual", {}, "line 8: there are 2 cells"),
        (CLEAN + '7,"usual,1\n8,usual,1', {}, "line 8"),
        (CLEAN, {"success": [1, "o"]}, 'no stated meaning: "0"'),
        (CLEAN.replace(",0", ",NA"), {}, 'no stated meaning: "NA"'),
        (CLEAN + "7,usual,1\n" * 3 + "8,usal,1", {}, 'misspelling of "usual"'),
        (CLEAN.replace("id", "Good"), {}, "2 columns named"),
        ("arm,good\na,1\n", {}, "from 2 to 100 arms"),
        ("arm,good\na,1\nb,\n", {}, 'No outcome is known on the arm "b"'),
        ("", {}, "is empty"),
        ("PK\x03\x04\0\0\x08\0", {}, "not a text file"),
        (CLEAN, {"policy": "gittins", "settings": {"discont": 0.9}}, 'Did you mean "discount"'),
        (CLEAN, {"protocol": protocol()}, 'has the arms "a", "b", but the file'),
    ],
)
def test_a_doubtful_file_or_request_is_refused_with_its_cause(run, text, arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        run(text, **arguments)


def test_stated_meanings_are_used_and_reported(run):
    replayed = run(CLEAN + "7,usual,9\n8,usual,2", success=[1, 2], missing=9)
    assert replayed.recorded["usual"] == Counts(5, 2, 1, 0, 2)
    assert replayed.meanings["0"] == "failure"


def test_queues_match_the_average_over_every_shuffle(run):
    queues = {"a": (1, 0, 0, None), "b": (1, 1, 1, 0, 0)}

    @functools.cache
    def successes(a, b, tallies=((0, 0), (0, 0)), left=4):
        if not left:
            return 0
        ranks = [(failures, -won) for won, failures in tallies]
        totals = []
        for k in (k for k in (0, 1) if ranks[k] == min(ranks)):
            rest, new = [a, b], list(tallies)
            outcome, rest[k] = rest[k][0], rest[k][1:]
            new[k] = (new[k][0] + (outcome == 1), new[k][1] + (outcome == 0))
            totals.append((outcome == 1) + successes(*rest, tuple(new), left - 1))
        return sum(totals) / len(totals)

    shuffles = list(itertools.product(*map(itertools.permutations, queues.values())))
    truth = sum(successes(*shuffle) for shuffle in shuffles) / len(shuffles)
    rows = [f"{arm},{'' if o is None else o}" for arm, queue in queues.items() for o in queue]
    result = run("\n".join(["arm,good", *rows]), policy="least-failures", runs=200_000).results[0]
    assert result.size == 4
    assert result.successes.mean == pytest.approx(truth, abs=4 * result.successes.se)


def test_a_protocols_arms_are_matched_by_name_and_it_is_cut_to_the_smallest_arm(run):
    design = protocol("least-failures", ["USUAL", "thérapie"], guardrails={"burn_in": 20})
    result, baseline = run(CLEAN, policy=(), protocol=design).results
    assert (result.size, baseline.policy) == (3, "equal")
    assert result.truth == {"USUAL": 1 / 2, "thérapie": 2 / 3}


def test_shadowing_gives_the_advice_at_each_recorded_step(run):
    replayed = run(
        CLEAN, policy="play-the-winner", settings={"min_probability": 0.25}, method="shadow"
    )
    (shadow,) = replayed.shadows
    assert [s.probabilities["usual"] for s in shadow.steps] == [0.5, 0.25, 0.25, 0.25, 0.75, 0.75]
    assert shadow.agreement == pytest.approx((0.5 + 0.25 + 0.75 + 0.25 + 0.75 + 0.25) / 6)


def test_the_stroke_trial_replays_under_every_adaptive_policy(shared):
    policies = ["gittins", "least-failures", "play-the-winner", "robbins", "pandora"]
    replayed = replay(
        shared / "data/ist.csv", arm="RXASP", outcome="ID14", success=0, policy=policies, runs=100
    )
    counts = {arm: (c.successes, c.allocated) for arm, c in replayed.recorded.items()}
    assert counts == {"Y": (8848, 9720), "N": (8806, 9715)}
    assert [result.policy for result in replayed.results] == [*policies, "equal"]
    for result in replayed.results:
        assert 8806 / 9715 < result.success_rate.mean < 8848 / 9720
