"""`signoff init`, its drafts from OpenAPI, and the published schemas."""

import json
import re
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema_rs import Draft202012Validator

from signoff.cli import main
from signoff.config.document import Document
from signoff.config.live import LiveConfig
from signoff.config.schemas import schemas
from signoff.model.errors import SetupError
from signoff.scaffold.spec import Spec
from signoff.testing import LocalGate

ROOT = Path(__file__).parents[2]
OPENAPI = """
openapi: 3.0.3
servers: [{url: "https://shop.example.com/v2"}]
security: [{key: []}]
paths:
  /orders/{order-id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get: {responses: {200: {}}}
    put:
      summary: "Replace ${HOME}\\nactions: {}"
      requestBody: {required: true, content: {application/json: {schema: {type: array}}}}
      responses: {202: {}}
    delete: {responses: {204: {}, 404: {}, 409: {}}}
  /orders/{order-id}/refunds:
    post:
      operationId: createRefund
      parameters:
        - $ref: "#/components/parameters/Id"
        - {in: query, name: notify, schema: {type: boolean}}
        - {in: header, name: Idempotency-Key, required: true}
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Refund"}}}}
      responses: {"201": {}, "422": {}}
  /files:
    post: {requestBody: {required: true, content: {multipart/form-data: {}}}}
  /odd:
    post: {parameters: 5}
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
  parameters:
    Id: {in: path, name: order-id, required: true, schema: {type: string}}
  schemas:
    Refund:
      type: object
      required: [id, amount]
      properties:
        id: {type: string, readOnly: true}
        amount: {type: integer, minimum: 0, exclusiveMinimum: true, maximum: 9223372036854775807, example: 5}
        note: {type: string, nullable: true, default: none, xml: {name: n}}
        after: {$ref: "#/components/schemas/Refund"}
"""


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def test_the_starter_runs_at_once_passes_its_own_checks_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "my_actions", raising=False)
    assert [
        run(*words).exit_code for words in (["init"], ["policy", "check", "--strict"], ["policy", "test"])
    ] == [0] * 3
    with LocalGate() as gate:
        asked = gate.client("agent").propose(
            "refund", {"order_id": "A-1", "amount_minor": 48_700}, key="k", reason="r"
        )
        assert gate.approve(asked, by="lead").result == {"refunded_minor": 48_700}
    config = tmp_path / "signoff.yaml"
    head, _, rest = config.read_text().partition("# apis:")
    config.write_text(head + "apis:" + rest.replace("\n# ", "\n"))
    assert LiveConfig(config).actions["cancel_order"].inspect
    assert ("is there already" in run("init").output, "\napis:" in config.read_text()) == (True, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_write_operations_become_actions_that_need_approval(tmp_path, monkeypatch, refused, encoding):
    (tmp_path / "api.yaml").write_text(OPENAPI, encoding, newline="\r\n")
    ran = run("init", tmp_path / "new", "--openapi", tmp_path / "api.yaml")
    assert sorted(re.findall(r"Left out POST (\S+):", ran.output)) == ["/files", "/odd"]
    assert "export API_URL=... API_KEY=..." in ran.output
    live = LiveConfig(tmp_path / "new" / "signoff.yaml")
    assert list(live.actions) == ["put_orders_order_id", "delete_orders_order_id", "create_refund"]
    assert {rule.ruling.effect for rules in live.policy.rules.values() for rule in rules} == {
        "require_approval"
    }
    drafts = Document(tmp_path, (tmp_path / "new" / "actions.yaml").read_bytes()).value["actions"]
    assert drafts["create_refund"]["rest"] == {
        "api": "api",
        "method": "POST",
        "url": '/orders/{args["order-id"]}/refunds',
        "idempotency_header": "Idempotency-Key",
        "query": {"notify": "notify"},
        "succeeded": "status in [201]",
    }
    assert "Check put_orders_order_id: 202 counts as done" in ran.output
    fine = {"order-id": "A", "amount": 1, "after": {"amount": 2, "note": None}}
    assert live.actions["create_refund"].normalise_args(fine) == fine
    for wrong in ({"amount": 0}, {"id": "x"}, {"after": {}}):
        with refused("invalid_arguments"):
            live.actions["create_refund"].normalise_args(fine | wrong)


def test_a_draft_sends_the_media_type_and_the_lists_that_the_document_asks_for(tmp_path):
    (tmp_path / "api.yaml").write_text("""
openapi: 3.1.0
paths:
  /a:
    patch:
      parameters:
        - {in: header, name: Content-Type, required: true}
        - {in: query, name: joined, explode: false, schema: {type: array}}
        - {in: query, name: repeated, schema: {type: array}}
      requestBody: {content: {application/merge-patch+json: {}}}
    post:
      requestBody: {content: {application/json-patch+json: {}, application/json: {}}}
""")
    assert run("init", tmp_path / "new", "--openapi", tmp_path / "api.yaml").exit_code == 0
    drafts = Document(tmp_path, (tmp_path / "new" / "actions.yaml").read_bytes()).value["actions"]
    assert [drafts[name]["rest"].get("headers") for name in ("patch_a", "post_a")] == [
        {"Content-Type": "application/merge-patch+json"},
        None,
    ]
    styles = drafts["patch_a"]["rest"]["styles"]["query"]
    assert styles == {"joined": {"style": "form", "explode": False}, "repeated": "form"}


def test_a_draft_of_signoffs_own_api_calls_it(tmp_path, monkeypatch, local):
    (tmp_path / "api.json").write_bytes(local.http("GET", "/openapi.json").content)
    assert run("init", tmp_path / "new", "--openapi", tmp_path / "api.json", "--only", "pause").exit_code == 0
    monkeypatch.setenv("API_URL", local.local.url)
    monkeypatch.setenv("API_TOKEN", local.local.token("operator"))
    with LocalGate(tmp_path / "new" / "signoff.yaml") as gate:
        asked = gate.client("agent").propose("pause", {"action": "refund"}, key="k", reason="r")
        assert local.gate("lead").pauses() == []
        assert gate.approve(asked, by="lead").status == "succeeded"
    assert [pause.action for pause in local.gate("lead").pauses()] == ["refund"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("swagger: '1.2'", "is not an OpenAPI 3 or Swagger 2.0 document"),
        ("{", "is not JSON or YAML"),
        ("openapi: 3.1.0\npaths: {}", "no write operation"),
    ],
)
def test_another_kind_of_file_is_refused_and_nothing_is_written(tmp_path, text, words):
    (tmp_path / "api").write_text(text)
    assert words in run("init", tmp_path / "new", "--openapi", tmp_path / "api").output
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("kind", ["config", "policy", "actions"])
def test_the_published_schemas_are_todays(kind):
    assert json.loads((ROOT / "docs" / "schemas" / f"{kind}.json").read_text()) == schemas()[kind]


