"""A check with no running gate: the same judging, on an empty ledger that is thrown away."""

import tempfile
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from signoff.actions.definition import Outage
from signoff.config.live import LiveConfig
from signoff.ledger.writer import Signed
from signoff.model.envelope import CHECK, SigningKey
from signoff.model.errors import SetupError, suggest
from signoff.model.hooks import Inspection
from signoff.model.state import State
from signoff.model.values import JsonObject, exact
from signoff.model.views import Check
from signoff.service import admission, dry_run
from signoff.service.core import Service
from signoff.service.inspection import inspect
from signoff.testing._running import Running


async def check_offline(
    live: LiveConfig,
    body: JsonObject,
    facts: JsonObject | None,
    *,
    requester: str | None,
    now: datetime | None,
) -> Check:
    moment, key = (now or datetime.now(UTC)).astimezone(UTC), SigningKey()
    names = [*live.directory.services, *live.directory.people]
    if (actor := requester or next(iter(names), "")) not in names:
        raise SetupError(f"--requester: {actor!r} is not in the directory{suggest(actor, names)}")
    about = {"deployment": live.settings.deployment, "proposal_id": CHECK, "actor": actor, "door": "cli"}
    envelope = key.seal("check", exact(body), digest=None, now=moment, **about)
    state = admission.unrecorded(live, Signed(envelope, key.public), moment)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(live.connections.close)
        service = Running(live, Path(stack.enter_context(tempfile.TemporaryDirectory())), moment).service
        stack.enter_context(closing(service.ledger)).prepare(live.settings.deployment)
        return await dry_run.of_state(service, state, await _inspection(service, state, facts))


async def _inspection(service: Service, state: State, facts: JsonObject | None) -> Inspection | None:
    live, action = service.live, state.request.action
    if facts is not None:
        return Inspection(facts=live.action(action).normalise_facts(exact(facts, "facts")))
    if action in live.config.unset and live.actions[action].inspect:
        raise SetupError(
            f"{live.config.unset[action]}\nSet it, so that `inspect` can be called; or give --facts."
        )
    try:
        return await inspect(service, state)
    except Outage as outage:
        raise SetupError(
            f"The action's system can't be inspected; give --facts instead. {state.masking.hide(str(outage))}"
        ) from None
