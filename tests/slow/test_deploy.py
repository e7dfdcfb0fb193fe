"""The files in deploy/: checked by their own tools, then run as plain processes."""

import asyncio
import json
import re
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest
from support import project, until
from support.containers import (
    CHART,
    DEPLOY,
    Container,
    Placed,
    compose_services,
    copy_of_deploy,
    helm,
    instructions,
    load,
    program,
    rendered,
    run,
    server,
)
from support.provider import SECRET
from support.stack import environment

from signoff import Gate
from signoff.serving import free_port
from signoff.worker.temporal_binary import find_temporal

RULES = load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]
VALUES = {
    "image": {"repository": "signoff"},
    "publicUrl": "https://signoff.example.com",
    "ledger": {"secretName": "ledger"},
    "apiKey": {"secretName": "key", "publicKey": "the public key"},
    "temporal": {"address": "temporal:7233", "namespace": "chart"},
    "worker": {"envFrom": [{"secretRef": {"name": "provider"}}]},
}
EVERYTHING = VALUES | {
    "publicUrl": "",
    "pools": {"payments": {"taskQueues": ["payments"], "replicas": 1}},
    "ingress": {"enabled": True, "host": "gate.example.com", "tlsSecretName": "tls"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "rules": {"enabled": True, "runbookUrl": "https://wiki.example.com/signoff"},
    "dashboard": {"enabled": True},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, provider):
    """deploy/, once its user has run `prepare.sh` and added an action."""
    folder = copy_of_deploy(tmp_path_factory.mktemp("files"))
    run(str(folder / "prepare.sh"))
    hooks = {hook: f"{provider.url}/{hook}" for hook in ("inspect", "execute")}
    refund = {"args": project.ARGS, "http": hooks | {"secret": "${PROVIDER_SECRET}"}}
    with (folder / "config/signoff.yaml").open("a") as config:
        config.write(f"actions: {json.dumps({'refund': refund})}\n")
    policy, rule = folder / "config/policy.yaml", {"action": "refund", "effect": "require_approval"}
    rules = json.dumps([rule | {"approver_role": "support_lead"}])
    policy.write_text(policy.read_text().replace("[]", rules))
    (folder / "secrets/worker.env").write_text(f"PROVIDER_SECRET={SECRET}\n")
    return folder


@pytest.fixture(scope="module")
def compose(folder):
    return compose_services(folder)


@pytest.fixture(scope="module")
def chart(folder):
    return rendered(EVERYTHING, folder / "config")


@pytest.fixture(scope="module")
def temporal(tmp_path_factory, compose):
    """Ready when the Compose file's own health check says so."""
    binary, port = asyncio.run(find_temporal()), free_port()
    check = " ".join(compose["services"]["temporal"]["healthcheck"]["test"][2:])
    check = [binary, *check.replace("temporal:7233", f"127.0.0.1:{port}").split()]
    command = [binary, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    with server(
        [*command, "--namespace", VALUES["temporal"]["namespace"]],
        tmp_path_factory.mktemp("temporal") / "log",
        lambda: subprocess.run(check, env=environment(), capture_output=True).returncode == 0,
    ):
        yield {"temporal:7233": f"127.0.0.1:{port}"}


class Installation(ExitStack):
    def start(self, root, addresses, **containers):
        placed = {name: Placed(container, root / name, addresses) for name, container in containers.items()}
        self.api, self.worker = placed["api"], placed["worker"]
        placed["migrate"].command(*placed["migrate"].args)
        self.processes = [self.api.process(), self.worker.process()]
        for process in self.processes:
            self.callback(process.stop)
        with ThreadPoolExecutor() as pool:
            starts = [pool.submit(process.start) for process in self.processes]
            tokens = pool.map(lambda name: self.api.command("token", "create", name), ["agent", "lead"])
            self.agent, self.lead = (
                self.enter_context(Gate(self.api.url, token=token, timeout=60)) for token in tokens
            )
            for start in starts:
                start.result()
        return self

    def pending(self, order, **options):
        args = {"order_id": order.id, "amount_minor": 48_700, "currency": "RUB"}
        made = self.agent.propose("refund", args, key=uuid.uuid4().hex, reason="Arrived broken", **options)
        return until(lambda: (now := self.agent.get(made.id)).status != "received" and now)

    def refund(self, order):
        proposal = self.pending(order)
        assert (proposal.status, order.paid) == ("pending", [])
        self.lead.approve(proposal.id, digest=proposal.digest)
        ended = until(lambda: (now := self.agent.get(proposal.id)).final and now)
        assert (ended.status, order.paid) == ("succeeded", [48_700])


@pytest.fixture(scope="module")
def composed(tmp_path_factory, compose, temporal, new_database):
    url, asked = new_database(), compose["services"]["ledger"]["environment"]
    with psycopg.connect(url, autocommit=True) as connection:  # as PostgreSQL's image does
        connection.execute(f"CREATE ROLE {asked['POSTGRES_USER']} LOGIN")
        connection.execute(f"CREATE DATABASE {asked['POSTGRES_DB']} OWNER {asked['POSTGRES_USER']}")
    addresses = temporal | {"ledger:5432": f"127.0.0.1:{urlsplit(url).port}"}
    containers = {name: Container.of_service(compose, name) for name in ("migrate", "api", "worker")}
    with Installation() as installation:
        yield installation.start(tmp_path_factory.mktemp("compose"), addresses, **containers)


@pytest.fixture(scope="module")
def query(tmp_path_factory, compose, composed):
    """Asks a Prometheus that has the Compose file's command, config and rules."""
    placed = Placed(Container.of_service(compose, "prometheus"), tmp_path_factory.mktemp("prometheus"), {})
    path = placed.path("/etc/prometheus/prometheus.yaml")
    config = load(path.read_text())
    (job,), parts = config["scrape_configs"], {"api": composed.api, "worker": composed.worker}
    found = {name: each["port"] for each in job.pop("dns_sd_configs") for name in each["names"]}
    assert found == {name: part.own_port for name, part in parts.items()}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{part.port}" for part in parts.values()]}]
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    path.write_text(json.dumps(config))

    def ask(expression):
        answer = placed.get("/api/v1/query", query=expression)
        assert answer.status_code == 200, (expression, answer.text)
        return [each for each in answer.json()["data"]["result"] if each["value"][1] != "NaN"]

    def scraped():
        with suppress(httpx.TransportError):
            return placed.get("/-/ready").status_code == 200 and len(ask("up == 1")) == 2

    with server([program("prometheus"), *placed.args], placed.root / "log", scraped):
        yield ask


def test_the_image_runs_signoff_as_the_user_that_the_chart_expects():
    pod = load((CHART / "values.yaml").read_text())["podSecurityContext"]
    assert instructions("USER") == [f"{pod['runAsUser']}:{pod['runAsGroup']}"]
    assert pod["runAsUser"] != 0
    assert instructions("ENTRYPOINT") == ['["signoff"]']  # no shell, which would swallow SIGTERM


def test_compose_has_no_default_secrets(tmp_path):
    refused = run("docker-compose", "config", cwd=copy_of_deploy(tmp_path), check=False)
    assert refused.returncode != 0
    assert "run ./prepare.sh" in refused.stderr
    secrets = re.findall(r"(?:PASSWORD|PWD): (.*)", (DEPLOY / "compose.yaml").read_text())
    assert len(secrets) == 4
    assert all(re.fullmatch(r"\$\{\w+:\?.*\}", secret) for secret in secrets)


def test_preparing_keeps_secrets_private_and_never_replaces_them(folder):
    before = (folder / ".env").read_text()
    assert len(set(re.findall(r"PASSWORD=([0-9a-f]{48})\n", before))) == 3
    assert [(folder / name).stat().st_mode & 0o077 for name in (".env", "secrets")] == [0, 0]
    assert "exists already" in run(str(folder / "prepare.sh"), check=False).stderr
    assert (folder / ".env").read_text() == before


def test_compose_publishes_on_loopback_and_gives_each_secret_to_whoever_needs_it(compose):
    services = compose["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert [name for name, each in services.items() if "secrets" in each] == ["api"]
    assert [name for name, each in services.items() if SECRET in json.dumps(each)] == ["worker"]
    password = services["ledger"]["environment"]["POSTGRES_PASSWORD"]
    assert urlsplit(services["api"]["environment"]["SIGNOFF_LEDGER_URL"]).password == password
    mounts = [mount for each in services.values() for mount in each.get("volumes", [])]
    assert all(Path(each["source"]).exists() for each in mounts if each["type"] == "bind")


@pytest.mark.parametrize("values", [VALUES, EVERYTHING], ids=["least", "everything"])
def test_the_chart_lints(folder, values):
    assert "0 chart(s) failed" in helm("lint --strict", values, folder).stdout


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"image": {}}, "image.repository"),
        ({"ledger": {}}, "ledger.secretName"),
        ({"apiKey": {"publicKey": "the public key"}}, "apiKey.secretName"),
        ({"temporal": {}}, "temporal.address"),
        ({"publicUrl": ""}, "publicUrl"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"pools": {"payments": {"replicas": 1}}}, "pools.payments.taskQueues"),
    ],
)
def test_the_chart_names_a_missing_value(folder, change, named):
    assert f"{named} is required" in helm("template signoff", VALUES | change, folder, check=False).stderr


