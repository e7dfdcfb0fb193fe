"""What the SCIM library reads and writes: Signoff's records, as its models."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any, cast

from scim2_models import (
    Context,
    InvalidValueException,
    NotFoundException,
    PreconditionFailedException,
    Resource,
    ResourceType,
    ScimFilter,
    ScimProvider,
    SearchRequest,
    UniquenessException,
)
from scim2_server.storage import ScimStorage, SearchPage
from scim2_server.utils import parametrize

from signoff.model.errors import SignoffError
from signoff.model.scim import RecordKind, ScimRecord
from signoff.model.values import exact
from signoff.service.provisioning import Overtaken, Provisioning, Taken

_ASKED_FOR = ("username", "displayname", "externalid")  # by an identity provider, before each change


class Storage(ScimStorage):
    def __init__(self, provider: ScimProvider, provisioning: Provisioning) -> None:
        self._provisioning = provisioning
        self._models = {
            each.name: cast(type[Resource[Any]], provider.model_for(each)) for each in provider.resource_types
        }

    def get(
        self, resource_type: ResourceType, resource_id: str, *, response_parameters: Any = None
    ) -> Resource[Any]:
        return self._as_model(self._found(resource_type, resource_id))

    def search(
        self, resource_types: list[ResourceType], search_request: SearchRequest[Any], *, position: Any = None
    ) -> SearchPage:
        kinds, wanted = [each.name for each in resource_types], search_request.filter
        found = [
            each for each in self._provisioning.records().values() if each.resource and each.kind in kinds
        ]
        if wanted is not None:
            if not wanted.models:
                wanted = parametrize(ScimFilter, reduce(or_, (self._models[kind] for kind in kinds)))(
                    str(wanted)
                )
            found = [each for each in _likely(found, wanted) if wanted.match(self._as_model(each))]
        found.sort(key=lambda each: each.id)  # so that every replica gives the same pages
        page = found[search_request.start_index_0 or 0 :][: search_request.count]
        return SearchPage(len(found), list(map(self._as_model, page)))

    def create(self, resource_type: ResourceType, resource: Resource[Any]) -> Resource[Any]:
        return self._as_model(self._save(resource_type, resource, None))

    def update(
        self, resource_type: ResourceType, resource: Resource[Any], *, expected_version: str | None = None
    ) -> Resource[Any]:
        old = self._found(resource_type, str(resource.id), expected_version)
        return self._as_model(self._save(resource_type, resource, old))

    def delete(
        self, resource_type: ResourceType, resource_id: str, *, expected_version: str | None = None
    ) -> None:
        self._save(resource_type, None, self._found(resource_type, resource_id, expected_version))

    def _found(self, resource_type: ResourceType, id: str, version: str | None = None) -> ScimRecord:
        record = self._provisioning.records().get(id)
        if record is None or record.resource is None or record.kind != resource_type.name:
            raise NotFoundException(detail=f"There is no such {resource_type.name}.")
        if version not in (None, record.resource["meta"]["version"]):
            raise PreconditionFailedException
        return record

    def _save(
        self, resource_type: ResourceType, resource: Resource[Any] | None, old: ScimRecord | None
    ) -> ScimRecord:
        try:
            content = exact(resource.model_dump(scim_ctx=Context.DEFAULT, mode="json")) if resource else None
            return self._provisioning.save(cast(RecordKind, resource_type.name), content, old)
        except Taken as error:
            raise UniquenessException(detail=str(error)) from None
        except Overtaken:
            raise PreconditionFailedException from None
        except SignoffError as error:
            if error.code == "unavailable":
                raise
            raise InvalidValueException(detail=error.detail) from None

    def _as_model(self, record: ScimRecord) -> Resource[Any]:
        return self._models[record.kind].model_validate(record.resource)


def _likely(records: list[ScimRecord], wanted: ScimFilter[Any]) -> Iterable[ScimRecord]:
    """Making a model of every record would take seconds, so the usual filters first narrow them down."""
    name, _, rest = str(wanted).partition(" eq ")
    value = getattr(wanted.ast, "value", None)
    if name.lower() not in _ASKED_FOR or not (rest and isinstance(value, str) and value.isascii()):
        return records
    key = {"username": "userName", "displayname": "displayName", "externalid": "externalId"}[name.lower()]
    return (each for each in records if str((each.resource or {}).get(key)).casefold() == value.casefold())
