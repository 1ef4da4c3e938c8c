"""Plugins that are told of each event once it is committed."""

import copy
import logging
import threading
import time
from importlib.metadata import EntryPoint, entry_points

from trialalloc.ledger.events import Event
from trialalloc.plugging import hookspec, manager_of

PATIENCE_SECONDS = 2.0

logger = logging.getLogger("trialalloc")


class Specification:
    @hookspec
    def event_committed(self, trial: str, event: Event) -> None:
        """Nothing that this does, or fails to do, can change the event."""


class Observers:
    def __init__(self, wanted: bool) -> None:
        self._entries = entry_points(group="trialalloc.observers") if wanted else ()

    def tell(self, trial: str, event: Event) -> None:
        """Each runs on a thread, so that one that hangs cannot keep an arm from being shown."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        threads = [
            threading.Thread(
                None, _tell, entry.name, (entry, trial, copy.deepcopy(event)), daemon=True
            )
            for entry in self._entries
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
            if thread.is_alive():
                logger.warning(
                    "The observer %s is still busy with event %d.", thread.name, event.sequence
                )


def _tell(entry: EntryPoint, trial: str, event: Event) -> None:
    try:
        manager_of(entry.load(), Specification).hook.event_committed(trial=trial, event=event)
    except (Exception, SystemExit) as error:
        logger.warning("The observer %s failed on event %d: %r", entry.name, event.sequence, error)