def test_pods_are_confined_and_hold_only_their_own_secrets(chart):
    pods = {name: each["spec"]["template"]["spec"] for (_, name), each in chart.items() if is_workload(each)}
    assert len(pods) == 4
    for pod in pods.values():
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        assert pod["automountServiceAccountToken"] is pod["enableServiceLinks"] is False
    assert [name for name, pod in pods.items() if "api.key" in json.dumps(pod)] == ["signoff-api"]
    assert [name for name, pod in pods.items() if "provider" in json.dumps(pod)] == ["signoff-worker"]
    assert pods["signoff-worker-payments"]["containers"][0]["args"][-2:] == ["--task-queue", "payments"]
    assert pods["signoff-worker"]["terminationGracePeriodSeconds"] > 30
    assert "Secret" not in {kind for kind, _ in chart}


def is_workload(found):
    return found["kind"] in ("Deployment", "Job")


def test_the_charts_objects_find_each_other(chart):
    def matching(selector, labels):
        return [name for name, own in labels.items() if selector.items() <= own.items()]

    pods = {
        name: each["spec"]["template"]["metadata"]["labels"]
        for (_, name), each in chart.items()
        if is_workload(each)
    }
    services = {name: each["metadata"]["labels"] for (kind, name), each in chart.items() if kind == "Service"}
    for name in services:
        assert matching(chart["Service", name]["spec"]["selector"], pods) == [name]
    monitor = chart["ServiceMonitor", "signoff"]["spec"]
    assert len(matching(monitor["selector"]["matchLabels"], services)) == 3
    (route,) = chart["Ingress", "signoff"]["spec"]["rules"][0]["http"]["paths"]
    assert route["backend"]["service"]["name"] in services

    job = monitor["endpoints"][0]["relabelings"][0]["replacement"]
    rules = chart["PrometheusRule", "signoff"]["spec"]["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules] == [rule["alert"] for rule in RULES]
    for rule in rules:
        assert set(re.findall(r'job="(.*?)"', rule["expr"])) == {job} == {"gate/signoff"}
        assert rule["annotations"]["runbook_url"].startswith("https://wiki.example.com/signoff#")
    assert json.loads(chart["ConfigMap", "signoff-dashboard"]["data"]["signoff.json"])["uid"] == "signoff"


def test_the_migration_needs_nothing_that_helm_makes_after_it(chart):
    job = chart["Job", "signoff-migrate"]
    volumes = job["spec"]["template"]["spec"]["volumes"]
    (config,) = (chart["ConfigMap", each["configMap"]["name"]] for each in volumes if "configMap" in each)
    first, then = config["metadata"]["annotations"], job["metadata"]["annotations"]
    assert first["helm.sh/hook"] == then["helm.sh/hook"] == "pre-install,pre-upgrade"
    assert int(first["helm.sh/hook-weight"]) < int(then.get("helm.sh/hook-weight", 0))


def test_every_alert_fires_and_stays_quiet_when_it_should():
    path = DEPLOY / "prometheus/alerts.test.yaml"
    run("promtool", "test", "rules", path)
    cases = {
        (re.search(r'alertname="(\w+)"', case["expr"])[1], bool(case["exp_samples"]))
        for test in load(path.read_text())["tests"]
        for case in test["promql_expr_test"]
    }
    assert cases == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}


