"""Backtests of files: the same calls give the same result however they were saved."""

import io
import json
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from signoff.cli import main
from signoff.config.places import SHOP_CONFIG
from signoff.policy_tools import json_stream
from signoff.policy_tools.records import numbered_lines
from signoff.policy_tools.spellings import Spellings, Unreadable

AMOUNTS = [100, 100, 100, 100, 7000, 200_000]  # the fourth is past the limit
CALLS = [
    {
        "time": f"2030-01-{13 + n // 4} 09:0{n}:00",
        "action": "refund",
        "args": {"order_id": "007", "amount_minor": amount, "currency": "RUB"},
        "decision": "rejected" if amount == 7000 else None,
    }
    for n, amount in enumerate(AMOUNTS)
]
TABLE = "Time,Tool,Order ID,amountMinor,currency,Decision\n" + "".join(
    f"{c['time']},refund,007,{c['args']['amount_minor']},RUB,{c['decision'] or ''}\n" for c in CALLS
)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def message(n):
    function = {"name": "refund", "arguments": json.dumps(CALLS[n]["args"])}
    call = {"id": f"call_{n:020}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


OFFERED = [{"type": "function", "function": {"name": "refund", "parameters": {}}}]
ANSWER = {"role": "tool", "name": "refund", "content": "ok"}
REQUESTS = [
    {"created": c["time"], "tools": OFFERED, "messages": [*map(message, range(n + 1)), ANSWER]}
    for n, c in enumerate(CALLS)
]
CHAT_TABLE = "time,role,content,tool_calls\n,user,Hello,\n" + "".join(
    '{},assistant,,"{}"\n'.format(c["time"], json.dumps(message(n)["tool_calls"]).replace('"', '""'))
    for n, c in enumerate(CALLS)
)


@pytest.fixture
def backtest(tmp_path):
    def run(content, *words, config=SHOP_CONFIG):
        (path := tmp_path / "calls").write_bytes(content if isinstance(content, bytes) else content.encode())
        words = ["policy", "backtest", str(path), "--config", str(config), "--json", *words]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        return result.stderr if result.exit_code else json.loads(result.stdout)

    return run


def counts(found):
    return {one["what"]: one["count"] for one in found}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lines(CALLS), id="lines"),
        pytest.param(lines(reversed(CALLS)), id="newest first"),
        pytest.param(json.dumps(CALLS, indent=1).encode("utf-8-sig"), id="array"),
        pytest.param(json.dumps({"calls": CALLS}), id="wrapped"),
        pytest.param("".join(json.dumps(call, indent=1) + "\n" for call in CALLS), id="from jq"),
        pytest.param(json.dumps([call | {"cost": float("nan")} for call in CALLS]), id="from pandas"),
        pytest.param(json.dumps(CALLS, indent=1)[:-2] + ",\n]\n", id="comma after the last call"),
        pytest.param(lines(REQUESTS), id="requests that repeat their history"),
        pytest.param(CHAT_TABLE, id="chat table"),
        pytest.param(TABLE, id="table"),
        pytest.param(
            TABLE.replace("\n", ",ok,ok\n").replace("ok,ok", "output,content", 1), id="with replies"
        ),
        pytest.param(TABLE.replace("refund", "Refund") + "Total,,,207400,,\n", id="typed by hand"),
        pytest.param(TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), id="unicode text"),
        pytest.param(
            "Export, May\n\n" + TABLE.replace(",", ";").replace("7000", "7.000,00") + ";;\n", id="title"
        ),
    ],
)
def test_every_form_gives_the_same_result(backtest, content):
    report = backtest(content)
    assert list(report["outcomes"].values()) == [3, 2, 1, 0, 0]
    assert [(c["role"], c["per_day"]) for c in report["cards"]] == [("support_lead", 1)]
    assert counts(report["reasons"]["denied"]) == {
        "rule 4 (large refund): Larger refunds go through finance.": 1
    }


def test_a_rejection_that_would_now_run_is_named(backtest, tmp_path):
    (candidate := tmp_path / "new.yaml").write_text(
        "- {action: refund, when: amount_minor < 9000, effect: allow}"
    )
    report = backtest(TABLE, "--policy", str(candidate))
    assert [one["where"] for one in report["rejected_now_allowed"]["items"]] == ["row 6"]
    assert counts(report["changes"]) == {"refund: asked (support_lead) -> allowed": 2}


