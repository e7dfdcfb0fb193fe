"""What the Compose file and the chart would run, as plain processes: only hosts, ports and paths change."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from signoff.serving import free_port
from support import until
from support.stack import Process, environment, signoff

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "chart"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(name, *words, cwd=None, check=True):
    env = environment(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run([program(name), *map(str, words)], cwd=cwd, env=env, capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def load(text):
    return YAML(typ="safe").load(text)


def instructions(name):
    """The Dockerfile's last stage."""
    return re.findall(rf"^{name} (.*)", (DEPLOY / "Dockerfile").read_text().split("\nFROM ")[-1], re.M)


def copy_of_deploy(folder):
    """Without whatever `prepare.sh` has made in the checkout."""
    return shutil.copytree(
        DEPLOY, folder / "deploy", ignore=shutil.ignore_patterns(".env", "secrets", "config")
    )


def compose_services(folder):
    return json.loads(run("docker-compose", "config", "--format", "json", cwd=folder).stdout)


def helm(verb, values, folder, **options):
    (folder / "values.json").write_text(json.dumps(values))
    files = f"config={folder / 'signoff.yaml'},policy={folder / 'policy.yaml'}"
    words = ["--namespace", "gate", "--values", folder / "values.json", "--set-file", files]
    return run("helm", *verb.split(), CHART, *words, **options)


def rendered(values, folder):
    found = YAML(typ="safe").load_all(helm("template signoff", values, folder).stdout)
    return {(each["kind"], each["metadata"]["name"]): each for each in found if each}


@dataclass
class Container:
    args: list
    env: dict
    files: dict  # text, by its path in the container

    @classmethod
    def of_service(cls, compose, name):
        service, files = compose["services"][name], {}
        for volume in service["volumes"]:
            if volume["type"] == "bind" and (source := Path(volume["source"])).is_dir():
                files |= {f"{volume['target']}/{file.name}": file.read_text() for file in source.iterdir()}
            elif volume["type"] == "bind":
                files[volume["target"]] = source.read_text()
        for secret in service.get("secrets", []):
            files[secret["target"]] = Path(compose["secrets"][secret["source"]]["file"]).read_text()
        return cls(service["command"], service.get("environment", {}), files)

    @classmethod
    def of_pod(cls, workload, objects, secrets):
        pod = workload["spec"]["template"]["spec"]
        (container,), env, files = pod["containers"], {}, {}
        for source in container.get("envFrom", []):
            env |= secrets[source["secretRef"]["name"]]
        for each in container["env"]:
            ref = each.get("valueFrom", {}).get("secretKeyRef")
            env[each["name"]] = secrets[ref["name"]][ref["key"]] if ref else each["value"]
        for mount in container["volumeMounts"]:
            (volume,), data = [each for each in pod["volumes"] if each["name"] == mount["name"]], {}
            if "configMap" in volume:
                data = objects["ConfigMap", volume["configMap"]["name"]]["data"]
            elif secret := volume.get("secret"):
                data = {item["path"]: secrets[secret["secretName"]][item["key"]] for item in secret["items"]}
            files |= {f"{mount['mountPath']}/{name}": text for name, text in data.items()}
        return cls(container["args"], env, files)


class Placed:
    """A container's files under a folder of its own, so that it sees no other's key."""

    def __init__(self, container, root, addresses):
        self.root, self.port = root, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._swaps = addresses | {"0.0.0.0": "127.0.0.1", "/etc/": f"{root}/etc/"}
        self._swaps |= {"=/prometheus": f"={root}/prometheus"}
        words = " ".join(container.args)
        if listens := re.search(r"(?:--port |listen-address=[\d.]+:)(\d+)", words):
            self.own_port = int(listens[1])
            self._swaps |= {f":{listens[1]}": f":{self.port}"}
            words = words.replace(f"--port {listens[1]}", f"--port {self.port}")
        self.args = self.swap(words).split()
        image = dict(line.split("=", 1) for line in instructions("ENV") if not line.startswith("PATH="))
        self.env = {name: self.swap(value) for name, value in (image | container.env).items()}
        for path, text in container.files.items():
            self.path(path).parent.mkdir(parents=True, exist_ok=True)
            self.path(path).write_text(self.swap(text))

    def swap(self, text):
        return re.sub("|".join(map(re.escape, self._swaps)), lambda found: self._swaps[found[0]], text)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def command(self, *words):
        done = signoff(*words, cwd=self.root, **self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def process(self):
        return Process(self.root, *self.args, **self.env)

    def get(self, path, **params):
        return httpx.get(self.url + path, params=params or None, trust_env=False, timeout=30)


@contextmanager
def server(command, log, ready):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment())
    try:
        until(lambda: process.poll() is not None or ready(), 120, command[0])
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.kill()
        process.wait()
