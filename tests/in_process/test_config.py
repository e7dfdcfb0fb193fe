"""Config and policy: a mistake is named by file and line, and how a file was saved is no matter."""

import json

import pytest
from click.testing import CliRunner

from signoff.cli import main
from signoff.config.live import LiveConfig
from signoff.model.envelope import SigningKey
from signoff.model.errors import SetupError

CONFIG = """\
policy: policy.yaml
people:
  lead: {roles: [support_lead], email: lead@example.com}
  manager: {roles: [support_manager, operator]}
services:
  agent:
actions:
  refund:
    args:
      type: object
      properties:
        amount_minor: {type: integer, minimum: 1}
        country: {enum: [NO, SE], default: NO}
    idempotent: true
    http:
      execute: http://127.0.0.1:9000/execute
      secret: ${REFUND_SECRET}
      timeout: 30s
"""
POLICY = """\
- action: refund
  when: amount_minor <= 5000
  effect: allow
  limit: {count: 3, per: 24h, by: country}
- action: refund
  when: >-
    amount_minor <= 100000
    and country == "NO"
  effect: require_approval
  approver_role: support_lead
  quorum: 1
  remind_after: 5m
  escalate: [{after: 10m, to: support_manager}]
  expires_in: 30m
- action: refund
  effect: deny
  message: Крупные возвраты — через финансы.
"""
KEY = SigningKey().public.public_key


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("REFUND_SECRET", "whsec_" + "A" * 32)
    (tmp_path / "signoff.yaml").write_text(CONFIG, "utf-8")
    (tmp_path / "policy.yaml").write_text(POLICY, "utf-8")
    return tmp_path


