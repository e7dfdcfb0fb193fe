"""`signoff run` and `signoff wait`."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import until
from support.coding_agent import Agent, preset_gate
from support.stack import signoff_here

from signoff.serving import free_port


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    with preset_gate(tmp_path_factory.mktemp("gate")) as running:
        yield running


@pytest.fixture
def job(gate, tmp_path):
    with Agent(gate, tmp_path) as own:
        yield own


def start(job, script, *options, **more):
    return job.start("run", "-r", "Deploy", *options, "--", "sh", "-c", script, **more)


def ended(process, given=""):
    out, err = process.communicate(given)
    assert "Traceback" not in err
    return process.returncode, out, err


def test_it_runs_once_with_its_input_and_output_and_a_repeat_has_its_exit_code(job):
    first = start(job, script := "cat | tee -a ran; exit 7", "--key", job.root.parent.name)
    approved = job.approve()
    code, out, err = ended(first, "typed\n")
    assert (code, out, f"{job.gate.url}/proposals/{approved.id}" in err) == (7, "typed\n", True)
    assert (job.latest.status, job.latest.result) == ("errored", {"exit_code": 7})
    assert ended(start(job, script, "--key", job.root.parent.name), "again\n")[:2] == (7, "")
    code, _, err = ended(start(job, "true", "--key", job.root.parent.name))
    assert (code, "another command" in err) == (125, True)
    next_try = start(job, script)
    job.approve()
    assert (ended(next_try, "anew\n")[0], (job.root / "ran").read_text()) == (7, "typed\nanew\n")


def test_racing_jobs_with_one_key_run_it_once(job):
    script = f"echo ran >> {job.root}/ran; exit 3"
    racing = [start(job, script, "--key", "raced", cwd=job.root / each) for each in (".", ".", "src")]
    for each in racing:
        assert any("/proposals/" in line for line in each.stderr)
    job.approve()
    assert ([ended(each)[0] for each in racing], (job.root / "ran").read_text()) == ([3, 3, 3], "ran\n")


def test_under_the_preset_even_a_plain_command_asks_and_a_bare_script_runs(job):
    (job.root / "script").write_text("echo ran\n")
    (job.root / "script").chmod(0o755)
    for words, printed in (
        (("cat", "README.md"), "Hi\n"),
        (("--preview", "seq 100000", "./script"), "ran\n"),
    ):
        waiting = job.start("run", "-r", "Look", *words)
        job.approve()
        assert ended(waiting)[:2] == (0, printed)


def test_under_nohup_the_command_outlasts_a_hangup(job):
    running = job.spawn(
        "nohup", sys.executable, "-m", "signoff", "run", "-r", "Go", "sh", "-c", "kill -HUP $PPID $$; echo on"
    )
    job.approve()
    assert ended(running)[:2] == (0, "on\n")


def test_what_the_gate_does_not_let_run_exits_with_125(job):
    rejected = start(job, "touch ran")
    job.lead.reject(job.pending().id, digest=job.latest.digest, comment="Not today")
    code, _, err = ended(rejected)
    assert (code, "Not today" in err) == (125, True)
    cases = [
        (["--timeout", "10ms"], {}, "withdrawn"),
        (["--action", "none"], {}, "none"),
        (["--bind", "missing"], {}, "No such file"),
        (["--preview", "exit 1"], {}, "the preview ended with"),
        (["--timeout", "soon"], {}, "not a duration"),
        ([], {"SIGNOFF_TOKEN": ""}, "SIGNOFF_TOKEN"),
        ([], {"SIGNOFF_URL": f"http://127.0.0.1:{free_port()}"}, "did not answer"),
    ]
    for options, env, cause in cases:
        ran = signoff_here("run", "-r", "Why", *options, "sh", "-c", ": > ran", cwd=job.root, **job.env | env)
        assert (ran.returncode, cause in ran.stderr) == (125, True), ran.stderr
    assert not (job.root / "ran").exists()


@pytest.mark.parametrize("option", [("--bind", "README.md"), ("--preview", "cat README.md")])
@pytest.mark.parametrize("changes", [False, True])
def test_it_refuses_to_run_if_what_was_shown_has_changed(job, option, changes):
    waiting = start(job, "echo ran", *option)
    assert ('"Hi\\n"' in json.dumps(job.pending().args), job.pending().grant_offer) == (True, None)
    if changes:
        (job.root / "README.md").write_text("Ho\n")
    job.approve()
    code, out, err = ended(waiting)
    assert (code, out, "has changed" in err) == ((125, "", True) if changes else (0, "ran\n", False))
    assert job.latest.status == ("stale" if changes else "succeeded")


def test_a_revised_command_runs_as_revised(job):
    waiting, first = start(job, "echo old", "--key", "revised"), job.pending()
    job.gate.client("agent").revise(
        first.id, first.args | {"command": "echo new; exit 4"}, digest=first.digest
    )
    job.approve()
    assert ended(waiting)[:2] == (4, "new\n")
    assert ended(start(job, "echo old", "--key", "revised"))[:2] == (4, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_command(job, number):
    running = start(job, "echo up; exec sleep 999", start_new_session=True)
    job.approve()
    assert running.stdout.readline() == "up\n"
    running.send_signal(number)
    assert (ended(running)[0], job.latest.result) == (128 + number, {"exit_code": 128 + number})


def test_the_command_has_the_terminal_and_gets_one_interrupt_from_it(job):
    script = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("up", os.isatty(0), os.isatty(1), flush=True)
signal.sigwait([signal.SIGINT])
os.kill(os.getppid(), signal.SIGUSR1)  # It comes back after any second interrupt.
signal.sigwait([signal.SIGUSR1])
raise SystemExit(10 + len(signal.sigpending()))
"""
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    words = [sys.executable, "-c", login, "-m", "signoff", "run", "-r", "Try", sys.executable, "-c", script]
    job.env["TERM"] = "xterm"
    running = job.spawn(*words, stdin=theirs)
    seen = bytearray()
    until(lambda: seen.extend(os.read(ours, 9999)) or b"Waiting for p_" in seen)
    job.approve()
    until(lambda: seen.extend(os.read(ours, 9999)) or b"up True True" in seen)
    os.write(ours, b"\x03")
    assert running.wait() == 10
    for each in (ours, theirs):
        os.close(each)