def test_earlier_calls_fill_limits_without_being_counted(backtest):
    assert list(backtest(TABLE, "--since", "2030-01-13T09:03:00Z")["outcomes"].values()) == [0, 2, 1, 0, 0]


def test_a_call_is_not_judged_where_it_lacks_what_its_rule_needs(backtest):
    untimed = [{"action": "refund", "args": call["args"]} for call in CALLS]
    aged = untimed[4] | {"evidence": [{"observed_at": "2030-01-01T00:00:00Z"}]}
    content = lines([*untimed, aged, {"action": "close_ticket", "args": {"ticket_id": "T-1"}}])
    report = backtest(content)
    assert list(report["outcomes"].values()) == [0, 1, 1, 0, 6]
    assert list(counts(report["reasons"]["not_judged"]).values()) == [5, 1]
    assert list(backtest(content, "--at", "2030-02-01")["outcomes"].values()) == [3, 3, 1, 0, 1]


def test_missing_facts_and_arguments_can_be_supplied(backtest):
    content = lines(
        {"tool": "send_email", "args": {"to": [f"a@example.{end}"], "body": ""}} for end in ("com", "org")
    )
    assert backtest(content)["outcomes"]["invalid"] == 2
    assert list(backtest(content, "--inspect", "--set", "subject=Hi")["outcomes"].values()) == [1, 1, 0, 0, 0]
    assert "did you mean 'subject'" in backtest(content, "--set", "subjet=Hi")
    assert "SIGNOFF_SHOP_URL is not set" in backtest(TABLE, "--inspect")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (TABLE.replace("7000", "7.000"), "row 6: amountMinor: '7.000' may have decimals or thousands"),
        (TABLE.replace("2030-01-14 09:04", "01/02/2030 09:04"), "row 6: '01/02/2030' may have the day"),
        (TABLE.replace("7000", "7,000"), "row 6: has more cells"),
        (TABLE.replace("rejected", "maybe"), "row 6: its decision"),
        (TABLE.replace("refund,007,7000", ",007,7000"), "row 6: has no action"),
        (lines(CALLS).replace("7000", "70 00"), "line 5: is not valid JSON"),
        (
            lines(CALLS).replace("7000", '1, "amount_minor": 2'),
            "line 5: the key 'amount_minor' is given twice",
        ),
    ],
    ids=range(7),
)
def test_a_bad_row_is_named_or_counted(backtest, content, said):
    assert said in backtest(content)
    report = backtest(content, "--skip-bad")
    assert (report["calls"], list(counts(report["left_out"]).values())) == (5, [1])


def test_a_file_that_cannot_be_read_says_why(backtest):
    assert "line 2: is not utf-8 text" in backtest(content := TABLE.replace("007", "é").encode("cp1252"))
    assert backtest(content, "--encoding", "cp1252")["calls"] == 6
    assert "found the end of the file" in backtest(json.dumps(CALLS)[:-1])
    assert "no call of an action" in backtest("[]")


@pytest.mark.parametrize(
    "value", [CALLS * 50, {"total": 123456, "calls": CALLS * 50}], ids=["array", "object"]
)
def test_json_is_read_a_little_at_a_time(monkeypatch, value):
    monkeypatch.setattr(json_stream, "PIECE_CHARS", 7)
    monkeypatch.setattr(json_stream, "_WHOLE_OBJECT_CHARS", 100)
    records = json_stream.json_records(numbered_lines(text := io.StringIO(json.dumps(value)), 7))
    first = next(records)
    assert text.tell() < 1000
    assert [one.get("items", [one])[0] for _, one in (first, *records)] == CALLS * 50


@pytest.mark.parametrize(
    "text",
    [
        "1894721400",
        "1894721400000",
        "15.01.2030 15:30",
        "1/15/2030 3:30 PM",
        "Tue, 15 Jan 2030 16:30:00 +0100",
    ],
)
def test_spellings_of_a_time(text):
    assert Spellings().placed(Spellings().time(text)) == datetime(2030, 1, 15, 15, 30, tzinfo=UTC)


def test_spellings_of_a_number():
    given = ["1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5", "1.2345E3", "(1234.5)", "1,234,567", "0.125"]
    assert list(map(Spellings().number, given)) == [*[1234.5] * 5, -1234.5, 1234567, 0.125]
    assert [Spellings(decimal=mark).number("1,234") for mark in ".,"] == [1234, 1.234]
    for text in ("1,5", "$5", "nan", "", "1.2.3"):
        with pytest.raises(Unreadable):
            Spellings(decimal=".").number(text)
