"""Processes that can't start say why."""

from support.stack import signoff

from signoff.serving import listen


def test_start_up_problems_are_plain_errors(tmp_path):
    with listen(0) as taken:
        cases = {
            f"dev --port {taken.getsockname()[1]}": "Address already in use",
            f"dev --port 0 --temporal-port {taken.getsockname()[1]}": "Address already in use",
            "dev --port 0 --config missing.yaml": "missing.yaml: No such file",
            "worker": "signoff.yaml: No such file",
            "audit verify --state nowhere": "There is no ledger",
            "list --as lead": "needs a running `signoff dev`",
        }
        for line, cause in cases.items():
            ran = signoff(*line.split(), cwd=tmp_path)
            assert (ran.returncode, cause in ran.stderr, "Traceback" in ran.stderr) == (1, True, False), (
                ran.stderr
            )
    for binary, cause in (("no-such-temporal", "is not a program"), ("false", "Temporal did not start")):
        assert cause in signoff("dev", "--port", 0, cwd=tmp_path, SIGNOFF_TEMPORAL_BINARY=binary).stderr
