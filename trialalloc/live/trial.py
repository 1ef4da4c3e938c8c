"""A running trial: the whole API. Each method hands over to `commands/`, `views/` or `verify/`.

Modules that load the compiler or read files are imported lazily, so that everyday commands start
quickly.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date
from typing import Any, Self

from trialalloc.files import File
from trialalloc.ledger.database import Database
from trialalloc.ledger.events import Event
from trialalloc.ledger.host_transaction import Host, HostTransaction, Target, database_of
from trialalloc.ledger.secret import KeyFile
from trialalloc.live.access import Holder
from trialalloc.live.commands import (
    allocate,
    create,
    deviations,
    enter,
    export,
    looks,
    outcomes,
    phases,
    redact,
    roles,
    sites,
    tokens,
    unblind,
)
from trialalloc.live.commands import packs as supply
from trialalloc.live.commands.covariates import record_covariates
from trialalloc.live.commands.packs import Names
from trialalloc.live.context import Context, UnblindedReader
from trialalloc.live.dates import When
from trialalloc.live.events.phases import Closed, Locked, Paused, Resumed, Unlocked
from trialalloc.live.results import (
    Allocation,
    Amendment,
    Correction,
    Enrolled,
    GivenPack,
    Import,
    IssuedToken,
    Moved,
    Overdue,
    RecordedOutcome,
    Site,
    Status,
    Stock,
    Unblinding,
)
from trialalloc.live.state.packs import AVAILABLE, AWAITED, QUARANTINED, WRITTEN_OFF
from trialalloc.live.state.tokens import USUAL_TOKEN_DAYS
from trialalloc.live.state.totals import OVER
from trialalloc.live.storage.copies import CopyTarget
from trialalloc.live.typed_in import Levels, Numbers, clean_actor, clean_id, clean_reason
from trialalloc.live.views import corrections, enrolled, history, log, status
from trialalloc.live.views import sites as site_views
from trialalloc.live.views.as_of import AsOf
from trialalloc.live.views.history import History
from trialalloc.protocol import Protocol, ProtocolSource
from trialalloc.text import clean_name, one_of
lazy from trialalloc.live.commands.amend import amend
lazy from trialalloc.live.commands.import_allocations import import_allocations
lazy from trialalloc.live.commands.import_outcomes import Settling, import_outcomes
lazy from trialalloc.live.commands.lists import load_list
lazy from trialalloc.live.commands.pack_lists import generate_packs, import_packs
lazy from trialalloc.live.commands.restore import recover, restore
lazy from trialalloc.live.decisions.terms import terms_of
lazy from trialalloc.live.verify.verification import Verification, verify_trial
lazy from trialalloc.live.views.explanation import Explanation, explain


class Trial:
    """Get one from `create`, `open` or `restore`.

    On a path, a URL or an Engine, every write is committed before its method returns. On a host's
    Connection or Session, the host commits.

    Every method that writes takes an `actor`, who the log says did it; by default, the login name.
    Most need a `reason`, for the log. An event that one returns is as anyone may see it.

    Beyond the refusals that it lists, any method can raise InvalidInputError for a malformed
    argument, NotFoundError for an unknown participant, and DatabaseError. Most writes raise
    ConflictError once the trial is locked.
    """

    observed = True  # whether installed observers are told of its events

    def __init__(self, database: Database, name: str, key_file: KeyFile = None) -> None:
        self.name = name
        self._context = Context(database, name, key_file, self.observed)

    def __repr__(self) -> str:
        return f"<Trial {self.name!r} in {self._context.database.name}>"

    # Getting a trial

    @classmethod
    def create(
        cls,
        database: Target,
        protocol: ProtocolSource,
        *,
        key_file: KeyFile = None,
        actor: str | None = None,
    ) -> Self:
        """Start a trial.

        Args:
            database: A SQLite file, which is made if it is absent; a SQLAlchemy URL; or a host's
                Engine, Connection or Session.
            protocol: A `Protocol`, or the path of its file.
            key_file: A key, which is made if it is absent. With one here or in the environment,
                the database alone is not enough to foresee the draws.

        Returns:
            The trial, ready to allocate.

        Raises:
            ConflictError: The database holds a trial of that name.
            PolicyError: Its policy is not installed, or does not work.
        """
        actor = clean_actor(actor)
        terms = terms_of(Protocol.of(protocol))
        trial = cls(database_of(database, create=True), terms.protocol["name"], key_file)
        create.create(trial._context, terms, actor)
        return trial

    @classmethod
    def open(cls, database: Target, name: str | None = None, *, key_file: KeyFile = None) -> Self:
        """Open a trial.

        Args:
            database: As for `create`.
            name: Needed only if the database holds several.
            key_file: Needed to allocate, if the trial has a key.

        Returns:
            The trial. If it is blinded, so is everything that it shows.

        Raises:
            NotFoundError: There is no such trial, or there are several to choose from.
        """
        opened = database_of(database)
        return cls(opened, create.trial_named(opened, name), key_file)

    @classmethod
    def restore(
        cls,
        backup: CopyTarget,
        database: CopyTarget,
        name: str | None = None,
        *,
        receipts: Iterable[str] = (),
        lost: Any = None,
        dates: str | None = None,
        encoding: str | None = None,
        reason: str | None = None,
        key_file: KeyFile = None,
        actor: str | None = None,
    ) -> Self:
        """Verify a backup, and copy it into a new database.

        Args:
            backup: Where the backup is.
            database: A new SQLite file, or a database that lacks the trial.
            name: Needed only if the backup's database holds several.
            receipts: The latest shows how much was lost, which goes on the record.
            lost: A file or a dataframe of allocations made since the backup, with the columns
                `participant`, `code`, any `pack`, and one for each factor.
            dates: The order of the dates in that file, such as "day-first".
            encoding: That file's, if it is neither UTF-8 nor Windows-1252.
            key_file: As for `open`.

        Returns:
            The restored trial. It is paused, and its tokens are suspended.

        Raises:
            DamagedError: The backup fails verification.
            ConflictError: The database is in use, or a receipt is another trial's.
        """
        actor = clean_actor(actor)
        reason = None if reason is None else clean_reason(reason)
        source = cls.open(backup, name, key_file=key_file)
        restore(source._context, database, receipts, lost, dates, encoding, reason, actor)
        return cls.open(database, source.name, key_file=key_file)

    def unblinded(self, reason: str, *, actor: str | None = None) -> Self:
        """Return a view that shows the arms of a blinded trial. Each use of it goes in the log."""
        reader = UnblindedReader(clean_actor(actor), clean_reason(reason))
        return self._view(unblinded=reader, is_pooled=False)

    def pooled(self) -> Self:
        """Return a view that shows nothing by arm, even if the trial is not blinded."""
        return self._view(is_pooled=True, unblinded=None)

    def within(self, host: Host) -> Self:
        """Return a view that writes in the transaction of a `host`'s Connection or Session."""
        return self._view(database=HostTransaction(host))

    @property
    def protocol(self) -> Protocol:
        """The protocol in force, with the policy's defaults written out."""
        with self._context.reading() as store:
            return store.protocol

    @property
    def is_keyed(self) -> bool:
        """Whether its secret needs a key that is kept outside the database."""
        with self._context.reading() as store:
            return bool(store.event(1).data["keyed"])

    def require_key(self) -> None:
        """Raise MissingKeyError if it can still enrol, but its key is absent or wrong."""
        with self._context.reading() as store:
            if store.state.phase not in OVER:
                self._context.secret(store)

    # Allocations

    def allocate(
        self,
        participant: str,
        factors: Levels | None = None,
        *,
        covariates: Numbers | None = None,
        answers: Mapping[str, bool | str] | None = None,
        unavailable: str | Iterable[str] = (),
        reason: str | None = None,
        actor: str | None = None,
    ) -> Allocation:
        """Allocate a participant. Asking again returns the same allocation.

        Args:
            participant: Their id.
            factors: Their level of each of the protocol's factors.
            covariates: Their baseline measurements, by name. Any can be given later.
            answers: To each of the protocol's questions, by name.
            unavailable: Arms that they cannot have. This needs a `reason`, and a protocol with
                `exclusions = true`. If it leads to a refusal, that is logged.

        Returns:
            Their arm, or in a blinded trial their code; and any pack.

        Raises:
            EnrolmentClosedError: The trial or their site is paused, closed or full, or has stopped.
            WaitError: The policy needs pending outcomes; too few arms or packs are available; or
                advice to drop an arm awaits a decision.
            ConflictError: The id was allocated with other factors.
            PolicyError: The policy is absent or has failed. Nobody was allocated.
        """
        barred = [unavailable] if isinstance(unavailable, str) else list(unavailable)
        given = factors or {}, covariates or {}, answers or {}
        asked = allocate.Asked(participant, *given, barred, reason)
        return allocate.allocate(self._context, asked, actor)

    def enter(
        self,
        participant: str,
        arm: str,
        factors: Levels | None = None,
        *,
        at: When = None,
        reason: str,
        actor: str | None = None,
    ) -> Allocation:
        """Record an allocation that was made elsewhere.

        Args:
            participant: Their id.
            arm: The arm that they were given.
            factors: As for `allocate`.
            at: When it was made.

        Returns:
            The allocation, as from `allocate`.

        Raises:
            ConflictError: The id has been allocated already.
        """
        return enter.enter(self._context, participant, arm, factors, at, reason, actor)

    def correct_entry(
        self,
        participant: str,
        *,
        arm: str | None = None,
        at: When = None,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Correct an allocation that was entered from elsewhere.

        Args:
            participant: Their id.
            arm: The true arm, which brings a new code.
            at: The true date.

        Returns:
            The event.

        Raises:
            ConflictError: The policy made that allocation, or nothing differs.
            BlindedError: Correcting an arm needs unblinded access.
        """
        return enter.correct_entry(self._context, participant, arm, at, reason, actor)

    def recover(
        self,
        participant: str,
        code: str,
        factors: Levels | None = None,
        *,
        at: When = None,
        pack: str | None = None,
        reason: str,
        actor: str | None = None,
    ) -> Allocation:
        """After a restore, take a lost allocation back from its code, with nobody seeing the arm.

        Args:
            participant: The id that it was made with.
            code: The randomisation code that was issued.
            factors: The levels that it was made with.
            at: When it was made.
            pack: The one that they were given, if the trial has packs. Ask again for each repeat.

        Returns:
            The allocation, as from `allocate`.

        Raises:
            InvalidInputError: That code was not issued to that id with those factors.
            ConflictError: The trial has not been restored, or the id has another code.
        """
        return recover(self._context, participant, code, factors, at, pack, reason, actor)

    def import_allocations(
        self,
        source: Any,
        *,
        reason: str,
        confirm: Callable[[Import], bool] = lambda _: True,
        actor: str | None = None,
        **columns: Any,
    ) -> Import:
        """Take over a running trial: enter the allocations in a file, all or none.

        Args:
            source: A file or a dataframe.
            confirm: It is shown the preview, and can return False.
            **columns: Which columns hold what, as for `replay`.

        Returns:
            The preview, with a receipt if anything was written.

        Raises:
            ConflictError: A row contradicts the record.
            BlindedError: It needs unblinded access.
        """
        return import_allocations(self._context, source, columns, reason, confirm, actor)

    # Outcomes

    def record_covariates(
        self,
        participant: str,
        covariates: Numbers,
        *,
        reason: str | None = None,
        actor: str | None = None,
    ) -> Event:
        """Record baseline measurements that did not come with the allocation, or correct some.

        Args:
            participant: Their id.
            covariates: A number, or "missing", for any of the protocol's covariates.

        Returns:
            The event.

        Raises:
            ConflictError: It adds nothing, or changes a known value with no `reason`.
        """
        return record_covariates(self._context, participant, covariates, reason, actor)

    def record_outcome(
        self,
        participant: str,
        outcome: str | float,
        *,
        time: float | None = None,
        occurred: When = None,
        actor: str | None = None,
    ) -> RecordedOutcome:
        """Record an outcome, or extend a censoring. A repeat changes nothing.

        Args:
            participant: Their id.
            outcome: A word or a number, as the outcome's type has it; or "missing".
            time: Of an "event", or of being "censored", since allocation.
            occurred: When it happened. For those two, it will do in place of the time.

        Returns:
            The outcome as it was read, and its receipt.

        Raises:
            ConflictError: They have another outcome already.
        """
        return outcomes.record_outcome(
            self._context, participant, outcome, time, occurred, None, actor
        )

    def correct_outcome(
        self,
        participant: str,
        outcome: str | float,
        *,
        time: float | None = None,
        occurred: When = None,
        reason: str,
        actor: str | None = None,
    ) -> RecordedOutcome:
        """Replace an outcome or its date. Past decisions stand.

        Args:
            participant: Their id.
            outcome: As for `record_outcome`; or "pending", which withdraws it.
            time: Of an "event", or of being "censored", since allocation.
            occurred: When it happened. For those two, it will do in place of the time.

        Returns:
            The outcome as it was read, and its receipt.

        Raises:
            ConflictError: They have no outcome to correct.
        """
        reason = clean_reason(reason)
        return outcomes.record_outcome(
            self._context, participant, outcome, time, occurred, reason, actor
        )

    def import_outcomes(
        self,
        source: Any,
        *,
        reason: str,
        correct: bool = False,
        accept: str | Iterable[str] = (),
        keep: str | Iterable[str] = (),
        skip_unknown: bool = False,
        confirm: Callable[[Import], bool] = lambda _: True,
        actor: str | None = None,
        **columns: Any,
    ) -> Import:
        """Record the outcomes in a file, all or none.

        Args:
            source: A file or a dataframe.
            correct: Whether outcomes that differ from the record become corrections. It does not
                undo a correction made by hand, or reach someone who withdrew from follow-up.
            accept: Ids whose conflicts are settled as the file has them.
            keep: Ids whose conflicts are settled as the record has them.
            skip_unknown: Whether ids that are not in the trial are passed over.
            confirm: It is shown the preview, and can return False.
            **columns: Which columns hold what, as for `replay`.

        Returns:
            The preview, with a receipt if anything was written.

        Raises:
            ConflictError: There are conflicts or unknown ids that it was not told to allow.
        """
        settling = Settling(correct, accept, keep, skip_unknown)
        return import_outcomes(self._context, source, columns, settling, reason, confirm, actor)

    # Departures from the protocol

    def randomised_in_error(
        self,
        participant: str,
        *,
        informs: bool = True,
        analysed: bool = True,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Flag someone who was not eligible.

        Args:
            participant: Their id.
            informs: If False, the policy sees their outcome as missing.
            analysed: If False, `analyse` leaves them out.

        Returns:
            The event.

        Raises:
            ConflictError: They are already flagged in that way.
        """
        return deviations.randomised_in_error(
            self._context, participant, informs, analysed, reason, actor
        )

    def withdraw(
        self, participant: str, *, followed: bool = False, reason: str, actor: str | None = None
    ) -> Event:
        """Record a withdrawal.

        Args:
            participant: Their id.
            followed: Unless they are still followed up, a pending outcome becomes missing.

        Returns:
            The event.

        Raises:
            ConflictError: They have already withdrawn.
        """
        return deviations.withdraw(self._context, participant, followed, reason, actor)

    def wrong_stratum(
        self, participant: str, factors: Levels, *, reason: str, actor: str | None = None
    ) -> Event:
        """Record someone's true levels. The policy keeps those that it was given.

        Args:
            participant: Their id.
            factors: The true level of each factor that was wrong.

        Returns:
            The event.

        Raises:
            ConflictError: Those are already their levels.
        """
        return deviations.wrong_stratum(self._context, participant, factors, reason, actor)

    def received(
        self, participant: str, treatment: str, *, reason: str, actor: str | None = None
    ) -> Event:
        """Record that someone had another treatment. The policy still learns from their own arm.

        Args:
            participant: Their id.
            treatment: An arm, the code on another participant's pack, "none" or "other".

        Returns:
            The event.
        """
        return deviations.received(self._context, participant, treatment, reason, actor)

    def unflag(
        self, participant: str, flag: str, *, reason: str, actor: str | None = None
    ) -> Event:
        """Take back a flag that was itself a mistake.

        Args:
            participant: Their id.
            flag: "in-error", "withdrawn", "wrong-stratum" or "received".

        Returns:
            The event.

        Raises:
            ConflictError: They do not have that flag.
        """
        return deviations.unflag(self._context, participant, flag, reason, actor)

    def redact(self, event: int, *, reason: str, actor: str | None = None) -> Event:
        """Erase the reason that was typed for an event. The ledger still verifies.

        Args:
            event: Its number.

        Returns:
            The event that records the erasure.

        Raises:
            NotFoundError: There is no such event.
            ConflictError: It has no reason left to erase.
        """
        return redact.redact(self._context, event, reason, actor)

    def unblind(self, participant: str, *, reason: str, actor: str | None = None) -> Unblinding:
        """Reveal one participant's arm, in an emergency. The log says who, but not the arm.

        Args:
            participant: Their id.

        Returns:
            Their arm, and anything else that they received.

        Raises:
            InvalidInputError: The trial is not blinded.
            UncommittedError: It cannot be part of a host's transaction.
        """
        return unblind.unblind(self._context, participant, reason, actor)

    def record_unblinding(
        self, participant: str, *, reason: str, actor: str | None = None
    ) -> Event:
        """Record, with no arm shown, an unblinding that was lost in a restore or made elsewhere.

        Args:
            participant: Their id.

        Returns:
            The event.

        Raises:
            InvalidInputError: The trial is not blinded.
        """
        return unblind.record_unblinding(self._context, participant, reason, actor)

    # Sites

    def set_site(
        self,
        site: str | None,
        phase: str | None = None,
        *,
        zone: str | None = None,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Open, pause or close a site's recruitment, or give its time zone.

        Args:
            site: A level of the factor named "site" or "centre".
            phase: "open", "paused" or "closed". Sites start open.
            zone: Such as "Europe/London". By default it is UTC.

        Returns:
            The event.

        Raises:
            ConflictError: The site is that way already.
        """
        return sites.set_site(self._context, site, phase, zone, reason, actor)

    def set_cap(
        self, where: Levels, most: int | None, *, reason: str, actor: str | None = None
    ) -> Event:
        """Limit how many are allocated at a site, or in a stratum.

        Args:
            where: Its levels.
            most: With None, the cap is lifted.

        Returns:
            The event.

        Raises:
            ConflictError: That is the cap already.
        """
        return sites.set_cap(self._context, where, most, reason, actor)

    def transfer(
        self, participant: str, site: str, *, reason: str, actor: str | None = None
    ) -> Event:
        """Move someone into another site's care. The policy and the analysis keep their first.

        Args:
            participant: Their id.
            site: Its staff can now reach them, and its stock supplies them.

        Returns:
            The event.

        Raises:
            ConflictError: They are there already.
        """
        return sites.transfer(self._context, participant, site, reason, actor)

    def sites(self) -> list[Site]:
        """Return each site, with its phase and its recruitment."""
        return site_views.sites(self._context)

    # Packs

    def import_packs(
        self,
        source: Any,
        *,
        reason: str,
        confirm: Callable[[Import], bool] = lambda _: True,
        actor: str | None = None,
        **reading: Any,
    ) -> Import:
        """List the packs in a file, all or none. In a blinded trial it needs unblinded access.

        Args:
            source: A file or a dataframe, with the columns `pack`, `arm`, `expiry` and any `lot`.
            confirm: It is shown the preview, and can return False.
            **reading: Any `sheet`, `dates` or `encoding`.

        Returns:
            The preview, with a receipt if anything was written.

        Raises:
            ConflictError: A pack is already listed in another way.
        """
        return import_packs(self._context, source, reading, reason, confirm, actor)

    def generate_packs(
        self,
        count: int,
        file: File | None,
        *,
        expiry: date | str,
        lot: str = "",
        listed: int | None = None,
        reason: str,
        actor: str | None = None,
    ) -> Import:
        """List new packs, and write their arms for the packer.

        Args:
            count: It is rounded up, to keep the allocation ratio.
            file: It ends in .csv or .xlsx. With None, read their arms from `packs`.
            expiry: The last day on which they can be used.
            lot: Their lot, if they have one.
            listed: How many packs the trial has so far. With it, a repeat cannot list them twice.

        Returns:
            The `new` packs' numbers, and their `counts` by arm.

        Raises:
            ConflictError: The file exists, or `listed` is wrong.
            BlindedError: It needs unblinded access.
        """
        return generate_packs(self._context, count, expiry, lot, file, listed, reason, actor)

    def ship_packs(
        self, packs: Names | int, site: str | None, *, reason: str, actor: str | None = None
    ) -> Moved:
        """Record that packs are on their way to a site.

        Args:
            packs: Their numbers, among which "101..120" is a run. Or how many to choose from those
                that have not left the packer, which is rounded up to keep the allocation ratio.
            site: Where they are going.

        Returns:
            The packs' numbers.

        Raises:
            ConflictError: One has been given or written off, or there are too few.
        """
        if isinstance(packs, int):
            return supply.ship_some(self._context, packs, site, reason, actor)
        return supply.move(self._context, packs, AWAITED, site, reason, actor)

    def receive_packs(
        self, packs: Names, site: str | None = None, *, reason: str, actor: str | None = None
    ) -> Moved:
        """Make packs available at a site: on their arrival, or out of quarantine.

        Args:
            packs: Their numbers.
            site: Where they are.

        Returns:
            Those that were not available already.

        Raises:
            ConflictError: One has been given or written off.
        """
        return supply.move(self._context, packs, AVAILABLE, site, reason, actor)

    def withhold_packs(
        self,
        packs: Names = (),
        site: str | None = None,
        *,
        lot: str | None = None,
        write_off: bool = False,
        reason: str,
        actor: str | None = None,
    ) -> Moved:
        """Put packs in quarantine, or write them off for good.

        Args:
            packs: Their numbers.
            site: With this, they must all be there.
            lot: In place of their numbers. In a blinded trial it needs unblinded access.
            write_off: Whether they can never be used again.

        Returns:
            Those that were not so already.

        Raises:
            ConflictError: One has been given or written off.
        """
        standing = WRITTEN_OFF if write_off else QUARANTINED
        if lot is None:
            return supply.move(self._context, packs, standing, site, reason, actor)
        return supply.move_lot(self._context, packs, lot, standing, site, reason, actor)

    def give_pack(
        self,
        participant: str,
        after: str | None = None,
        *,
        replace: bool = False,
        reason: str,
        actor: str | None = None,
    ) -> GivenPack:
        """Give someone another pack of their arm. Asking again returns the same one.

        Args:
            participant: Their id.
            after: The last pack that they had, unless they have had none.
            replace: Whether that one is lost or damaged, and so is written off.

        Returns:
            The new pack.

        Raises:
            WaitError: Their site has none to give.
            ConflictError: They have withdrawn.
        """
        return supply.give_another(self._context, participant, after, replace, reason, actor)

    def stock(self, site: str | None = None) -> list[Stock]:
        """Return the totals of one `site`'s packs; or of each, and then of the packer's."""
        return site_views.stock(self._context, site)

    def packs(
        self, site: str | None = None, *, standing: str | None = None
    ) -> list[dict[str, Any]]:
        """Account for each pack.

        Args:
            site: With this, only for those that are there.
            standing: With this, only for those that have it, such as "awaited".

        Returns:
            A row for each. In a blinded trial, it has no arm, lot or expiry.
        """
        return site_views.accountability(self._context, site, standing)

    def load_list(
        self,
        source: Any,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        listed: int | None = None,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Seal a ready-made randomisation list into the ledger, after any entries that it has.

        Args:
            source: A file or a dataframe, with the column `arm`, and one for each factor that the
                policy is stratified by.
            sheet: Of a workbook.
            encoding: The file's, if it is neither UTF-8 nor Windows-1252.
            listed: How many entries the trial has had so far. With it, a repeat is refused however
                short it is.

        Returns:
            The event.

        Raises:
            InvalidInputError: The policy is not "list", or the list does not have its ratio.
            ConflictError: The list has been loaded already.
        """
        return load_list(self._context, source, sheet, encoding, listed, reason, actor)

    # Changes to how it runs

    def look(self, *, actor: str | None = None) -> Event | None:
        """Take the interim look that is due. The next allocation would take it anyway.

        Returns:
            Its event; or None if no look is due.

        Raises:
            UncommittedError: It cannot be part of a host's transaction.
        """
        return looks.look(self._context, actor)

    def decide(self, accept: bool, *, reason: str, actor: str | None = None) -> Event:
        """Record a committee's decision on what the latest look advised.

        Args:
            accept: Whether the advice is followed.

        Returns:
            The event, with the advice.

        Raises:
            ConflictError: No advice is awaiting a decision, or another look is due.
            BlindedError: It needs unblinded access.
        """
        return looks.decide(self._context, accept, reason, actor)

    def amend(
        self,
        protocol: ProtocolSource | None = None,
        *,
        outcome_driven: bool,
        reason: str,
        confirm: Callable[[Amendment], bool] = lambda _: True,
        actor: str | None = None,
    ) -> Amendment:
        """Put a new protocol in force. Earlier decisions still verify under the earlier one.

        Args:
            protocol: With none, the trial moves on to the latest installed revisions.
            outcome_driven: Whether the results had any part in it, which limits the analysis.
            confirm: It is shown the changes first, and can return False.

        Returns:
            The changes, with a receipt if they were accepted.

        Raises:
            InvalidInputError: The record so far would no longer mean the same.
            ConflictError: Nothing differs, or the trial could not go on under it.
        """
        return amend(self._context, protocol, outcome_driven, reason, confirm, actor)

    def set_available(
        self,
        arm: str,
        available: bool,
        where: Levels | None = None,
        *,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Withhold an arm, or offer it again.

        Args:
            arm: Its name.
            available: False to withhold it.
            where: The levels of those whom it affects. By default, it affects everyone.

        Returns:
            The event.

        Raises:
            ConflictError: That is how it stands already.
        """
        return phases.set_available(self._context, arm, available, where, reason, actor)

    def pause(self, *, reason: str, actor: str | None = None) -> Event:
        """Allocate nobody for now, and return the event. Raise ConflictError unless it is open."""
        return phases.change_phase(self._context, Paused(), reason, actor)

    def resume(self, *, reason: str, actor: str | None = None) -> Event:
        """Allocate again, and return the event. Raise ConflictError unless it is paused."""
        return phases.change_phase(self._context, Resumed(), reason, actor)

    def close(self, *, reason: str, actor: str | None = None) -> Event:
        """End enrolment for good, and return the event. From now on, a bundle has the secret.

        Raises:
            ConflictError: It is closed already.
        """
        return phases.change_phase(self._context, Closed(), reason, actor)

    def lock(self, *, reason: str, actor: str | None = None) -> Event:
        """Refuse any change to the trial's data, until `unlock`.

        Returns:
            The event, which says how many outcomes are still `pending`.

        Raises:
            ConflictError: It has not been closed.
        """
        return phases.change_phase(self._context, Locked(), reason, actor)

    def unlock(self, *, reason: str, actor: str | None = None) -> Event:
        """Allow changes again, and return the event. Raise ConflictError unless it is locked."""
        return phases.change_phase(self._context, Unlocked(), reason, actor)

    # Reading

    def status(self, *, as_of: AsOf = None) -> Status:
        """Say where the trial stands.

        Args:
            as_of: An event's number or receipt, or a date. By default, now.

        Returns:
            The totals; and unless it is blinded, those of each arm.
        """
        if as_of is not None:
            return self.history(as_of=as_of, purpose="status").status
        return status.current_status(self._context)

    def log(
        self, participant: str | None = None, *, after: int = 0, kinds: str | Iterable[str] = ()
    ) -> Iterator[Event]:
        """List the events so far.

        Args:
            participant: An id, for only their events.
            after: An event's number, for only those that follow it.
            kinds: With any, only the events of those kinds.

        Returns:
            The events, oldest first.

        Raises:
            DamagedError: On reaching a break in the chain.
        """
        return log.log(
            self._context, participant, after, [kinds] if isinstance(kinds, str) else kinds
        )

    def history(
        self, *, as_of: AsOf = None, by_arm: bool | None = None, purpose: str = "history"
    ) -> History:
        """Read the whole record.

        Args:
            as_of: As for `status`.
            by_arm: False for a pooled one. By default it is by arm, if that may be seen.
            purpose: What the log says that unblinded access was for.

        Returns:
            The participants' table, the status and the events.

        Raises:
            BlindedError: `by_arm` needs unblinded access.
            DamagedError: The record is not as it was written.
        """
        return history.history_of(self._context, as_of, by_arm, purpose)

    def overdue(self, days: float | None = None) -> list[Overdue]:
        """Return those still pending after `days`, or else after the protocol's `due_days`.

        Raises:
            InvalidInputError: There is neither.
        """
        return status.overdue_now(self._context, days)

    def factors_of(self, participant: str) -> dict[str, str] | None:
        """Return a `participant`'s true levels, at their present site; or None if there is none."""
        with self._context.reading() as store:
            person = store.find(clean_id(participant))
        return None if person is None else person.present_factors

    def find(self, text: str, by: str = "id") -> Enrolled | None:
        """Look someone up.

        Args:
            text: Their id, their randomisation code, or the number of a pack that they were given.
            by: Which of those it is: "id", "code" or "pack".

        Returns:
            Them, if there is such a person.
        """
        by = one_of(by, ("id", "code", "pack"), "a way to find someone")
        return enrolled.find(self._context, clean_name(text, by), by)

    def enrolled(
        self,
        *places: Levels,
        text: str = "",
        pending: bool = False,
        before: int | None = None,
        limit: int = 50,
    ) -> list[Enrolled]:
        """List participants, newest first.

        Args:
            *places: With any, only those who now have one of these sets of levels.
            text: Part of an id.
            pending: Whether to leave out anyone whose outcome is recorded.
            before: A participant's number.
            limit: The most to return, up to 1,000.

        Returns:
            Them.
        """
        return enrolled.latest(self._context, places, text, pending, before, limit)

    def search_log(
        self, *, before: int | None = None, limit: int = 50, **sought: str
    ) -> list[Event]:
        """Find events, newest first.

        Args:
            before: An event's number.
            limit: The most to return.
            **sought: Any `participant`, `actor`, `kind`, `day` (in UTC) or part of a `reason`.

        Returns:
            Them, as `log` would show them.
        """
        return log.search(self._context, log.Search(**sought), before, limit)

    def corrections(self) -> list[Correction]:
        """Return each corrected outcome, with the allocations that saw its earlier value."""
        self._context.require_committed()
        return corrections.corrections(self._context.events())

    def explain(self, participant: str) -> Explanation:
        """Say why someone got their arm.

        Args:
            participant: Their id.

        Returns:
            What the ledger recorded at the time, in figures and in sentences.

        Raises:
            InvalidInputError: They were allocated elsewhere.
            BlindedError: It needs unblinded access.
        """
        return explain(self._context, participant)

    def dispensing_list(self, where: Levels | None = None) -> list[dict[str, Any]]:
        """List the randomisation codes, for a pharmacy.

        Args:
            where: Levels, for only those participants who have them.

        Returns:
            Each code, with its arm and factors.

        Raises:
            BlindedError: It needs unblinded access.
        """
        return history.dispensing_list(self._context, where)

    def verify(self, receipts: Iterable[str] = ()) -> Verification:
        """Check the whole record, and derive every decision again.

        Args:
            receipts: Receipts kept elsewhere, whose events must still be there.

        Returns:
            The result of each check. A fault in the record is a failed check, not a refusal.
        """
        return verify_trial(self._context, receipts)

    # Copies

    def export(self, file: File, *, as_of: AsOf = None, allow_damaged: bool = False) -> str:
        """Write the participants' table, or the inspection bundle.

        Args:
            file: It ends in .csv or .xlsx for the table, or .zip for the bundle.
            as_of: As for `status`. A bundle takes none.
            allow_damaged: Whether to write a damaged trial's bundle, marked as such.

        Returns:
            The receipt of the last event in it.

        Raises:
            BlindedError: A bundle needs unblinded access.
            DamagedError: The record is not as it was written.
        """
        return export.export(self._context, file, as_of, allow_damaged)

    def backup(
        self, target: CopyTarget, *, allow_damaged: bool = False, actor: str | None = None
    ) -> str:
        """Copy the trial as it stands, while others go on writing.

        This is logged, since the copy holds the secret. The copy is paused, and its tokens are
        suspended.

        Args:
            target: A new SQLite file, or another database.
            allow_damaged: Whether to copy a damaged trial, marked as such.

        Returns:
            The receipt of the last event copied.

        Raises:
            ConflictError: The file exists, or the database holds the trial.
            BlindedError: It needs unblinded access.
            DamagedError: The record is not as it was written.
        """
        return export.backup(self._context, target, allow_damaged, actor)

    # Access to the service and its pages

    def grant_role(
        self,
        name: str,
        role: str,
        site: Levels | None = None,
        *,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Give an account a role in this trial.

        Args:
            name: The account's.
            role: Such as "recruiter".
            site: The levels to which it is tied.

        Returns:
            The event.

        Raises:
            ConflictError: They have it already.
        """
        return roles.grant_role(self._context, name, role, site, reason, actor)

    def revoke_role(
        self,
        name: str,
        role: str | None = None,
        site: Levels | None = None,
        *,
        reason: str,
        actor: str | None = None,
    ) -> Event:
        """Take away an account's roles in this trial, with immediate effect.

        Args:
            name: The account's.
            role: With this, only that one.
            site: With this, only there.

        Returns:
            The last event.

        Raises:
            NotFoundError: They have no such role.
        """
        return roles.revoke_role(self._context, name, role, site, reason, actor)

    def roles(self) -> list[Holder]:
        """Return each role that an account has had."""
        with self._context.reading() as store:
            return tokens.holders_in(store, of_accounts=True)

    def issue_token(
        self,
        name: str,
        role: str,
        site: Levels | None = None,
        *,
        days: int = USUAL_TOKEN_DAYS,
        reason: str,
        actor: str | None = None,
    ) -> IssuedToken:
        """Issue a token.

        Args:
            name: Who the log will say acted.
            role: Such as "recruiter" or "monitor".
            site: The levels to which it is tied. A recruiter needs one, if the trial has sites.
            days: For how long it works.

        Returns:
            The token, which cannot be shown again.

        Raises:
            ConflictError: That name has one already.
        """
        return tokens.issue_token(self._context, name, role, site, days, reason, actor)

    def revoke_token(self, name: str, *, reason: str, actor: str | None = None) -> Event:
        """Revoke `name`'s token, and return the event. Raise NotFoundError if they have none."""
        return tokens.revoke_token(self._context, name, reason, actor)

    def reinstate_token(self, name: str, *, reason: str, actor: str | None = None) -> Event:
        """Let a token work again after a restore, once you know that it had not been revoked.

        Args:
            name: Its holder's.

        Returns:
            The event.

        Raises:
            NotFoundError: They have no suspended token.
        """
        return tokens.reinstate_token(self._context, name, reason, actor)

    def tokens(self) -> list[Holder]:
        """Return everyone who has had a token."""
        with self._context.reading() as store:
            return tokens.token_holders(store)

    def _view(self, **changes: Any) -> Self:
        view = copy.copy(self)
        view._context = replace(self._context, **changes)
        return view
