"""Actions that are drafted from a document, and run unedited against a server that does as it says."""

import json
from contextlib import ExitStack
from itertools import count
from urllib.parse import parse_qsl

import pytest
from support.echo import echoing
from support.stack import signoff_here

from signoff.testing import LocalGate

TEXT, OK = {"type": "string"}, {"responses": {"200": {}}}
RECORD = {
    "type": "object",
    "properties": {"name": TEXT, "colour": TEXT, "state": TEXT, "view_count": {"type": "integer"}},
}


def gives(schema, **more):
    return {"responses": {"200": {"content": {"application/json": {"schema": schema}}}}, **more}


def takes(schema, kind="application/json", code="200", **more):
    return {"requestBody": {"content": {kind: {"schema": schema, **more}}}, "responses": {code: {}}}


class Drafted:
    """Its one action is the first write of the document."""

    def __init__(self, gate, api, said):
        self.gate, self.api, self.said, self._keys = gate, api, said, count()
        self.action = next(iter(gate._open.service.live.actions))

    def propose(self, **args):
        return self.gate.client("agent").propose(self.action, args, key=str(next(self._keys)), reason="r")

    def approve(self, proposal):
        return self.gate.approve(proposal, by="lead")

    def sent(self, **args):
        assert self.approve(self.propose(**args)).status == "succeeded"
        return self.api.requests[-1]

    def has(self, line, body, status=200):
        self.api.replies[line] = [(status, body, {})] * 20


@pytest.fixture
def drafted(tmp_path, monkeypatch):
    with ExitStack() as stack:

        def start(paths, **top):
            (tmp_path / "api.json").write_text(json.dumps({"paths": paths} | (top or {"openapi": "3.0.3"})))
            ran = signoff_here("init", "--openapi", "api.json", cwd=tmp_path)
            assert ran.returncode == 0, ran.stderr
            monkeypatch.setenv("API_URL", (api := stack.enter_context(echoing())).url)
            return Drafted(stack.enter_context(LocalGate(tmp_path / "signoff.yaml")), api, ran.stderr)

        yield start


def test_a_put_may_create_and_is_stale_if_someone_else_has(drafted):
    gate = drafted({"/things/{id}": {"put": takes(RECORD), "get": gives(RECORD)}})
    gate.has("GET /things/a", {}, 404)
    assert gate.sent(id="a", name="A")["body"] == '{"name":"A"}'
    late = gate.propose(id="a", name="B")
    gate.has("GET /things/a", {"name": "A"})
    assert "whether it exists changed" in gate.approve(late).explanation


def test_a_get_that_answers_204_shows_that_the_target_is_there(drafted):
    gate = drafted({"/stars/{id}": {"delete": OK, "get": {"responses": {"204": {}, "404": {}}}}})
    gate.has("GET /stars/a", None, 204)
    assert gate.sent(id="a")["line"] == "DELETE /stars/a"


def test_two_creations_under_one_parent_both_run(drafted):
    gate = drafted(
        {"/boards/{id}/notes": {"post": takes(RECORD, code="201")}, "/boards/{board}": {"get": gives(RECORD)}}
    )
    gate.has("POST /boards/a/notes", {}, 201)
    gate.has("GET /boards/a", {"name": "Plans", "notes": 0})
    both = [gate.propose(id="a", name=name) for name in "AB"]
    assert both[0].inspection["summary"] == "POST: Plans"
    for number, each in enumerate(both, 1):
        assert gate.approve(each).status == "succeeded"
        gate.has("GET /boards/a", {"name": "Plans", "notes": number})


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_update_is_stale_only_if_a_field_that_it_sets_has_changed(drafted, wrapped):
    def wrap(value):
        return {"thing": value} if wrapped else value

    needs = [
        {"in": "query", "name": "shop", "required": True},
        {"in": "query", "name": "v", "required": True, "schema": {"enum": [2]}},
    ]
    reply = {"properties": wrap(RECORD)} if wrapped else RECORD
    gate = drafted({"/things/{id}.json": {"patch": takes(RECORD), "get": gives(reply, parameters=needs)}})
    gate.has(read := "GET /things/a.json?shop=s&v=2", wrap({"name": "A", "colour": "red", "view_count": 1}))
    rename, paint = gate.propose(id="a", shop="s", name="B"), gate.propose(id="a", shop="s", colour="blue")
    assert rename.inspection["diff"] == [{"field": "name", "before": "A", "after": "B"}]
    gate.has(read, wrap({"name": "A", "colour": "green", "view_count": 2}))
    assert (gate.approve(rename).status, gate.api.requests[-1]["body"]) == ("succeeded", '{"name":"B"}')
    assert "(colour changed)" in gate.approve(paint).explanation


