"""A real Gitea on loopback, with one administrator."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from signoff.serving import free_port
from support import until

USER, PASSWORD = "lead", "only-for-this-test"
_SETTINGS = """\
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = bcrypt$4
[cron.update_checker]
ENABLED = false
"""


@contextmanager
def gitea():
    """It gives a client for its API."""
    program = shutil.which("gitea") or pytest.skip("gitea is not installed")
    user = "nobody" if os.geteuid() == 0 else pwd.getpwuid(os.geteuid()).pw_name  # it won't run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user)
        (settings := Path(folder, "app.ini")).write_text(
            _SETTINGS.format(user=user, port=port, folder=folder)
        )
        shutil.chown(settings, user)
        command = [program, "--work-path", folder, "--config", settings]
        options = {
            "user": user,
            "cwd": folder,
            "env": {"HOME": folder, "USER": user, "PATH": os.defpath},
            "stdout": subprocess.DEVNULL,
        }
        account = [
            "--username",
            USER,
            "--password",
            PASSWORD,
            "--email",
            "lead@example.com",
            "--must-change-password=false",
        ]
        for words in (["migrate"], ["admin", "user", "create", "--admin", *account]):
            subprocess.run([*command, *words], check=True, **options)

        def is_up():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return api.get("version").is_success

        base = f"http://127.0.0.1:{port}/api/v1"
        with (
            subprocess.Popen([*command, "web"], **options) as server,
            httpx.Client(base_url=base, auth=(USER, PASSWORD), trust_env=False, timeout=60) as api,
        ):
            try:
                until(is_up)
                yield api
            finally:
                server.kill()
