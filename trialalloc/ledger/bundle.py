"""An inspection bundle: one trial's events in a zip file. docs/ledger.md specifies it."""

import json
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, Self

from trialalloc.errors import InvalidInputError
from trialalloc.files import plain_file
from trialalloc.ledger.chain import Row
from trialalloc.ledger.events import FORMAT
from trialalloc.text import quoted

MAX_LINE = 2**26
_UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError)
_MALFORMED = (ValueError, LookupError, TypeError, OverflowError, lzma.LZMAError)
_README = """This is the whole record of a clinical trial's allocations, written by trialalloc.

To check it: trialalloc verify THIS-FILE.zip --receipt A-RECEIPT-KEPT-ELSEWHERE

events.jsonl has one event to a line. Its "hash" is the SHA-256 of its "body", which holds the hash
of the event before. The secret behind the draws is in manifest.json once the trial is closed.
"""


def write_bundle(
    file: BinaryIO,
    trial: str,
    last: int,
    secret: str | None,
    rows: Iterable[Row],
    damage: str | None = None,
) -> None:
    manifest = {"format": FORMAT, "trial": trial, "events": last, "secret": secret}
    if damage:
        manifest["damaged"] = damage
    # A damaged row may hold bytes, which JSON cannot.
    encode = json.JSONEncoder(separators=(",", ":"), default=repr).encode
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", f"DAMAGED. {damage}\n\n{_README}" if damage else _README)
        archive.writestr("manifest.json", json.dumps(manifest, indent=2, default=repr))
        with archive.open("events.jsonl", "w", force_zip64=True) as lines:
            for row in rows:
                lines.write(encode(row._asdict()).encode() + b"\n")


@dataclass(frozen=True, repr=False)
class Bundle:
    path: str | os.PathLike[str]
    trial: str
    events: int
    secret: bytes | None
    damage: str | None  # what was already wrong with the trial when it was exported

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        file = plain_file(path)
        try:
            with zipfile.ZipFile(file) as archive, archive.open("manifest.json") as stored:
                manifest = json.loads(stored.read(MAX_LINE))
            secret = None if manifest["secret"] is None else bytes.fromhex(manifest["secret"])
            if [type(manifest[key]) for key in ("format", "trial", "events")] != [int, str, int]:
                raise TypeError("the manifest has values of the wrong type")
        except (*_UNREADABLE, *_MALFORMED) as error:
            raise _refusal(path, error) from None
        if manifest["format"] != FORMAT:
            raise InvalidInputError(
                f"The bundle {path} says that it is in format {manifest['format']}, and this "
                f"trialalloc reads format {FORMAT}. It is damaged, or is from a newer release."
            )
        damage = quoted(str(manifest["damaged"])) if "damaged" in manifest else None
        return cls(path, manifest["trial"], manifest["events"], secret, damage)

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