@pytest.mark.parametrize(("options", "status"), [((), "withdrawn"), (("--key", "stopped"), "pending")])
def test_a_job_that_is_stopped_leaves_its_card_only_if_a_repeat_could_use_it(job, options, status):
    waiting = start(job, "true", *options)
    waiting.stderr.readline()
    waiting.terminate()
    assert (ended(waiting)[0], job.latest.status) == (125, status)


def test_a_wait_ends_at_the_approval_of_what_the_requester_runs(job):
    waiting = job.start("propose", "shell", "command=make", f"root={job.root}", "-r", "Build", "--wait")
    assert signoff_here("wait", job.pending().id, "--timeout", 0, cwd=job.root, **job.env).returncode == 4
    approved = job.approve()
    assert ended(waiting)[0] == 0
    assert signoff_here("wait", approved.id, cwd=job.root, **job.env).returncode == 0
    job.gate.client("agent").withdraw(approved.id)
    assert signoff_here("wait", approved.id, cwd=job.root, **job.env).returncode == 3


@pytest.mark.skipif(not shutil.which("tofu"), reason="OpenTofu (tofu) is not installed")
def test_the_opentofu_example_applies_the_plan_that_was_shown(job):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "commands", job.root, dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def apply(version):
        job.env |= {"PATH": path, "TF_VAR_release": version}
        return job.spawn("sh", "apply.sh")

    first = apply("1.0")
    assert "terraform_data.release will be created" in job.pending().args["preview"]["output"]
    job.approve()
    assert ended(first)[0] == 0
    second = apply("2.0")
    assert '"1.0" -> "2.0"' in job.pending().args["preview"]["output"]
    subprocess.run(
        ["tofu", "plan", "-out=plan.bin", "-var", "release=6.6"],
        cwd=job.root,
        check=True,
        capture_output=True,
    )
    job.approve()
    assert ended(second)[0] == 125
    assert json.loads((job.root / "terraform.tfstate").read_text())["outputs"]["release"]["value"] == "1.0"
