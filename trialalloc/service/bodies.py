"""What requests hold, with the limit on each field."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from trialalloc.live.typed_in import MAX_REASON_LENGTH
from trialalloc.protocol.design import MAX_ARMS, MAX_FACTORS
from trialalloc.text import MAX_NAME_LENGTH

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
Reason = Annotated[str, Field(min_length=1, max_length=MAX_REASON_LENGTH)]
Levels = Annotated[dict[Name, Name | int], Field(max_length=MAX_FACTORS)]
Numbers = Annotated[dict[Name, float | None], Field(max_length=MAX_FACTORS)]
Listed = Annotated[int, Field(description="How many it has had so far, so a repeat adds none.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Person(Body):
    participant: Name


class Enrolment(Person):
    factors: Levels = Field({}, description="A recruiter's own site is filled in.")
    covariates: Numbers = Field({}, description="Baseline measurements, by name.")
    answers: dict[Name, bool] = Field({}, description="To each of the protocol's checks.")
    unavailable: list[Name] = Field([], max_length=MAX_ARMS, description="Arms they cannot have.")
    reason: Reason | None = None


class Covariates(Person):
    covariates: Numbers
    reason: Reason | None = Field(None, description="It is needed to change a value.")


class Outcome(Person):
    outcome: Name | float = Field(description='As the outcome\'s type has it; or "missing".')
    time: float | None = Field(None, description='Of an "event", or of being "censored".')
    occurred: Name | None = Field(None, description="A date, in ISO 8601.")


class Correction(Outcome):
    reason: Reason


class Reasoned(Person):
    reason: Reason


class Withdrawal(Reasoned):
    followed: bool = False


class Emergency(Reasoned):
    by: Literal["id", "code", "pack"] = Field("id", description="What `participant` is.")


class Availability(Body):
    arm: Name
    available: bool
    where: Levels = Field({}, description="A pharmacist's own site is filled in.")
    reason: Reason


class Access(Body):
    reason: Reason


class Receipts(Body):
    receipts: list[Name] = Field([], max_length=100)


class AnotherPack(Reasoned):
    after: Name | None = Field(None, description="The last pack that they had.")
    replace: bool = Field(False, description="Whether that one is lost or damaged.")


class Packs(Access):
    packs: list[Name] = Field(description='Their numbers, among which "101..120" is a run.')
    site: Name | None = Field(None, description="A pharmacist's own site is filled in.")


class Shipment(Access):
    packs: list[Name] | int = Field(description="Their numbers, or how many to choose.")
    site: Name | None = None


class Withholding(Packs):
    write_off: bool = False


class SiteChange(Access):
    site: Name | None = None
    phase: Literal["open", "paused", "closed"] | None = None
    zone: Name | None = None


class Cap(Access):
    where: Levels
    most: int | None


class Transfer(Reasoned):
    site: Name


class PhaseChange(Access):
    change: Literal["pause", "resume", "close", "lock", "unlock"]


class InError(Reasoned):
    informs: bool = True
    analysed: bool = True


class TrueLevels(Reasoned):
    factors: Levels


class Treatment(Reasoned):
    treatment: Name


class Flag(Reasoned):
    flag: Name


class Role(Access):
    name: Name
    role: Name
    site: Levels | None = None


class Previewed(Access):
    preview: bool = Field(False, description="Whether only to say what it would do.")


class OutcomeImport(Previewed):
    rows: list[Outcome] = Field(min_length=1)
    correct: bool = False
    accept: list[Name] = []
    keep: list[Name] = []
    skip_unknown: bool = False


class PackRow(Body):
    pack: Name
    arm: Name
    expiry: Name
    lot: Name | None = None


class PackList(Previewed):
    rows: list[PackRow] = Field(min_length=1)


class NewPacks(Access):
    count: int
    expiry: Name
    lot: Name | Literal[""] = ""
    listed: Listed


class ListRow(Body):
    arm: Name
    factors: Levels = {}


class RandomisationList(Access):
    rows: list[ListRow] = Field(min_length=1, description="In the order of allocation.")
    listed: Listed