def check(*words):
    return CliRunner().invoke(main, ["policy", "check", *words], catch_exceptions=False)


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("effect: allow", "effect: alow", 3, "'alow' is not one of"),
        ("effect: allow", "efect: allow", 3, "unknown key; did you mean 'effect'"),
        ("  when: amount_minor <= 5000", "  wehn: amount_minor <= 5000", 2, "did you mean 'when'"),
        ("  effect: allow", "  effect: deny\n  effect: allow", 4, "'effect' is repeated; first on line 3"),
        ("when: amount_minor <= 5000", "when:", 2, "has no value"),
        ("when: amount_minor <= 5000", "when: ! (amount_minor > 5000)", 2, "leading !"),
        ("when: amount_minor <= 5000", "when: &a ! (amount_minor > 5000)", 2, "leading !"),
        ("amount_minor <= 5000", "amount <= 5000", 2, "unknown name 'amount'"),
        ('country == "NO"', "country == 47", 6, "can't be used on (string, int)"),
        ("- action: refund", "- action: refnud", 1, "did you mean 'refund'"),
        ("role: support_lead", "role: suport_lead", 10, "unknown role 'suport_lead'"),
        ("to: support_manager", "to: finance", 13, "unknown role 'finance'"),
        ("  approver_role: support_lead\n", "", 9, "needs an `approver_role`"),
        ("quorum: 1", "quorum: 0", 11, "greater than or equal to 1"),
        ("quorum: 1", "quorum: true", 11, "valid integer"),
        ("quorum: 1", "limit: {count: 1, per: 1h}", 11, "valid only with effect allow"),
        (
            "effect: allow",
            "effect: allow\n  approver_role: support_lead",
            4,
            "valid only with effect require_approval",
        ),
        ("remind_after: 5m", "remind_after: 5", 12, "is not a duration"),
        ("remind_after: 5m", "remind_after: 0s", 12, "must be between"),
        ("after: 10m", "after: 2h", 13, "must come before the proposal expires"),
        ("count: 3", "count: 3, sum: amount_minor", 4, "either `count`, or `sum` with `max`"),
        ("count: 3", "sum: country, max: 5", 4, "must give a number"),
        ("by: country", "by: contry", 4, "unknown name 'contry'"),
        ("per: 24h", "pre: 24h", 4, "did you mean 'per'"),
        ("  effect: allow", "\teffect: allow", 3, "not valid YAML"),
        ("effect: deny", "effect: deny\n---\n- action: refund", 17, "not valid YAML"),
        ("- action: refund", "- action:\xa0refund", 2, "no-break space"),
        ("effect: deny", "effect: de\x07ny", 16, "control character"),
        ("quorum: 1", "quorum: .nan", 11, "finite number"),
        (POLICY, "", 1, "[] denies everything"),
        (POLICY, "rulez: []", 1, "did you mean 'rules'"),
        (POLICY, "- &a [*a]", 1, "more than 32 levels"),
        (POLICY, "[" * 5_000, 1, "more than 32 levels"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_in_the_policy_is_named_by_file_and_line(folder, old, new, line, cause):
    edit(folder / "policy.yaml", old, new)
    result = check()
    assert result.exit_code == 1
    first = result.stderr.splitlines()[0]
    assert (first.startswith(f"Error: policy.yaml:{line}: "), cause in first) == (True, True), result.stderr


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("people:", "peple:", 2, "did you mean 'people'"),
        ("policy: policy.yaml", "policy: missing.yaml", 1, "No such file"),
        ("roles: [support_lead]", "role: [support_lead]", 3, "did you mean 'roles'"),
        ("roles: [support_lead]", "roles: support_lead", 3, "must be a list"),
        ("  agent:", "  lead:", 6, "also the name of a person"),
        ("  agent:", "  system:", 6, "kept for Signoff"),
        ("  agent:", "  agent: {roles: [support_lead]}", 6, "a service can never approve"),
        ("  agent:", "  agent: {keys: [{public_key: abc}]}", 6, "Ed25519"),
        (
            "  agent:",
            f"  agent: {{keys: [{{public_key: {KEY}}}]}}\napi_keys: [{{public_key: {KEY}}}]",
            6,
            "listed twice",
        ),
        ("type: integer", "type: int", 12, "not valid JSON Schema"),
        ("minimum: 1", "minimun: 1", 12, "did you mean 'minimum'"),
        ("minimum: 1", "$ref: 'http://127.0.0.1:9/schema'", 12, "must point to a part of this schema"),
        ("minimum: 1", "$ref: '#/properties/amount_minor'", 12, "leads back to itself"),
        ("default: NO", "default: DK", 13, "its own schema"),
        ("idempotent: true", "sensitive: [contry]", 14, "did you mean 'country'"),
        ("services:", "webhooks: {app: {url: 'https://app.example.com'}}\nservices:", 5, "needs a `secret`"),
        ("services:", "webhooks: {app: {url: '${NO_SUCH_URL}'}}\nservices:", 5, "NO_SUCH_URL is not set"),
        ("services:", "webhooks: {app: {url: x, reads_as: agnet}}\nservices:", 5, "did you mean 'agent'"),
        ("type: object", "type: array", 10, "must describe an object"),
        ("execute: http://", "exeucte: http://", 16, "did you mean 'execute'"),
        ("execute: http://127.0.0.1:9000/execute", "execute:", 16, "has no value"),
        ("execute: http://", "execute: ftp://", 16, "must be an http"),
        ("127.0.0.1:9000/execute\n      secret: ${REFUND_SECRET}", "pay.example.com", 16, "needs a `secret`"),
        ("${REFUND_SECRET}", "${NO_SUCH_VARIABLE}", 17, "NO_SUCH_VARIABLE is not set"),
        ("${REFUND_SECRET}", "hunter2", 17, "must be whsec_"),
        ("services:", "actions_from: [no_such_module]\nservices:", 5, "No module named 'no_such_module'"),
        ("services:", "actions_from: [json]\nservices:", 5, "defines no action"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_in_the_config_is_named_by_file_and_line(folder, old, new, line, cause):
    edit(folder / "signoff.yaml", old, new)
    result = check()
    assert result.exit_code == 1
    first = result.stderr.splitlines()[0]
    assert (first.startswith(f"Error: signoff.yaml:{line}: "), cause in first) == (True, True), result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_saved_another_way_reads_the_same(folder, encoding, newline):
    clean = LiveConfig(folder / "signoff.yaml")
    for name, text in (("signoff.yaml", CONFIG), ("policy.yaml", POLICY)):
        (folder / name).write_bytes(text.replace("\n", newline).encode(encoding))
    saved = LiveConfig(folder / "signoff.yaml")
    assert (saved.settings, saved.policy.version) == (clean.settings, clean.policy.version)
    assert saved.policy.source[2]["message"] == "Крупные возвраты — через финансы."
    (folder / "policy.yaml").write_bytes(
        POLICY.replace("quorum", "qourum").replace("\n", newline).encode(encoding)
    )
    assert "policy.yaml:11: " in check().stderr


def test_signoff_yml_is_found_rather_than_the_example_shop(folder):
    (folder / "signoff.yaml").rename(folder / "signoff.yml")
    assert check().stdout.startswith("policy.yaml: OK. Rules: 3.")


def test_a_token_from_a_file_loses_its_newline_and_a_bad_one_is_not_repeated(folder, monkeypatch):
    slack = "public_url: http://127.0.0.1:1\nslack: {bot_token: b, app_token: '${APP_TOKEN}'}\nservices:"
    edit(folder / "signoff.yaml", "services:", slack)
    monkeypatch.setenv("APP_TOKEN", "xapp-1\n")
    assert LiveConfig(folder / "signoff.yaml").settings.slack.app_token == "xapp-1"
    monkeypatch.setenv("APP_TOKEN", "xapp-1\nxapp-2")
    assert (check().exit_code, "xapp" in check().output) == (1, False)


def test_a_legacy_encoding_is_refused_not_guessed(folder):
    (folder / "policy.yaml").write_bytes(POLICY.encode("cp1251"))
    assert "policy.yaml:17: this is not UTF-8" in check().stderr


def test_no_is_a_country_and_defaults_are_filled_in(folder):
    assert LiveConfig(folder / "signoff.yaml").action("refund").normalise_args({}) == {"country": "NO"}


def test_a_mapping_with_rules_and_merge_keys_mean_the_same(folder):
    version = json.loads(check("--json").stdout)["policy_version"]
    text = POLICY.replace("- action: refund", "- <<: *base").replace(
        "<<: *base", "<<: &base {action: refund}", 1
    )
    (folder / "policy.yaml").write_text(f"rules:\n{text}", "utf-8")
    assert json.loads(check("--json").stdout)["policy_version"] == version


def test_an_environment_variable_is_text_and_never_yaml(folder, monkeypatch):
    monkeypatch.setenv("MAIL", "x}\nservices: {intruder: ${HOME}")
    edit(folder / "signoff.yaml", "email: lead@example.com", 'oidc_subject: "${MAIL} $${MAIL}"')
    assert (
        LiveConfig(folder / "signoff.yaml").directory.people["lead"].oidc_subject
        == "x}\nservices: {intruder: ${HOME} ${MAIL}"
    )


def test_an_alias_bomb_and_a_huge_file_are_refused(folder):
    levels = ["- &a0 [x, x]", *(f"- &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12))]
    for text, cause in (("\n".join(levels), "aliases included"), ("#" * 3_000_000, "larger than 2 MiB")):
        (folder / "policy.yaml").write_text(text)
        with pytest.raises(SetupError, match=cause):
            LiveConfig(folder / "signoff.yaml")


def test_a_half_written_policy_is_never_taken_up(folder):
    live = LiveConfig(folder / "signoff.yaml")
    version, whole = live.policy.version, POLICY.replace("5000", "6000")
    (folder / "policy.yaml").write_text(whole[: whole.index("  limit")])
    live.poll()
    (folder / "policy.yaml").write_text(whole, "utf-8")
    live.poll()
    assert live.policy.version == version
    live.poll()
    assert (live.policy.source[0]["when"], len(live.policy.source)) == ("amount_minor <= 6000", 3)


def test_a_broken_or_missing_file_leaves_the_last_good_one_in_force(folder):
    live = LiveConfig(folder / "signoff.yaml")
    before = (live.policy.version, live.directory)
    edit(folder / "signoff.yaml", "people:", "peple:")
    (folder / "policy.yaml").unlink()
    assert [live.poll(), live.poll(), live.poll()] == [False, True, False]
    assert ((live.policy.version, live.directory), len(live.problems)) == (before, 2)


class Followed:
    """The files of a process, under a clock that the test moves."""

    def __init__(self, folder):
        self.now = 0
        self.live = LiveConfig(folder / "signoff.yaml", clock=lambda: self.now)

    def is_current_after(self, seconds, *, polling=True):
        for _ in range(2 * seconds):
            self.now += 0.5
            if polling:
                self.live.poll()
        return self.live.is_current


def test_a_process_that_has_not_looked_at_its_files_for_five_seconds_is_out_of_date(folder):
    process = Followed(folder)
    assert process.is_current_after(5, polling=False)
    assert not process.is_current_after(1, polling=False)
    assert process.is_current_after(1)


@pytest.mark.parametrize("name", ["signoff.yaml", "policy.yaml"])
def test_a_process_is_out_of_date_while_a_file_is_gone(folder, name):
    process = Followed(folder)
    (folder / name).rename(folder / "elsewhere")
    assert not process.is_current_after(6)
    (folder / "elsewhere").rename(folder / name)
    assert process.is_current_after(1)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("signoff.yaml", "people:", "peple:"),
        ("signoff.yaml", "policy.yaml", "polcy.yaml"),
        ("policy.yaml", "allow", "alow"),
    ],
)
def test_a_broken_edit_leaves_a_process_current(folder, name, old, new):
    process = Followed(folder)
    edit(folder / name, old, new)
    assert (process.is_current_after(20), len(process.live.problems)) == (True, 1)


def test_a_file_that_broke_while_a_process_was_not_looking_leaves_it_out_of_date(folder):
    process = Followed(folder)
    process.is_current_after(10, polling=False)  # a stricter policy may have come and gone meanwhile
    edit(folder / "policy.yaml", "allow", "alow")
    assert not process.is_current_after(20)
    edit(folder / "policy.yaml", "alow", "allow")
    assert process.is_current_after(1)


def test_a_file_that_never_stays_the_same_leaves_a_process_out_of_date(folder):
    process = Followed(folder)
    for number in range(12):
        (folder / "policy.yaml").write_text(f"[] # {number}")
        process.now += 0.5
        process.live.poll()
    assert not process.live.is_current


def test_a_role_that_nobody_holds_can_be_declared(folder):
    edit(folder / "signoff.yaml", "roles: [support_lead]", "roles: []")
    assert check().exit_code == 1
    edit(folder / "signoff.yaml", "services:", "roles: [support_lead]\nservices:")
    assert check().exit_code == 0


def test_a_file_given_for_a_module_is_answered_with_the_modules_name(tmp_path):
    (tmp_path / "mine.py").touch()
    (tmp_path / "signoff.yaml").write_text("policy: policy.yaml\nactions_from: [mine.py]")
    with pytest.raises(SetupError, match=r"signoff.yaml:2: .*not its file: mine$"):
        LiveConfig(tmp_path / "signoff.yaml")
