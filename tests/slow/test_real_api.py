"""Gitea, gated by a draft of its own document. Only its address and credentials are given."""

from base64 import b64encode
from itertools import count

import pytest
from support import until
from support.gitea import PASSWORD, USER, gitea
from support.stack import signoff_here

from signoff.testing import LocalGate

KEYS = map(str, count())


@pytest.fixture(scope="module")
def api():
    with gitea() as client:
        yield client


@pytest.fixture(scope="module")
def gate(api, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drafted")
    (folder / "api.json").write_bytes(api.get(api.base_url.join("/swagger.v1.json")).content)
    assert signoff_here("init", "--openapi", "api.json", cwd=folder).returncode == 0
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"URL": str(api.base_url), "USER": USER, "PASSWORD": PASSWORD}.items():
            patch.setenv(f"API_{name}", value)
        with LocalGate(folder / "signoff.yaml") as running:
            yield running


class Repository:
    def __init__(self, gate):
        self.gate, self.name = gate, f"shop{next(KEYS)}"
        self.path = f"repos/{USER}/{self.name}"
        made = gate.client("agent").propose(
            "create_current_user_repo", {"name": self.name, "auto_init": True}, key=next(KEYS), reason="r"
        )
        assert self.approved(made).status == "succeeded"

    def propose(self, action, **args):
        found = self.gate.client("agent").propose(
            action, {"owner": USER, "repo": self.name} | args, key=next(KEYS), reason="r"
        )
        assert found.status == "pending", found.explanation
        return found

    def approved(self, proposal):
        return self.gate.approve(proposal, by="lead")

    def do(self, action, **args):
        done = self.approved(self.propose(action, **args))
        assert done.status == "succeeded", (done.explanation, done.result)
        return done.result


@pytest.fixture
def repository(gate):
    return Repository(gate)


def test_issues_are_created_updated_and_deleted(api, repository):
    both = [repository.propose("issue_create_issue", title=title) for title in ("One", "Two")]
    assert [repository.approved(each).status for each in both] == ["succeeded"] * 2
    rename, overtaken = (
        repository.propose("issue_edit_issue", index=1, title=title) for title in ("New", "Newer")
    )
    assert rename.inspection["diff"] == [{"field": "title", "before": "One", "after": "New"}]
    api.post(f"{repository.path}/issues/1/comments", json={"body": "Meanwhile"}).raise_for_status()
    assert repository.approved(rename).status == "succeeded"
    assert "(title changed)" in repository.approved(overtaken).explanation
    repository.do("issue_delete", index=2)
    assert [each["title"] for each in api.get(f"{repository.path}/issues").json()] == ["New"]


def test_a_merge_runs_only_on_the_commit_that_was_shown(api, repository):
    def text(words):
        return b64encode(words.encode()).decode()

    def merge():
        until(lambda: api.get(f"{repository.path}/pulls/1").json()["mergeable"])
        return repository.propose("repo_merge_pull_request", index=1, Do="merge")

    file = {"filepath": "docs/a.md", "branch": "fix/typo"}
    repository.do("repo_create_branch", new_branch_name="fix/typo")
    made = repository.do("repo_create_file", content=text("A"), **file)
    repository.do("repo_create_pull_request", head="fix/typo", base="main", title="Fix a typo")
    first = merge()
    assert (first.inspection["summary"], len(first.inspection["records"]) <= 12) == (
        "Merge a pull request: Fix a typo",
        True,
    )
    repository.do("repo_update_file", content=text("B"), sha=made["content"]["sha"], **file)
    assert "head.sha" in repository.approved(first).explanation
    # Gitea refuses a merge while it is checking the new commit.
    until(lambda: repository.approved(merge()).status == "succeeded")
    assert api.get(f"{repository.path}/raw/docs/a.md").text == "B"


def test_a_refusal_needs_no_operator(repository):
    assert (
        repository.approved(repository.propose("repo_create_branch", new_branch_name="main")).status
        == "failed"
    )
    repository.do("repo_delete")
