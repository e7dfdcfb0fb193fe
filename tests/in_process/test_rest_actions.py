"""`rest:` actions against real HTTP servers, on `LocalGate`."""

import base64
import json
import runpy
import shutil
import socket
import ssl
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st
from support.echo import Echo, echoing, running

from signoff.actions.http import Connections
from signoff.actions.rest.formulas import FormulaInputs, Unusable
from signoff.actions.rest.provider import Provider
from signoff.actions.rest.settings import RestSettings
from signoff.actions.rest.writing import Write
from signoff.config.live import LiveConfig
from signoff.model.errors import SetupError
from signoff.testing import LocalGate

STRIPE = Path(__file__).parents[2] / "examples" / "stripe_refunds"
SECRET = "s3cret/of+the=tests"


@pytest.fixture
def api():
    with echoing() as server:
        yield server


def project(folder, shared, rest, **options):
    args = {"properties": {"id": {"type": "string"}, "amount": {}, "note": {}}}
    action = {"args": args, "rest": {"api": "shop", "url": "/orders/{id}/refunds", **rest}, **options}
    config = {"policy": "policy.yaml", "services": {"agent": {}}, "actions": {"refund": action}}
    config["apis"] = {"shop": {"succeeded": "status == 200", **shared}}
    (folder / "signoff.yaml").write_text(json.dumps(config, indent=1))
    (folder / "policy.yaml").write_text("- {action: refund, effect: allow}")
    return folder / "signoff.yaml"


@pytest.fixture
def gated(tmp_path, api, monkeypatch):
    """Gives a function that proposes a refund. In the end, the secret must be nowhere in the ledger."""
    monkeypatch.setenv("SECRET", SECRET)
    with ExitStack() as stack:
        gates = []

        def start(shared=(), **rest):
            gates.append(
                stack.enter_context(LocalGate(project(tmp_path, {"base_url": api.url, **dict(shared)}, rest)))
            )
            keys = map(str, range(99))
            return lambda **args: (
                gates[-1].client("agent").propose("refund", {"id": "A"} | args, key=next(keys), reason="r")
            )

        yield start
        for gate in gates:
            stored = b"".join(
                file.read_bytes()
                for file in Path(gate._open.service.ledger._engine.url.database).parent.iterdir()
            )
            assert [
                word for word in (b"s3cret", base64.b64encode(b"me:s3cret"), b"issued-") if word in stored
            ] == []


def test_the_request_is_made_of_the_arguments_and_the_apis_shared_settings(gated, api):
    shared = {"headers": {"X-Version": 2, "X-Kind": "shared"}, "idempotency_header": "X-Once"}
    done = gated(shared, headers={"x-kind": "own"}, query={"note": "note"})(id="#W 1", amount=5, note="a&b=c")
    (sent,) = api.requests
    assert (sent["line"], sent["body"]) == ("POST /orders/%23W%201/refunds?note=a%26b%3Dc", '{"amount":5}')
    assert [sent["headers"].get(name) for name in ("X-Version", "x-kind", "X-Once")] == ["2", "own", done.id]
    assert (done.status, done.result["body"]) == ("succeeded", sent["body"])


def test_an_api_may_have_its_own_content_type(gated, api):
    gated(headers={"Content-Type": "application/vnd.api+json"})()
    assert api.requests[0]["headers"]["Content-Type"] == "application/vnd.api+json"


def test_a_form_is_nested_and_leaves_out_what_was_not_given(gated, api, refused):
    refund = gated(
        encoding="form",
        body={"sum": "amount", "note": "note", "meta": {"key": "idempotency_key", "n": [True]}},
    )
    done = refund(amount={"lines": [{"price": 1.5}]})
    assert dict(parse_qsl(api.requests[0]["body"])) == {
        "sum[lines][0][price]": "1.5",
        "meta[key]": done.id,
        "meta[n][0]": "true",
    }
    with refused("invalid_arguments"):
        refund(amount={"x]&admin[": 1})


@pytest.mark.parametrize("value", ["..", ".", "", "a/b", "..\\admin", "..;x", "//evil.example"])
def test_an_argument_cannot_leave_its_path_segment(gated, api, refused, value):
    with refused("invalid_arguments") as caught:
        gated()(id=value)
    assert (list(caught.value.errors), api.requests) == (["args.id"], [])


