"""Who is at the door: a token's owner, and the directory by which every door lets people in."""

from signoff.config.live import OutOfDate
from signoff.ledger import tokens
from signoff.ledger.tokens import hash_of
from signoff.model.directory import Directory
from signoff.model.errors import SignoffError
from signoff.service.door import Door

__all__ = ["current_directory", "hash_of", "token_owner"]


def current_directory(door: Door) -> Directory:
    """It raises rather than give an old one, which might let in someone who has been removed."""
    try:
        door.live.require_current()
    except OutOfDate as error:
        raise SignoffError("unavailable", f"{error} Repeat the request.") from None
    return door.live.directory


async def token_owner(door: Door, hashed: str) -> str:
    token = await door.service.ledger.read_by_key(lambda reader: tokens.find(reader, hashed))
    if token is None:
        raise SignoffError("unauthenticated", "The token is not one of this gate's, or has been revoked.")
    if not token.holds_at(door.service.ledger.now()):
        raise SignoffError("unauthenticated", f"The token expired at {token.expires_at:%Y-%m-%d %H:%M} UTC.")
    return token.name