def test_every_alert_has_its_runbook_entry():
    entries = re.findall(r"^## (Signoff\w+)\n\n\w", (DEPLOY / "runbook.md").read_text(), re.M)
    assert entries == [rule["alert"] for rule in RULES]
    links = [rule["annotations"]["runbook_url"] for rule in RULES]
    assert links == [f"deploy/runbook.md#{entry.lower()}" for entry in entries]


def test_what_compose_runs_carries_out_a_proposal(compose, composed, order):
    composed.refund(order)
    for name, part in (("api", composed.api), ("worker", composed.worker)):
        form, command, *words = compose["services"][name]["healthcheck"]["test"]
        assert (form, command) == ("CMD", "python")
        subprocess.run([sys.executable, *map(part.swap, words)], env={}, check=True)


def test_every_query_of_the_dashboard_returns_data(composed, query, provider):
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    empty = [
        target["expr"].replace("$job", "signoff").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]
    assert len(empty) >= len(panels) > 0

    def all_answered():
        composed.refund(provider.order())  # a rate needs traffic between two scrapes
        empty[:] = [expression for expression in empty if not query(expression)]
        return not empty

    with suppress(TimeoutError):
        until(all_answered)
    assert empty == []


def test_the_alerts_read_real_series_and_a_self_approval_raises_one(composed, query, order, refused):
    selectors = {found for rule in RULES for found in re.findall(r"\w+\{.*?\}", rule["expr"])}
    absent = {selector.partition("{")[0] for selector in selectors if not query(selector)}
    assert absent == {"signoff_broker_up", "signoff_broker_messages_total"}  # test_brokers.py reads these

    proposal = composed.pending(order, on_behalf_of="lead")
    with refused("self_approval"):
        composed.lead.approve(proposal.id, digest=proposal.digest)
    firing = until(lambda: query('ALERTS{alertstate="firing"}'), what="the alert")
    assert [each["metric"]["alertname"] for each in firing] == ["SignoffSelfApprovalRefused"]


