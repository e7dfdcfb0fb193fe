"""An identity provider's side of SCIM."""

import uuid

from signoff.ledger import tokens

SETTINGS = {"service": "other_agent", "roles": {"Support Leads": ["support_lead"]}}
USER, GROUP = (f"urn:ietf:params:scim:schemas:core:2.0:{each}" for each in ("User", "Group"))
ENTERPRISE = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"


class IdentityProvider:
    def __init__(self, gate):
        self.gate = gate

    def send(self, method, path, body=None, expect=(200, 201, 204), **options):
        headers = {"Content-Type": "application/scim+json; charset=utf-8"}
        answer = self.gate.http(
            method, f"/scim/v2/{path}", by="other_agent", json=body, headers=headers, **options
        )
        assert answer.status_code in expect, answer.text
        return answer.json() if answer.content else None

    def user(self, name=None, **more):
        return self.send("POST", "Users", {"schemas": [USER], "userName": name or uuid.uuid4().hex, **more})

    def leads(self, *users):
        members = [{"value": each["id"]} for each in users]
        return self.send(
            "POST", "Groups", {"schemas": [GROUP], "displayName": "Support Leads", "members": members}
        )

    def patch(self, resource, *operations):
        body = {"schemas": ["urn:ietf:params:scim:api:messages:2.0:PatchOp"], "Operations": list(operations)}
        return self.send("PATCH", f"{resource['meta']['resourceType']}s/{resource['id']}", body)

    def set_active(self, user, value):
        self.patch(user, {"op": "replace", "value": {"active": value}})


def token_of(ledger, key, name):
    with ledger.writing() as writer:
        return tokens.create(writer, key, name)