def test_odd_characters_stay_inside_the_segment(gated, api):
    gated()(id="%2e%2e?a=b#c\r\nX-Admin: 1@evil.example")
    assert (
        api.requests[0]["line"]
        == "POST /orders/%252e%252e%3Fa%3Db%23c%0D%0AX-Admin%3A%201%40evil.example/refunds"
    )


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (200, {}, "succeeded"),
        (200, {"error": {"code": "declined"}}, "failed"),
        (409, {"error": {"code": "declined"}}, "failed"),
        (409, {"error": {"code": "busy"}}, "unknown"),
        (400, {}, "unknown"),
        (302, {}, "unknown"),
        (200, {"error": "a shape that the test can't read"}, "unknown"),
    ],
)
def test_expressions_say_what_a_reply_means_and_the_default_is_unclear(gated, api, status, body, outcome):
    api.replies["POST /orders/A/refunds"] = [(status, body, {"Location": "/elsewhere"})]
    refund = gated(failed='has(body.error) and body.error.code == "declined"')
    assert (refund().status, len(api.requests)) == (outcome, 1)


@pytest.mark.parametrize(("status", "outcome"), [(200, "succeeded"), (412, "stale")])
def test_inspect_maps_its_gets_and_the_version_goes_into_if_match(gated, api, status, outcome):
    api.replies["GET /orders/A"] = [(200, {"user": "u 1", "total": 9.99}, {"ETag": 'W/"7"'})] * 2
    api.replies["GET /users/u%201"] = [(200, {"vip": True}, {"Set-Cookie": "session=1"})] * 2
    api.replies["POST /orders/A/refunds"] = [(status, {}, {})]
    inspect = {
        "get": {"order": "/orders/{id}", "user": "/users/{order.user}"},
        "let": {"cents": "int(math.round(order.total * 100.0))"},
        "version": "headers.etag",
        "facts": {"vip": "user.vip"},
        "summary": "Refund {cents} to {order.user}",
        "diff": [{"field": "total", "before": "cents", "after": 0}],
        "records": ["order"],
    }
    done = gated(inspect=inspect, if_match=True)()
    seen = done.inspection
    assert (seen["facts"], seen["summary"], seen["diff"][0]["before"]) == (
        {"vip": True},
        "Refund 999 to u 1",
        999,
    )
    assert (done.status, api.requests[-1]["headers"]["If-Match"]) == (outcome, 'W/"7"')
    assert not any("Cookie" in request["headers"] for request in api.requests)


@pytest.mark.parametrize(
    ("reply", "status"), [((404, {}), "denied"), ((503, {}), "received"), ((200, {}), "received")]
)
def test_a_missing_target_denies_and_an_outage_or_an_odd_reply_holds(gated, api, reply, status):
    api.replies["GET /orders/A"] = [(*reply, {})] * 9
    assert gated(inspect={"get": "/orders/{id}", "version": "body.version"})().status == status


@pytest.mark.parametrize(
    ("found", "status"),
    [(b'[{"id": 1}]', "succeeded"), (b"<html>Back soon</html>", "unknown"), (b'[{"id": ', "unknown")],
)
def test_a_lookup_takes_no_page_or_broken_json_for_its_answer(gated, api, found, status):
    api.replies["POST /orders/A/refunds"] = [(502, {}, {})]
    api.replies["GET /refunds"] = [(200, found, {})] * 9
    assert gated(lookup={"get": "/refunds", "applied": "size(body) > 0"})().status == status


@pytest.mark.parametrize(
    ("shared", "sent"),
    [
        ({"auth": {"bearer": "${SECRET}"}}, f"Bearer {SECRET}"),
        (
            {"auth": {"basic": {"username": "me", "password": "${SECRET}"}}},
            base64.b64encode(f"me:{SECRET}".encode()).decode(),
        ),
        ({"headers": {"X-Key": "Key ${SECRET}"}}, f"Key {SECRET}"),
        ({"params": {"key": "${SECRET}"}}, "?key=s3cret%2Fof%2Bthe%3Dtests"),
    ],
    ids=["bearer", "basic", "header", "parameter"],
)
def test_credentials_reach_the_provider_and_are_blanked_where_it_repeats_them(gated, api, shared, sent):
    done = gated(shared)()
    assert (sent in json.dumps(api.requests), "[credential]" in json.dumps(done.result)) == (True, True)


