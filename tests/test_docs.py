"""The manual's commands, code and protocols, and the examples, run as they are printed."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from trialalloc import Protocol, simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("console")
def test_commands_succeed(page, cli):
    for command in re.findall(r"^\$ trialalloc (.*)", "".join(blocks(page, "console")), re.M):
        command, _, file = command.partition(" > ")
        output = cli(*shlex.split(command), status=0)
        if file:
            Path(file).write_text(output, "utf-8")


@pages_with("python")
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    assert runpy.run_path(str(tmp_path / "page.py"))


@pages_with("toml")
def test_protocols_can_be_simulated(page, tmp_path):
    for block in (block for block in blocks(page, "toml") if "[policy]" in block):
        (tmp_path / "page.toml").write_text(block, "utf-8")
        protocol = Protocol.load(tmp_path / "page.toml")
        assert simulate(protocol, [0.5] * len(protocol.arms), runs=2).results


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_three_regimes_are_plotted_in_order(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "regimes.png")])
    script = runpy.run_path(str(ROOT / "examples/three_regimes.py"))
    assert 3 < script["departs"] < script["settles"] < script["SIZE"] / 2
    assert (tmp_path / "regimes.png").read_bytes().startswith(b"\x89PNG")


def test_the_example_trial_verifies(capsys):
    runpy.run_path(str(ROOT / "examples/run_a_trial.py"))
    assert capsys.readouterr().out.endswith("Verified: True\n")


def test_the_blinded_example_runs_to_300_and_its_ledger_and_bundle_verify(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [""])
    runpy.run_path(str(ROOT / "examples/blinded_trial.py"))
    assert capsys.readouterr().out.endswith(
        "Allocated: 300\nLedger and bundle verified in full: True\n"
    )
