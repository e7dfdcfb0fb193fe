"""The activity that says what would become of a proposal."""

from temporalio import activity

from signoff.activities.retries import refusal
from signoff.model.errors import SignoffError
from signoff.service import dry_run
from signoff.service.core import Service
from signoff.workflows import wire


class DryRunActivity:
    def __init__(self, service: Service) -> None:
        self._service = service

    @activity.defn(name=wire.RUN_CHECK)
    async def run(self, message: bytes) -> str:
        try:
            return (await dry_run.of_message(self._service, message)).model_dump_json()
        except SignoffError as error:
            raise refusal(error) from None
