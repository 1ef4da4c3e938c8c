import time

import pytest
import time_machine

from helpers import execute, protocol
from sited import PASSWORD, WHY, X, stocked_trial
from trialalloc import ForbiddenError, InvalidInputError, NotFoundError, Trial
from trialalloc.accounts import Accounts

HERE, STRANGER = "192.0.2.1", "192.0.2.2"


@pytest.fixture
def trial(url):
    return stocked_trial(url)


@pytest.fixture
def accounts(url, trial):
    return Accounts(url)


@pytest.fixture
def doctor(accounts, trial):
    return accounts.accept(accounts.add(trial, "Doctor", "investigator", X, **WHY), PASSWORD)


def later(minutes):
    return time_machine.travel(time.time() + 60 * minutes)


def test_an_invitation_works_once_and_for_a_week(accounts, trial):
    token = accounts.add(trial, "n", "monitor", **WHY)
    with later(8 * 24 * 60), pytest.raises(NotFoundError):
        accounts.accept(token, PASSWORD)
    with pytest.raises(InvalidInputError, match="12"):
        accounts.accept(token, "short")
    accounts.accept(token, PASSWORD)
    with pytest.raises(NotFoundError):
        accounts.accept(token, "another long password")


def test_only_hashes_are_stored_and_no_backup_has_them(url, trial, doctor, tmp_path):
    ((stored,),) = execute(url, "SELECT password FROM trialalloc_accounts")
    assert stored.startswith("$argon2id$")
    assert doctor.session not in repr(execute(url, "SELECT * FROM trialalloc_passes"))
    trial.unblinded("backup").backup(tmp_path / "copy.db")
    assert b"$argon2" not in (tmp_path / "copy.db").read_bytes()


def test_a_session_ends_when_old_and_on_revocation(accounts, trial, doctor):
    for minutes in range(50, 800, 50):
        with later(minutes):
            assert bool(accounts.signed_in(doctor.session)) == (minutes < 720)
    session = accounts.sign_in("doctor ", PASSWORD, HERE).session
    trial.revoke_role("doctor", **WHY)
    assert accounts.signed_in(session) is None
    with pytest.raises(ForbiddenError, match="no role"):
        accounts.sign_in("doctor", PASSWORD, HERE)


def test_a_stranger_is_stopped_and_the_doctor_is_not(accounts, doctor):
    for address in (STRANGER, HERE):
        for _ in range(8):
            with pytest.raises(ForbiddenError, match="not right"):
                accounts.sign_in("doctor", "a guess", address)
        with pytest.raises(ForbiddenError, match="too many"):
            accounts.sign_in("doctor", PASSWORD, address)
    assert accounts.sign_in("doctor", PASSWORD, "192.0.2.3")
    assert accounts.sign_in("doctor", PASSWORD, HERE, doctor.device)
    accounts.confirm(accounts.signed_in(doctor.session), doctor.session, PASSWORD)
    with later(16):
        assert accounts.sign_in("doctor", PASSWORD, STRANGER)


def test_a_manager_cannot_come_by_an_account_that_sees_the_arms(url, accounts, trial):
    as_manager = WHY | {"actor": "manager", "by_manager": True}
    with pytest.raises(ForbiddenError):
        accounts.add(trial, "n", "statistician", **as_manager)
    accounts.add(trial, "invited", "statistician", **WHY)
    assert accounts.add(trial, "invited", "monitor", **as_manager) is None
    accounts.add(Trial.create(url, protocol("equal", name="other")), "far", "manager", **WHY)
    assert accounts.add(trial, "far", "monitor", **as_manager) is None
    taken = accounts.accept(accounts.add(trial, "taken", "monitor", **as_manager), PASSWORD)
    assert accounts.add(trial, "taken", "statistician", **WHY)
    assert accounts.signed_in(taken.session) is None
    with pytest.raises(ForbiddenError):
        accounts.sign_in("taken", PASSWORD, HERE)


def test_people_by_command(cli):
    stocked_trial("trialalloc.db")
    link = cli("people", "add", "Zoë", "--role", "recruiter", "--site", "x", "--reason", "r")
    again = cli("people", "invite", "zoë")
    with pytest.raises(NotFoundError):
        Accounts("trialalloc.db").invited(link.split()[0].partition("=")[2])
    assert Accounts("trialalloc.db").invited(again.split()[0].partition("=")[2]) == "Zoë"
    cli("people", "revoke", "Zoë", "--reason", "r")
    assert "revoked" in cli("people", "list")
