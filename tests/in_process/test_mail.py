"""Logging in to a mail server and handing it a mail, by `signoff channel test`."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import aiosmtplib
import pytest
from support import project
from support.mail import mail_server
from support.stack import signoff_here


@pytest.fixture
def box():
    with mail_server() as running:
        yield running


@pytest.fixture
def send(tmp_path, box):
    def run(public_url="https://signoff.example.com", **mail):
        settings = project.config("http://127.0.0.1:1") | {"actions_from": [], "public_url": public_url}
        mail = {name: value for name, value in (box.settings | mail).items() if value}
        project.write(tmp_path, settings | {"mail": mail}, project.RULES)
        return signoff_here("channel", "test", "mail", "lead", cwd=tmp_path)

    return run


class TokenService(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": "token-1", "expires_in": 3600}).encode())

    def log_message(self, *_):
        pass


def test_a_password_may_be_in_any_script(send, box):
    assert send(username="signoff", password="пароль-密码").returncode == 0
    assert box.logins == [("signoff", "пароль-密码")]


def test_a_server_without_tls_gets_no_mail_and_the_error_names_the_setting(send, box):
    assert "`mail.security`" in send(security="starttls").stderr
    assert box.mails == []


def test_a_mail_that_the_server_took_is_sent_whatever_it_says_to_quit(send, box):
    box.goodbye = "421 Closing"
    assert send().returncode == 0
    assert [mail["To"] for mail in box.mails] == ["lead@example.com"]


@pytest.mark.parametrize(
    ("settings", "greeting"),
    [
        ({}, "signoff.example.com"),
        ({"public_url": "http://127.0.0.1:8000"}, "[127.0.0.1]"),
        ({"helo": "relay.example.com"}, "relay.example.com"),
    ],
)
def test_it_greets_with_its_public_name_unless_told_otherwise(send, box, settings, greeting):
    send(**settings)
    assert box.greetings == [greeting]


@pytest.mark.parametrize(("security", "port"), [("tls", 465), ("starttls", 587)])
def test_the_port_follows_from_the_security(send, monkeypatch, security, port):
    asked = []

    async def refuse(server):  # so that nothing reaches whatever listens on this machine's own port
        asked.append(server.port)
        raise ConnectionRefusedError

    monkeypatch.setattr(aiosmtplib.SMTP, "connect", refuse)
    assert send(security=security, port=None).returncode == 1
    assert asked == [port]


@pytest.mark.parametrize(
    ("more", "grant"), [({}, "client_credentials"), ({"refresh_token": "refresh-1"}, "refresh_token")]
)
def test_it_logs_in_with_an_oauth_token(send, box, more, grant):
    with HTTPServer(("127.0.0.1", 0), TokenService) as tokens:
        threading.Thread(target=tokens.handle_request, daemon=True).start()
        oauth = {
            "token_url": f"http://127.0.0.1:{tokens.server_port}",
            "client_id": "a",
            "client_secret": "b",
        }
        assert send(username="signoff@example.com", oauth=oauth | more).returncode == 0
    assert tokens.form == {"grant_type": grant, **more}
    assert box.logins == ["user=signoff@example.com\1auth=Bearer token-1\1\1"]


def test_oauth_and_a_password_exclude_each_other(send):
    oauth = {"token_url": "https://login.example.com/token", "client_id": "a", "client_secret": "b"}
    assert "can't stand beside `password`" in send(username="a", password="b", oauth=oauth).stderr
