"""A small trial management program that keeps trialalloc in its own database and transactions.

Usage: python clinic.py DATABASE-URL
"""

import sys
from pathlib import Path

import sqlalchemy as sa
from alembic import command, config
from sqlalchemy import orm

import trialalloc

PROTOCOL = Path(__file__).parents[1] / "sepsis.toml"


class Base(orm.DeclarativeBase):
    pass


class Enrolment(Base):
    __tablename__ = "enrolments"
    participant: orm.Mapped[str] = orm.mapped_column(primary_key=True)
    consent_form: orm.Mapped[str] = orm.mapped_column(unique=True)
    receipt: orm.Mapped[str]


def migrate(engine):
    """Bring the clinic's tables up to date, and check that they match its models."""
    with engine.begin() as connection:
        settings = config.Config(
            stdout=sys.stdout, attributes={"connection": connection, "metadata": Base.metadata}
        )
        settings.set_main_option("script_location", str(Path(__file__).parent / "migrations"))
        command.upgrade(settings, "head")
        command.check(settings)


def enrol(engine, trial, participant, consent_form):
    """The enrolment and the allocation are committed together, or not at all."""
    with orm.Session(engine) as session, session.begin():
        allocation = trial.within(session).allocate(participant, {"site": "York"}, actor="ward 7")
        session.add(
            Enrolment(
                participant=participant, consent_form=consent_form, receipt=allocation.receipt
            )
        )
    return allocation.arm  # which can be read only now


def main(url):
    engine = sa.create_engine(url)
    migrate(engine)
    trial = trialalloc.Trial.create(engine, PROTOCOL)
    for participant, form in (("P001", "C-1"), ("P002", "C-1"), ("P002", "C-2")):
        try:
            print(participant, enrol(engine, trial, participant, form))
        except sa.exc.IntegrityError:
            print(participant, "was not enrolled: that consent form is someone else's")
    with orm.Session(engine) as session:
        receipts = session.scalars(sa.select(Enrolment.receipt)).all()
    print("Allocated:", trial.status().allocated, "Verified:", trial.verify(receipts).ok)
    engine.dispose()


if __name__ == "__main__":
    main(sys.argv[1])
