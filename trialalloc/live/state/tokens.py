"""Tokens, and the roles of people's accounts, as their events leave them."""

from typing import NamedTuple

LIVE, REVOKED, SUSPENDED = range(3)
USUAL_TOKEN_DAYS = 365
GRANT = "grant-"  # begins the digest of an account's role, so that no token can hash to it


class Token(NamedTuple):
    digest: str  # Only a token's hash is kept.
    name: str
    role: str
    site: str  # the levels to which it is tied, in JSON
    revoked: int  # LIVE, REVOKED or SUSPENDED

    @property
    def is_grant(self) -> bool:
        return self.digest.startswith(GRANT)


Tokens = dict[str, Token]  # by digest


def set_standing(tokens: Tokens, standing: int, name: str | None = None) -> None:
    """Change one holder's token; or every token and role. A revocation is for good."""
    for token in list(tokens.values()):
        is_meant = name is None or (name == token.name and not token.is_grant)
        if is_meant and token.revoked != REVOKED:
            tokens[token.digest] = token._replace(revoked=standing)