def test_an_act_on_a_record_depends_on_its_state(drafted):
    gate = drafted({"/orders/{id}/cancel.json": {"post": OK}, "/orders/{id}.json": {"get": gives(RECORD)}})
    gate.has("GET /orders/a.json", {"state": "open", "view_count": 1})
    waiting = gate.propose(id="a")
    gate.has("GET /orders/a.json", {"state": "shipped", "view_count": 2})
    assert "(state changed)" in gate.approve(waiting).explanation
    assert gate.sent(id="a")["body"] == ""


def record(*names):
    return {"type": "object", "properties": dict.fromkeys(names, TEXT)}


@pytest.mark.parametrize(
    ("write", "read", "args", "before", "after"),
    [
        (
            {"patch": takes(record("name", "value"))},
            record("name", "data"),
            {"value": "v"},
            {"data": "1"},
            {"data": "2"},
        ),
        ({"put": takes(record("labels"))}, {"type": "array"}, {"labels": "b"}, [], ["a"]),
        (
            {"put": takes({"properties": {"thing": RECORD}})},
            {"properties": {"thing": RECORD}},
            {"thing": {"name": "B"}},
            {"thing": {"name": "A", "colour": "red"}},
            {"thing": {"name": "A", "colour": "blue"}},
        ),
        ({"delete": OK}, record("id", "account", "token"), {}, {"account": "1"}, {"account": "2"}),
    ],
    ids=["renamed", "list", "wrapped", "account"],
)
def test_what_a_write_would_overwrite_is_watched(drafted, write, read, args, before, after):
    gate = drafted({"/things/{key}": {"get": gives(read)}, "/things/{id}": write})
    gate.has("GET /things/a", before)
    waiting = gate.propose(id="a", **args)
    gate.has("GET /things/a", after)
    assert gate.approve(waiting).status == "stale"


def test_an_act_that_answers_201_depends_on_its_records_state(drafted):
    gate = drafted(
        {"/orders/{id}/refund": {"post": {"responses": {"201": {}}}}, "/orders/{id}": {"get": gives(RECORD)}}
    )
    gate.has("GET /orders/a", {"state": "paid"})
    waiting = gate.propose(id="a")
    gate.has("GET /orders/a", {"state": "refunded"})
    assert gate.approve(waiting).status == "stale"


def test_a_long_id_among_choices_is_sent_as_a_number(drafted):
    owner = {
        "oneOf": [
            {"required": ["user_id"], "properties": {"user_id": {"type": "integer"}}},
            TEXT | {"maxLength": 3},
        ]
    }
    owner["oneOf"][0]["type"] = "object"
    gate = drafted({"/a": {"post": takes({"properties": {"owner": owner}})}})
    assert (
        gate.sent(owner={"user_id": "1234567890123456789"})["body"]
        == '{"owner":{"user_id":1234567890123456789}}'
    )


def test_an_operation_that_documents_only_202_can_succeed_and_is_named(drafted):
    gate = drafted({"/jobs": {"post": {"responses": {"202": {}}}}})
    gate.has("POST /jobs", {}, 202)
    assert (gate.sent()["line"], "Check post_jobs: 202 counts as done" in gate.said) == ("POST /jobs", True)


@pytest.mark.parametrize(
    ("kinds", "body", "label"),
    [
        (["*/*"], {"a": 1}, "application/json"),
        (
            ["application/json-patch+json", "application/merge-patch+json"],
            {"a": 1},
            "application/merge-patch+json",
        ),
        (["application/json-patch+json"], [{"op": "remove", "path": "/a"}], "application/json-patch+json"),
        (["application/xml", "text/plain"], "Hi", "text/plain"),
    ],
)
def test_a_body_can_be_given_and_its_type_fits(drafted, kinds, body, label):
    content = {kind: {"schema": {"type": "object"}} for kind in kinds}
    sent = drafted({"/a": {"patch": {"requestBody": {"content": content}, **OK}}}).sent(body=body)
    assert (sent["body"] if body == "Hi" else json.loads(sent["body"]), sent["headers"]["Content-Type"]) == (
        body,
        label,
    )


