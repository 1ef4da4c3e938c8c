"""An inspection bundle: one trial's events in a zip file. docs/ledger.md specifies it."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, Self

from trialalloc.errors import InvalidInputError
from trialalloc.ledger.chain import Row
from trialalloc.ledger.events import FORMAT, canonical

MAX_LINE = 2**26
_UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError)
_MALFORMED = (ValueError, LookupError, TypeError)
_README = """This is the whole record of a clinical trial's allocations, written by trialalloc.

To check it: trialalloc verify THIS-FILE.zip --receipt A-RECEIPT-KEPT-ELSEWHERE

events.jsonl has one event to a line. Its "hash" is the SHA-256 of its "body", which holds the hash
of the event before. The secret behind the draws is in manifest.json once the trial is closed.
"""


def write_bundle(
    file: BinaryIO, trial: str, last: int, secret: str | None, rows: Iterable[Row]
) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        manifest = {"format": FORMAT, "trial": trial, "events": last, "secret": secret}
        archive.writestr("README.txt", _README)
        archive.writestr("manifest.json", json.dumps(manifest, indent=2))
        with archive.open("events.jsonl", "w", force_zip64=True) as lines:
            for row in rows:
                lines.write(canonical(row._asdict()).encode() + b"\n")


@dataclass(frozen=True, repr=False)
class Bundle:
    path: str | os.PathLike[str]
    trial: str
    events: int
    secret: bytes | None

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with zipfile.ZipFile(path) as archive, archive.open("manifest.json") as file:
                manifest = json.loads(file.read(MAX_LINE))
            secret = None if manifest["secret"] is None else bytes.fromhex(manifest["secret"])
            return cls(path, str(manifest["trial"]), int(manifest["events"]), secret)
        except (*_UNREADABLE, *_MALFORMED) as error:
            raise _refusal(path, error) from None

    def rows(self) -> Iterator[Row]:
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open("events.jsonl") as lines:
                while line := lines.readline(MAX_LINE):
                    yield Row(**json.loads(line))
        except (*_UNREADABLE, *_MALFORMED) as error:
            raise _refusal(self.path, error) from None


def _refusal(path: object, error: Exception) -> InvalidInputError:
    cause = getattr(error, "strerror", None) or "it is damaged, or was not written by export"
    return InvalidInputError(f"Cannot read the bundle {path}: {cause}.")
