"""The plain workflows, apart from the code that runs them, since the sandbox imports this anew."""

from datetime import timedelta

from temporalio import workflow

BEFORE, AFTER = ("validate", "policy", "notify"), ("count_vote", "recheck", "execute", "record")


@workflow.defn
class Floor:
    def __init__(self) -> None:
        self._approved = False

    @workflow.signal
    def approve(self) -> None:
        self._approved = True

    @workflow.run
    async def run(self, name: str) -> None:
        await workflow.wait_condition(lambda: self._approved)


@workflow.defn
class Textbook(Floor):
    @workflow.run
    async def run(self, name: str) -> None:
        for step in (*BEFORE, *AFTER):
            if step == AFTER[0]:
                await workflow.wait_condition(lambda: self._approved, timeout=timedelta(hours=8))
            await workflow.execute_activity(step, name, start_to_close_timeout=timedelta(minutes=1))


@workflow.defn
class Hollow(Floor):
    """The commands of Signoff's own workflow, with nothing behind them: the most that it could reach."""

    @workflow.run
    async def run(self, name: str) -> None:
        within = timedelta(minutes=1)
        await workflow.execute_local_activity("notify", name, start_to_close_timeout=within)
        await workflow.wait_condition(lambda: self._approved, timeout=timedelta(hours=8))
        await workflow.execute_local_activity("count_vote", name, start_to_close_timeout=within)
        await workflow.execute_activity(
            "execute", name, start_to_close_timeout=within, heartbeat_timeout=timedelta(seconds=5)
        )
