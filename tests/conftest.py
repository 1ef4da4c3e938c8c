import gc
import os
import sys
import textwrap
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from trialalloc.cli import main

POSTGRES = os.environ.get("TRIALALLOC_TEST_POSTGRES")

gc.set_threshold(100_000)  # as the command does: searching the compiler's objects is slow


@pytest.fixture(autouse=True)
def _no_real_trial(monkeypatch):
    for name in ("TRIALALLOC_DB", "TRIALALLOC_KEY", "TRIALALLOC_KEY_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'trial.db'}"
        return
    if not POSTGRES:
        pytest.skip("no PostgreSQL server: set TRIALALLOC_TEST_POSTGRES to its URL")
    server = sa.make_url(POSTGRES).set(drivername="postgresql+psycopg")
    engine = sa.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    name = f"trialalloc_{uuid.uuid4().hex}"
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield server.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def shared():
    """Published data and reference values, which are kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("no folder of published data at ../shared")
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr if status and result.stderr else result.stdout

    return run


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a plugin as pip would: a module, and an entry point that names it."""
    modules = []

    def install_source(source, group="trialalloc"):
        module = f"plugin_{uuid.uuid4().hex}"
        folder = tmp_path / module
        metadata = folder / f"{module}-1.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
        (metadata / "entry_points.txt").write_text(f"[{group}]\n{module} = {module}\n")
        (folder / f"{module}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(folder)
        modules.append(module)
        return folder

    yield install_source
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def install_policy(install):
    """Installs a policy named "custom" whose `decide` has this body."""

    def install_body(body, compiled=False, revision=1, declared=""):
        return install(
            "from trialalloc.policy import *\n"
            + "@kernel\n" * compiled
            + f"def decide(view, advice):\n    {body}\n"
            "@hookimpl\n"
            "def register_policies(register):\n"
            f"    register(Policy(name='custom', summary='', revision={revision}, decide=decide, "
            f"{declared}))\n"
        )

    return install_body
