"""The mapping file: which project, and which of its fields hold what."""

import os
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator

from trialalloc.protocol import Section, read_toml, validated

_OWN_MACHINE = ("localhost", "127.0.0.1", "::1")


def _as_code(value: Any) -> Any:
    return str(int(value)) if isinstance(value, int) else value


def _as_several(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else (value,)


Code = Annotated[str, BeforeValidator(_as_code)]
Codes = Annotated[tuple[Code, ...], BeforeValidator(_as_several)]


class Allocating(Section):
    event: str | None = None
    form: str  # It must be complete.
    ready: dict[str, Codes] = Field(default_factory=dict)  # the codes that each field must hold
    factors: dict[str, str] = Field(default_factory=dict)  # By default, a field has their name.
    answers: dict[str, str] = Field(default_factory=dict)  # to its questions; likewise
    write_to: str
    write_pack_to: str | None = None
    codes: dict[str, Code] = Field(default_factory=dict)  # By default, they go by their labels.


class Importing(Section):
    event: str | None = None
    field: str
    success: Codes = ()
    failure: Codes = ()
    missing: Codes = ()  # beside the project's own
    date: str | None = None


class Mapping(Section):
    url: str
    project_id: int
    trial: str
    allocate: Allocating | None = None
    outcome: Importing | None = None

    @field_validator("url")
    @classmethod
    def _is_safe_for_a_token(cls, url: str) -> str:
        parts = urlsplit(url)
        is_local = parts.scheme == "http" and parts.hostname in _OWN_MACHINE
        if not (is_local or (parts.scheme == "https" and parts.hostname)):
            raise ValueError("It must begin with https://, since the token is sent to it.")
        if parts.query or "@" in parts.netloc:
            raise ValueError("It must hold no password or query.")
        return url

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        keys = read_toml(path)
        return validated(lambda: cls(**keys))