def test_what_the_chart_runs_carries_out_a_proposal(tmp_path, folder, compose, temporal, new_database, order):
    public_key = compose["services"]["api"]["environment"]["SIGNOFF_API_PUBLIC_KEY"]
    objects = rendered(VALUES | {"apiKey": VALUES["apiKey"] | {"publicKey": public_key}}, folder / "config")
    secrets = {
        "ledger": {"url": new_database()},
        "key": {"api.key": (folder / "secrets/api.key").read_text()},
        "provider": {"PROVIDER_SECRET": SECRET},
    }
    workloads = {
        name.removeprefix("signoff-"): each for (_, name), each in objects.items() if is_workload(each)
    }
    containers = {name: Container.of_pod(each, objects, secrets) for name, each in workloads.items()}

    def probes(name, part):
        (container,) = workloads[name]["spec"]["template"]["spec"]["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        asked = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
        assert {ports[each["port"]] for each in asked} == {part.own_port}
        return {part.get(each["path"]).status_code for each in asked}

    with Installation() as installation:
        installation.start(tmp_path, temporal, **containers).refund(order)
        assert probes("api", installation.api) == probes("worker", installation.worker) == {200}
    assert [process.popen.returncode for process in installation.processes] == [0, 0]  # after SIGTERM
    # Their working folder would be read-only.
    assert {path.name for path in tmp_path.glob("*/*") if path.suffix != ".log"} == {"etc"}