def test_they_accept_every_file_of_ours_and_catch_a_misspelt_key():
    checks = {kind: Draft202012Validator(schema) for kind, schema in schemas().items()}
    files = [
        *(each for each in ROOT.glob("examples/*/*.yaml") if each.stem not in ("filesystem", "git")),
        *ROOT.glob("src/signoff/shop/*.yaml"),
        *ROOT.glob("src/signoff/scaffold/files/*.yaml.in"),
    ]
    texts = {path: path.read_text() for path in files if "tests" not in path.name}
    for page in ("routing", "autonomy", "questions"):
        blocks = re.findall(
            r"```yaml\n((?:- |calendars).*?)```",
            (ROOT / "docs" / "reference" / f"{page}.md").read_text(),
            re.DOTALL,
        )
        texts |= {Path(f"policy of {page} {n}"): block for n, block in enumerate(blocks)}
    for path, text in texts.items():
        check, value = (
            checks["policy" if "policy" in path.name else "config"],
            Document(path, text.encode()).value,
        )
        assert [error.message for error in check.iter_errors(value)] == [], path
    assert len(texts) > 20
    assert not checks["policy"].is_valid([{"action": "a", "effect": "allow", "expires": "5m"}])
    assert not checks["config"].is_valid({"policy": "p", "people": {"lead": {"role": []}}})


@pytest.mark.parametrize(
    "level", ["[{0}, {0}, {0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}, {0}, {0}]}}"]
)
def test_a_document_of_nested_aliases_is_refused(tmp_path, level):
    levels = [f"a{n}: &a{n} {level.format(f'*a{n - 1}')}" for n in range(1, 20)]
    (path := tmp_path / "api.yaml").write_text(
        "\n".join(["openapi: 3.0.0", "paths: {}", "a0: &a0 {k: v}", *levels])
    )
    with pytest.raises(SetupError, match="its YAML aliases"):
        Spec(path)
