"""Writes the command reference from the product itself. With "pictures", it draws those too."""

import html
import inspect
import shutil
import sys
import tempfile
from pathlib import Path

import click
from fastapi.testclient import TestClient
from playwright.sync_api import sync_playwright

import trialalloc
from trialalloc.cli import SECTIONS
from trialalloc.cli.practice import make_practice
from trialalloc.service import create_app

DOCS = Path(__file__).parent
COMMON = {"db", "trial", "key_file", "actor", "as_json"}
SIDE_BY_SIDE = """<style>
body { display: flex; gap: 24px; width: max-content; margin: 0 } iframe { border: 1px solid #aaa }
</style>"""
OPENING = """# Commands

`python docs/make.py` writes this page from the commands' own help. It leaves out the
[common options](running-a-trial.md#options-and-exit-status), and gives the options that name a
file's columns once, under [Reading files](files.md).
"""


def entry(command, name, columns):
    if isinstance(command, click.Group):
        return "".join(
            entry(each, f"{name} {each.name}", columns) for each in command.commands.values()
        )
    context = click.Context(command, show_default=True)
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
    own = [p for p in command.params if isinstance(p, click.Option) and p.name not in COMMON]
    own = [p for p in own if not p.hidden]
    own = [p for p in own if not (p.name in columns and any(q.name == "mapping" for q in own))]
    rows = (
        "| `{}` | {} |\n".format(*(" ".join(cell.split()).replace("|", r"\|") for cell in record))
        for record in (option.get_help_record(context) for option in own)
    )
    table = "\n| Option | Meaning |\n|---|---|\n" * bool(own) + "".join(rows)
    text = inspect.cleandoc(command.help).replace("\b\n", "")
    return f"\n### `{usage}`\n\n{text}\n{table}"


def command_reference():
    from trialalloc.records.columns import Columns

    columns = {"mapping", *Columns.model_fields}
    return OPENING + "".join(
        f"\n## {title}\n" + "".join(entry(command, command.name, columns) for command in commands)
        for title, commands in SECTIONS.items()
    )


def slip():
    """Return the page that a nurse sees once they have randomised someone."""
    with tempfile.TemporaryDirectory() as folder:
        database, password = Path(folder, "practice.db"), "three unrelated words"
        make_practice(database, password)
        client = TestClient(create_app(database), "https://localhost/pages/")
        client.post("sign-in", data={"username": "recruiter", "password": password})
        number = trialalloc.Trial.open(database).enrolled({"site": "Leeds"})[0].number
        page, style = client.get(f"slip?n={number}").text, client.get("style.css").text
    return page.replace('<link rel="stylesheet" href="style.css">', f"<style>{style}</style>")


def draw_pictures():
    rates = [[0.12, 0.37], [0.12, 0.12]]
    simulation = trialalloc.simulate(DOCS.parent / "examples/arrest.toml", rates, seed=1)
    pages = {375: slip(), 800: trialalloc.design_report(simulation)}
    frames = (
        f'<iframe scrolling=no width={width} height=900 srcdoc="{html.escape(text)}"></iframe>'
        for width, text in pages.items()
    )
    with sync_playwright() as playwright:
        window = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        window.set_viewport_size({"width": 1_300, "height": 950})
        window.set_content(SIDE_BY_SIDE + "".join(frames))
        window.locator("body").screenshot(path=DOCS / "pages.png")
        window.locator("iframe").first.screenshot(path=DOCS / "slip.png")


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(command_reference(), "utf-8")
    if sys.argv[1:] == ["pictures"]:
        draw_pictures()