def test_an_oauth_token_is_kept_and_renewed_when_it_is_refused(gated, api):
    tokens = [(200, {"access_token": f"issued-{n}", "expires_in": 3600}, {}) for n in (1, 2)]
    api.replies["POST /token"] = [(503, {}, {}), *tokens]
    oauth = {"token_url": f"{api.url}/token", "client_id": "me", "client_secret": "${SECRET}", "scope": "pay"}
    refund = gated({"auth": {"oauth": oauth}})
    assert refund().status == "succeeded"  # with no token there was no attempt, so it was tried again
    api.replies["POST /orders/B/refunds"] = [(401, {}, {})]
    assert refund(id="B").status == "succeeded"
    assert api.requests[0]["body"] == "grant_type=client_credentials&scope=pay"
    used = [request["headers"]["Authorization"] for request in api.requests if "refunds" in request["line"]]
    assert used == ["Bearer issued-1", "Bearer issued-1", "Bearer issued-2"]


def test_a_silent_token_server_is_no_attempt(gated, api):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/token"
        oauth = {"token_url": url, "client_id": "me", "client_secret": "${SECRET}"}
        assert (gated({"auth": {"oauth": oauth}, "timeout": "2s"})().status, api.requests) == ("approved", [])


def self_signed(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={path.stem}")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(
        builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem) + private
    )
    return path


@pytest.mark.parametrize(
    ("tls", "runs"),
    [
        ({"cert": "client.pem", "ca": "server.pem"}, True),
        ({"ca": "server.pem"}, False),
        ({"cert": "client.pem"}, False),
    ],
)
def test_mutual_tls(gated, tmp_path, tls, runs):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self_signed(tmp_path / "client.pem"))
    context.load_cert_chain(self_signed(tmp_path / "server.pem"))
    context.verify_mode = ssl.CERT_REQUIRED
    server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
    server.socket, server.requests, server.replies = (
        context.wrap_socket(server.socket, server_side=True),
        [],
        {},
    )
    with running(server):
        done = gated({"base_url": f"https://127.0.0.1:{server.server_port}", "tls": tls})()
    assert (done.status == "succeeded", len(server.requests)) == (runs, runs)


