"""The opening example of each guide for agents, read from its page and run.

tests/slow runs those of typescript.md and testing.md.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from mcp import StdioServerParameters
from support.mcp_proxy import connected, status_of
from support.stack import environment

from signoff.testing import LocalGate

ROOT = Path(__file__).parents[2]
REFUND = {"order_id": "A-1", "amount_minor": 48700}
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

# In place of the model that a guide names: it asks for the refund, and then repeats what it was told.
SCRIPTED_MODELS = {
    "langchain": """
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        call = AIMessage("", tool_calls=[{"id": "1", "name": "refund", "args": REFUND}])
        said = AIMessage(messages[-1].text) if messages[-1].type == "tool" else call
        return ChatResult(generations=[ChatGeneration(message=said)])

scripted = Scripted(messages=iter(()))
""",
    "openai-agents": """
from agents import set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

def respond(request):
    told = request.input[-1].get("output")
    return [assistant_message(told) if told else function_call("refund", REFUND, call_id="1")]

set_tracing_disabled(True)
scripted = ScriptedModel([ModelStep.respond(respond)] * 2)
""",
    "pydantic-ai": """
from pydantic_ai import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

def respond(messages, info):
    said = TextPart(messages[-1].parts[0].content) if messages[1:] else ToolCallPart("refund", REFUND)
    return ModelResponse([said])

scripted = FunctionModel(respond)
""",
}
OFFLINE = {
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def blocks(guide, language):
    page = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def access(gate):
    return {"SIGNOFF_URL": gate.url, "SIGNOFF_TOKEN": gate.token("agent")}


@contextmanager
def started(line, folder, **env):
    env = environment(PATH=PATH, HOME=str(folder), XDG_STATE_HOME=str(folder / "state"), **OFFLINE, **env)
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(["sh", "-c", line], cwd=folder, env=env, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(line, folder, **env):
    with started(line, folder, **env) as process:
        printed = process.stdout.read()
        assert process.wait() == 0
        return printed


def with_url(line, gate):
    """`--as` works only with `signoff dev`, so this does what the guides say for any other gate."""
    changed, replaced = re.subn(r"--as agent --state \S+", f"--url {gate.url}", line)
    assert replaced == 1
    return changed


def waiting(gate):
    (proposal,) = gate.pending(at_least=1, timeout=120)
    return proposal


@pytest.fixture
def config(tmp_path):
    """The config of python-agents.md, which the adapters' guides use too."""
    for text in blocks("python-agents", "yaml"):
        (tmp_path / text.split()[1]).write_text(text)
    return tmp_path / "signoff.yaml"


@pytest.fixture
def gate(config):
    with LocalGate(config) as running:
        yield running


@contextmanager
def gate_of_the_preset(guide, folder):
    """Runs the guide's `signoff init`, and then stands in for its `signoff dev`."""
    run(blocks(guide, "sh")[0].splitlines()[0], folder)
    with LocalGate(folder / "gate" / "signoff.yaml") as gate:
        yield gate


@pytest.mark.parametrize(
    ("decide", "printed"), [(LocalGate.approve, "Refunded 48700 on A-1.\n"), (LocalGate.reject, "REJECTED: ")]
)
def test_the_guarded_function_prints_what_the_lead_decided(gate, tmp_path, decide, printed):
    (tmp_path / "agent.py").write_text(blocks("python-agents", "python")[0])
    with started("python agent.py", tmp_path, **access(gate)) as agent:
        decide(gate, waiting(gate), by="lead", comment="I have seen the order")
        assert agent.stdout.read().startswith(printed)
        assert agent.wait() == 0


def agent_of(guide, gate, folder):
    example, replaced = re.subn(r'"(openai:)?gpt-5"', "scripted", blocks(guide, "python")[0])
    assert replaced == 1
    (folder / "agent.py").write_text(f"REFUND = {REFUND}\n{SCRIPTED_MODELS[guide]}\n{example}")
    return started("python -u agent.py", folder, **access(gate))


@pytest.mark.parametrize("guide", SCRIPTED_MODELS)
def test_an_adapters_agent_refunds_once_the_lead_approves(gate, tmp_path, guide):
    with agent_of(guide, gate, tmp_path) as agent:
        proposal = waiting(gate)
        assert proposal.args == REFUND
        gate.approve(proposal, by="lead")
        assert re.match(r"DONE: .*Refunded 48700 on A-1\.", agent.stdout.readline())
    assert gate.client("agent").get(proposal.id).status == "succeeded"


def test_the_langchain_agent_answers_when_its_graph_never_pauses(config, tmp_path):
    (tmp_path / "policy.yaml").write_text("- {action: refund, effect: allow}")
    with LocalGate(config) as gate, agent_of("langchain", gate, tmp_path) as agent:
        assert re.match(r"DONE: .*Refunded 48700 on A-1\.", agent.stdout.readline())


def test_the_shell_command_runs_only_after_approval(tmp_path):
    with (
        gate_of_the_preset("shell", tmp_path) as gate,
        started(with_url(blocks("shell", "sh")[1], gate), tmp_path, **access(gate)) as job,
    ):
        proposal = waiting(gate)
        assert not (tmp_path / "cache").exists()
        gate.approve(proposal, by="lead")
        assert job.wait() == 0
        assert (tmp_path / "cache").is_dir()


def test_the_hook_allows_the_coding_agents_push_after_approval(tmp_path):
    _, print_settings, send_a_call = blocks("coding-agents", "sh")[:3]
    with gate_of_the_preset("coding-agents", tmp_path) as gate:
        settings = json.loads(run(with_url(print_settings, gate), tmp_path, **access(gate)))
        assert "PreToolUse" in settings["hooks"]
        with started(with_url(send_a_call, gate), tmp_path, **access(gate)) as hook:
            proposal = waiting(gate)
            assert proposal.args["command"] == "git push"
            gate.approve(proposal, by="lead")
            assert json.load(hook.stdout)["hookSpecificOutput"]["permissionDecision"] == "allow"


def test_the_mcp_proxy_refunds_only_after_approval(tmp_path):
    for name in ("shop.py", "signoff.yaml", "policy.yaml"):
        shutil.copy(ROOT / "examples" / "mcp_proxy" / name, tmp_path)
    run(blocks("mcp", "sh")[0].splitlines()[0], tmp_path)
    entry = json.loads(blocks("mcp", "json")[0])
    with LocalGate(tmp_path / "signoff.yaml") as gate:
        assert entry["env"].keys() == access(gate).keys()
        entry |= {"env": environment(PATH=PATH, **access(gate)), "cwd": tmp_path}
        with connected(StdioServerParameters(**entry)) as client:
            pending = client.pending("refund", REFUND)
            assert not (tmp_path / "refunds.log").exists()
            gate.approve(waiting(gate), by="lead")
            assert status_of(client.outcome(pending)) == "succeeded"
    assert (tmp_path / "refunds.log").read_text() == "A-1 48700\n"
