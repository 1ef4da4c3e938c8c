"""Writes the command reference and the README's plot, from the product itself."""

import base64
import inspect
import re
from pathlib import Path

import click

import trialalloc
from trialalloc.cli import SECTIONS

DOCS = Path(__file__).parent
COMMON = {"db", "trial", "key_file", "actor", "as_json"}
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


def plot():
    designs = [
        trialalloc.Protocol(
            name=name,
            size=148,
            arms=["control", "drug"],
            policy={"name": name},
            guardrails={"min_probability": floor},
        )
        for name, floor in (("gittins", 0.1), ("thompson", 0.1), ("least-failures", 0))
    ]
    page = trialalloc.design_report(trialalloc.simulate(designs, [0.3, 0.5], seed=1))
    svg = base64.b64decode(re.findall(r'base64,([^"]+)', page)[1])
    return re.sub(rb"<metadata>.*</metadata>", b"", svg, flags=re.S)


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(command_reference(), "utf-8")
    (DOCS / "allocation.svg").write_bytes(plot())