def test_what_cannot_be_sent_is_named(drafted):
    headers = [{"in": "header", "name": "X-Trace"}, {"in": "cookie", "name": "site", "required": True}]
    said = drafted({"/a": {"post": takes({}, "image/png") | {"parameters": headers}}}).said
    assert [
        each in said for each in ("body is not sent", "X-Trace is not sent", "needs the cookie site")
    ] == [True] * 3


def test_a_form_is_encoded_as_its_document_says(drafted):
    schema = {
        "properties": {
            "tags": {"type": "array"},
            "ids": {"type": "array"},
            **dict.fromkeys(("meta", "blob"), RECORD),
        }
    }
    encoding = {"ids": {"explode": False}, "meta": {"style": "deepObject", "explode": True}}
    gate = drafted({"/a": {"post": takes(schema, "application/x-www-form-urlencoded", encoding=encoding)}})
    sent = gate.sent(tags=["a", "b"], ids=[1, 2], meta={"name": "n"}, blob={"name": "m"})
    expected = [("tags", "a"), ("tags", "b"), ("ids", "1,2"), ("meta[name]", "n"), ("blob", '{"name":"m"}')]
    assert sorted(parse_qsl(sent["body"])) == sorted(expected)


def test_null_passes_wherever_it_is_allowed(drafted):
    kinds = {"a": {"type": "string", "enum": ["x"]}, "b": {"oneOf": [TEXT, RECORD]}, "c": {"allOf": [RECORD]}}
    gate = drafted(
        {"/a": {"post": takes({"properties": {name: it | {"nullable": True} for name, it in kinds.items()}})}}
    )
    assert json.loads(gate.sent(a=None, b=None, c=None)["body"]) == dict.fromkeys("abc")


def test_a_long_id_is_given_as_text_and_sent_exactly(drafted):
    long, id = {"type": "integer", "format": "int64"}, "1234567890123456789"
    operation = takes({"properties": {"user_ids": {"type": "array", "items": long}}})
    gate = drafted(
        {"/a/{id}": {"post": operation | {"parameters": [{"in": "path", "name": "id", "schema": long}]}}}
    )
    sent = gate.sent(id=id, user_ids=[id, 5])
    assert (sent["line"], sent["body"]) == (f"POST /a/{id}", f'{{"user_ids":[{id},5]}}')
    assert gate.propose(id="5").args == {"id": 5}


def test_a_slash_needs_the_documents_word_and_never_leads_up(drafted, refused):
    gate = drafted(
        {
            "/{repo}/refs/{ref}": {
                "delete": OK | {"parameters": [{"in": "path", "name": "ref", "x-multi-segment": True}]}
            }
        }
    )
    assert gate.sent(repo="r", ref="fix/ty po")["line"] == "DELETE /r/refs/fix/ty%20po"
    for repo, ref in (
        ("a/b", "c"),
        *(("r", each) for each in ("a/../b", "/a", "a//b", "a/.", "a/..;x", "a\\b")),
    ):
        with refused("invalid_arguments"):
            gate.propose(repo=repo, ref=ref)


def test_swagger_2_is_read_too(drafted):
    parameters = [
        {
            "in": "query",
            "name": "ids",
            "type": "array",
            "items": {"type": "integer"},
            "collectionFormat": "pipes",
        },
        {"in": "formData", "name": "tags", "type": "array", "items": TEXT, "required": True},
        {"in": "formData", "name": "name", "type": "string"},
    ]
    get = {"responses": {"200": {"schema": {"$ref": "#/definitions/Thing"}}}}
    gate = drafted(
        {"/a/{id}": {"put": {"parameters": parameters, **OK}, "get": get}},
        swagger="2.0",
        definitions={"Thing": RECORD},
    )
    gate.has("GET /a/1", {"name": "Old"})
    sent = gate.sent(id="1", ids=[1, 2], tags=["x", "y"], name="New")
    assert (sent["line"], sorted(parse_qsl(sent["body"]))) == (
        "PUT /a/1?ids=1%7C2",
        [("name", "New"), ("tags", "x,y")],
    )
