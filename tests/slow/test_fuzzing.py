"""Schemathesis, on the OpenAPI document of a running gate."""

import subprocess
import sys

from support.stack import Stack, environment


def test_no_request_gets_a_5xx(tmp_path, provider, order):
    stack = Stack(tmp_path, provider)
    with stack.dev:
        ids = {"proposal_id": stack.propose(order).id, "question_id": stack.ask().id}
        (tmp_path / "schemathesis.toml").write_text(
            "[parameters]\nwait = 0\n" + "".join(f'{name} = "{value}"\n' for name, value in ids.items())
        )
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{stack.url}/openapi.json"),
            *("--checks", "not_a_server_error", "--phases", "fuzzing", "--mode", "all"),
            *(
                "--max-examples",
                "8",
                "--seed",
                "1",
                "--suppress-health-check",
                "all",
                "--request-timeout",
                "90",
            ),
            *("--header", f"Authorization: Bearer {stack.tokens['everything']}"),
        ]
        done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
    stack.check_clean_ending(stack.dev)
