"""The thresholds that graded rules have learned from feedback: reading them, and putting them back."""

from signoff.ledger import learning
from signoff.model import views
from signoff.model.errors import invalid
from signoff.service.door import Door


async def thresholds(
    door: Door, actor: str, action: str | None, requester: str | None
) -> list[views.Thresholds]:
    """A service reads only its own."""
    directory = door.service.live.directory
    found = await door.service.ledger.read(lambda reader: learning.listed(reader, action, requester))
    sees_all = actor in directory.people or directory.reads_everything(actor)
    return [each for each in found if sees_all or each.requester == actor]


async def reset_thresholds(door: Door, actor: str, action: str | None, requester: str | None) -> None:
    live, by = door.service.live, door.sender(actor, "reset", action, requester)
    if action is not None:
        live.action(action)
    if requester is not None and requester not in live.directory:
        raise invalid({"requester": "must name a person or a service in the directory"})
    is_own = any(each.requester == actor for each in await thresholds(door, actor, action, requester))
    if is_own or not live.directory.is_operator(actor):
        raise await door.refuse(actor, "reset", "Only an operator may reset thresholds, and never their own.")
    await door.write_once(by, lambda writer: learning.reset(writer, action, requester, by))