@pytest.mark.parametrize(
    ("shared", "rest", "words"),
    [
        ({}, {"url": "https://{id}.example.com/x"}, "rest.url: must be a path, or a URL with no"),
        ({}, {"url": "{id}"}, "must be a path"),
        ({}, {"url": "/x?{id}=1"}, "not its name"),
        ({}, {"url": "/orders/{idd}"}, "did you mean 'id'"),
        ({}, {"api": "shp"}, "did you mean 'shop'"),
        ({}, {"if_match": True}, "give a `version`"),
        ({}, {"body": {"reason": "duplicate"}}, "rest.body.reason: unknown name 'duplicate'"),
        ({}, {"inspect": {"get": {"id": "/x"}}}, "inspect.get.id: this name is an argument's"),
        ({"failed": "statuss == 400"}, {}, "apis.shop.failed: for refund: unknown name"),
        ({"base_url": "http://shop.example.com"}, {}, "apis.shop.base_url: .*in the clear"),
        ({"headers": {"X-Key": "a\nb: c"}}, {}, "one line of printable ASCII"),
        ({"tls": {"cert": "missing.pem"}}, {}, "apis.shop.tls: .*can't be loaded"),
        ({"idempotency_header": "K", "keys_last": "30m"}, {}, "keys_last: .*would run again"),
        ({}, {"method": "PATCH"}, "name its `idempotency_header`"),
        ({}, {"method": "POST", "body": {"idempotency_key": "id"}}, "name its `idempotency_header`"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, shared, rest, words):
    rest = {"method": "PUT"} | rest
    with pytest.raises(SetupError, match=rf"signoff.yaml:\d+: .*{words}"):
        LiveConfig(
            project(tmp_path, {"base_url": "https://shop.example.com"} | shared, rest, idempotent=True)
        )


def test_only_the_workers_of_an_action_need_its_apis_variables(tmp_path):
    live = LiveConfig(project(tmp_path, {"base_url": "${NOT_SET}"}, {}, task_queue="payments"))
    live.require_credentials(["signoff"])
    with pytest.raises(SetupError, match="NOT_SET is not set"):
        live.require_credentials(["payments"])


@pytest.fixture
def stripe(monkeypatch, tmp_path):
    stand_in = runpy.run_path(STRIPE / "stand_in.py")
    with running(stand_in["Payments"]()) as payments:
        monkeypatch.setenv("PAYMENTS_URL", f"http://127.0.0.1:{payments.server_port}")
        monkeypatch.setenv("PAYMENTS_KEY", stand_in["KEY"])
        with LocalGate(shutil.copytree(STRIPE, tmp_path / "example") / "signoff.yaml") as gate:
            payments.gate, keys = gate, map(str, range(99))
            payments.propose = lambda charge, amount=900: gate.client("agent").propose(
                "refund", {"charge": charge, "amount": amount}, key=next(keys), reason="Arrived broken"
            )
            yield payments


def test_the_stripe_style_example(stripe):
    charges = {"ch_1": "succeeded", "ch_500": "succeeded", "ch_missing": "denied", "ch_disputed": "denied"}
    assert {charge: stripe.propose(charge).status for charge in charges} == charges
    assert "only 99100 of the charge is left" in stripe.propose("ch_1", 100_000).explanation
    first, second = stripe.propose("ch_2", 48_700), stripe.propose("ch_2", 48_800)
    assert [stripe.gate.approve(each, by="lead").status for each in (first, second)] == ["succeeded", "stale"]
    stripe.faults.append((402, {"error": {"type": "card_error"}}))
    assert stripe.propose("ch_3").status == "failed"
    assert [(refund["charge"], refund["amount"]) for refund in stripe.refunds] == [
        ("ch_1", 900),
        ("ch_500", 900),
        ("ch_2", 48_700),
    ]


def test_a_replayed_500_stays_unknown_and_is_not_sent_again_once_its_key_has_expired(stripe):
    stripe.faults.append((500, {"error": {"type": "api_error"}}))
    proposal = stripe.propose("ch_1")
    stripe.gate.advance("1m")
    assert len(stripe.gate.client("agent").events(proposal.id)) > 6  # it was retried under the same key
    stripe.answers.clear()
    stripe.gate.advance("25h")
    assert (stripe.gate.client("agent").get(proposal.id).status, stripe.refunds) == ("unknown", [])


@pytest.mark.parametrize(
    "rest",
    [{"body": {"key": "'idempotency_key'"}}, {"url": "/idempotency_key"}, {"body": "1 // idempotency_key"}],
)
def test_the_keys_name_in_a_text_or_a_comment_does_not_count_as_sending_the_key(tmp_path, rest):
    with pytest.raises(SetupError, match="the provider must get the key"):
        LiveConfig(project(tmp_path, {"base_url": "https://shop.example.com"}, rest, idempotent=True))


def test_an_argument_in_backticks_is_left_out_when_it_was_not_given(gated, api):
    gated(body={"note": "args.`note`", "sum": "args.`amount`"})(amount=5)
    assert api.requests[0]["body"] == '{"sum":5}'


@pytest.mark.parametrize(
    ("rest", "note", "field"),
    [
        ({"encoding": "form"}, [], "args.note"),
        ({"encoding": "form"}, {"a": [1, {}]}, "args.note.a[1]"),
        ({"encoding": "form", "body": {"meta": {"blocked": "note"}}}, [], "args.note"),
        ({"encoding": "form", "body": "note"}, {"blocked": []}, "args.note.blocked"),
        ({"encoding": "form", "body": {"ids": "note.map(each, each.id)"}}, [], "args.note"),
        ({"encoding": "form", "body": "args"}, [], "args.note"),
        ({"query": {"n": "note"}}, [], "args.note"),
        ({"query": {"n": "note"}}, None, "args.note"),
        ({"query": {"n": "note"}}, ["a", None], "args.note[1]"),
        ({"query": {"n": ["1", "note"]}}, None, "args.note"),
        ({"query": {"n": "note.a"}}, {"a": None}, "args.note.a"),
        ({"query": {"n": "note"}}, [{"a": 1}, {"b": 2}], "args.note"),
    ],
)
def test_a_value_that_the_request_would_lose_is_refused(gated, api, refused, rest, note, field):
    with refused("invalid_arguments") as caught:
        gated(**rest)(note=note)
    assert (list(caught.value.errors), api.requests) == ([field], [])


def test_the_refusal_gives_an_expression_that_sends_an_empty_list(gated, api, refused, tmp_path):
    args = {"properties": {"id": {}, "note": {"type": "array"}}}
    rest = {"encoding": "form", "base_url": api.url}
    with refused("invalid_arguments") as caught:
        LiveConfig(project(tmp_path, {}, rest, args=args)).action("refund").normalise_args(
            {"id": "A", "note": []}
        )
    advised = rest | {"body": {"note": caught.value.detail.split("`")[-2]}}
    with LocalGate(project(tmp_path, {}, advised, args=args)) as gate:
        for key, note in enumerate([[], ["a"]]):
            gate.client("agent").propose("refund", {"id": "A", "note": note}, key=str(key), reason="r")
    assert [sent["body"] for sent in api.requests] == ["note=", "note%5B0%5D=a"]


@pytest.mark.parametrize(
    ("rest", "args", "query", "body"),
    [
        ({}, {"note": []}, "", '{"note":[]}'),
        ({"encoding": "form"}, {"note": None}, "", "note="),
        ({"encoding": "form", "body": "note"}, {"note": {}}, "", ""),
        ({"encoding": "form", "body": {"meta": {"n": "note"}, "list": ["note"], "a": 1}}, {}, "", "a=1"),
        ({"encoding": "form", "body": {"n": "has(args.note) ? note : []"}}, {"amount": []}, "", ""),
        ({"query": {"n": "size(note) > 0 ? note : null"}, "body": {}}, {"note": []}, "", "{}"),
        ({"query": {"n": "has(args.note) ? note : null"}, "body": {}}, {"note": None}, "", "{}"),
        ({"query": {"n": "note"}}, {"note": ["a", ""]}, "n=a&n=", "{}"),
    ],
)
def test_what_is_sent_or_is_left_out_by_the_config_is_not_refused(gated, api, rest, args, query, body):
    gated(**rest)(**args)
    assert [(sent["line"].partition("?")[2], sent["body"]) for sent in api.requests] == [(query, body)]


def _write(schema, **rest):
    settings = RestSettings.model_validate({"url": "/", "succeeded": "true", **rest})
    return Write(settings, {"properties": {"x": schema}}, Provider(settings, Connections(), Path(), ()))


def test_a_null_that_is_the_default_stands_for_a_parameter_that_was_not_given():
    assert _write({"default": None}, query={"x": "x"}).request(FormulaInputs({"x": None}, {}))[0] == "/"


def _ends(value):
    """The scalars and the empty lists and objects in a value."""
    inner = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return [end for item in inner for end in _ends(item)] or [value]


@given(
    st.recursive(
        st.none() | st.text("a &=+%\né", max_size=3),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab&", min_size=1), inner),
        max_leaves=5,
    ),
    st.sampled_from(["x", "[x][0]", {"in": "x"}, ["x"]]),
    st.sampled_from(["body", "query"]),
)
def test_every_part_of_a_value_is_sent_or_the_value_is_refused(value, shape, place):
    write = _write({}, encoding="form", **{"body": {}, place: {"x": shape}})
    try:
        url, body = write.request(FormulaInputs({"x": value}, {}))
    except Unusable:
        is_all_text = all(isinstance(end, str) for end in _ends(value))
        assert not is_all_text or (place == "query" and isinstance(value, list) and len(value) > 1)
    else:
        sent = parse_qsl(url.partition("?")[2] + body.decode(), keep_blank_values=True)
        assert Counter(text for _, text in sent) == Counter(
            "" if end is None else str(end) for end in _ends(value)
        )


def test_the_version_that_was_shown_can_go_into_the_body(gated, api):
    api.replies["GET /orders/A"] = [(200, {"version": 7}, {})] * 2
    inspect = {"get": "/orders/{id}", "version": "body.version"}
    gated(inspect=inspect, body={"amount": "amount", "version": "expected_version"})(amount=5)
    assert api.requests[-1]["body"] == '{"amount":5,"version":7}'


def test_an_action_that_is_idempotent_by_itself_needs_no_header(tmp_path):
    with pytest.raises(SetupError, match="needs_no_key"):
        LiveConfig(project(tmp_path, {"base_url": "https://example.com"}, {}, idempotent=True))
    live = LiveConfig(
        project(tmp_path, {"base_url": "https://example.com"}, {"needs_no_key": True}, idempotent=True)
    )
    assert live.actions["refund"].options.idempotent


def test_a_provider_that_says_later_is_asked_again_only_then(tmp_path, api):
    api.replies["POST /orders/A/refunds"] = [(429, {}, {"Retry-After": "120"})]
    with LocalGate(project(tmp_path, {"base_url": api.url, "retry_later": "status == 429"}, {})) as gate:
        held = (agent := gate.client("agent")).propose("refund", {"id": "A"}, key="k", reason="r")
        assert (held.status, "a wait of 2m" in held.explanation) == ("approved", True)
        gate.advance("110s")
        assert len(api.requests) == 1
        gate.advance("20s")
        assert (agent.get(held.id).status, len(api.requests)) == ("succeeded", 2)
