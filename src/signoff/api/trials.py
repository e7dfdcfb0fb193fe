"""The routes that show what a policy would do."""

from typing import Annotated

from fastapi import APIRouter, Query

from signoff.api.hindsight import Limit
from signoff.api.problems import BAD_BODY, refuses
from signoff.api.requests import Caller, JsonBody, TheDoor, takes
from signoff.desk.presenting import present
from signoff.ledger import shadows
from signoff.ledger.reader import Reader
from signoff.model import bodies, views
from signoff.model.errors import SignoffError

router = APIRouter(prefix="/v1", tags=["policy"])


@router.post(
    "/check", openapi_extra=takes(bodies.ProposalBody), responses=refuses(*BAD_BODY, "unknown_action")
)
async def check(door: TheDoor, caller: Caller, body: JsonBody) -> views.Check:
    """What would become of this proposal, and why. It is inspected, but nothing is created or reserved."""
    return await door.check(caller, body)


@router.get("/shadow", responses=refuses("not_eligible"))
async def list_differences(
    door: TheDoor,
    caller: Caller,
    cursor: Annotated[str, Query(pattern=r"^[0-9]{0,18}$")] = "",
    limit: Limit = 50,
) -> views.ShadowPage:
    """Where the present shadow policy would have ruled otherwise, newest first."""
    live = door.desk.live
    if not live.directory.reads_everything(caller):
        raise SignoffError(
            "not_eligible", "Only operators and auditors may read the shadow policy's rulings."
        )
    version = live.shadow.version if live.shadow else None

    def read(reader: Reader) -> views.ShadowPage:
        compared, different = shadows.counts(reader, version or "")
        found, last = shadows.differences(reader, version or "", before=int(cursor or 0), size=limit)
        return views.ShadowPage(
            policy_version=version,
            compared=compared,
            different=different,
            items=[views.Difference(proposal=present(state), **verdicts) for state, verdicts in found],
            next_cursor=None if last is None else str(last),
        )

    return await door.desk.ledger.read(read)
