"""Map each host's tools onto six actions: read, edit, shell, fetch, bookkeeping and tool."""

import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from signoff.coding_agents.project import Project
from signoff.shell.programs import Search

_TOOLS = {
    "shell": "Bash Shell run_shell_command exec_command shell shell_command",
    "read": "Read NotebookRead LS read_file list_directory view_image",
    "list": "Glob glob",
    "search": "Grep grep_search search_file_content read_many_files",
    "edit": "Write Edit MultiEdit NotebookEdit Delete StrReplace write_file replace",
    "patch": "apply_patch",
    "fetch": "WebFetch WebSearch web_fetch google_web_search",
    "bookkeeping": (
        "Agent AskUserQuestion BashOutput EnterPlanMode ExitPlanMode KillBash KillShell Skill Task TaskCreate"
        " TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoRead TodoWrite ToolSearch update_plan"
        " spawn_agent activate_skill ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs"
        " update_topic write_todos SubagentHandback tracker_create_task tracker_update_task tracker_get_task"
        " tracker_list_tasks tracker_add_dependency tracker_visualize"
    ),
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
_PATH_FIELDS = ("file_path", "notebook_path", "absolute_path", "path", "dir_path", "target_directory")
_FOLDER_FIELDS = ("working_directory", "workdir", "dir_path", "directory", "cwd")
_PATCHED_FILE = re.compile(r"^\s*\*\*\* (?:Add File|Update File|Delete File|Move to):(.*)$", re.MULTILINE)
_MOST_SHOWN_BYTES = 200_000  # a proposal holds 256 KiB


class BadCall(Exception):
    """The host's payload isn't as its reference says."""


@dataclass(frozen=True)
class AgentCall:
    tool: str
    input: Mapping[str, Any]
    cwd: str

    def text(self, *names: str) -> str:
        if not (found := self.texts(*names)):
            raise BadCall(f"the input of {self.tool} has no `{names[0]}`")
        return found[0]

    def texts(self, *names: str) -> list[str]:
        given = [self.input[name] for name in names if self.input.get(name) is not None]
        if not all(isinstance(each, str) for each in given):
            raise BadCall(f"`{names[0]}` in the input of {self.tool} is not text")
        return given

    @property
    def paths(self) -> list[str]:
        return [os.path.expanduser(each) for each in self.texts(*_PATH_FIELDS) if each]


def as_action(call: AgentCall, project: Project) -> tuple[str, dict[str, Any]]:
    """A tool that isn't listed is `tool`, for which the preset always asks."""
    root = {"root": project.real_root}
    match None if call.input.get("dangerouslyDisableSandbox") else _KINDS.get(call.tool):
        case "shell":
            folder = os.path.join(
                call.cwd, os.path.expanduser(next(filter(None, call.texts(*_FOLDER_FIELDS)), ""))
            )
            return "shell", project.shell_args(_command(call), folder)
        case "read" | "list" | "search" as kind:
            reads = project.names(_read(call, kind, project), [call.cwd])
            sought = {} if kind == "read" else {"input": dict(call.input)}
            return "read", {"tool": call.tool, **sought, "reads": reads, **root}
        case "edit":
            writes = project.names(call.paths or [call.text(*_PATH_FIELDS)], [call.cwd])
            return "edit", {"file": writes[0], **_fitted(_change(call, project)), "writes": writes, **root}
        case "patch":
            patch = call.text("command", "input", "patch")
            writes = project.names([each.strip() for each in _PATCHED_FILE.findall(patch)], [call.cwd])
            return "edit", {**_fitted({"patch": patch}), "writes": writes, **root}
        case "fetch":
            return "fetch", {"tool": call.tool, "url": "".join(call.texts("url")), "input": dict(call.input)}
        case "bookkeeping":
            return "bookkeeping", {"tool": call.tool}
    return "tool", {"tool": call.tool, "input": dict(call.input)}


def _command(call: AgentCall) -> str:
    words = call.input.get("command")
    if not (isinstance(words, list) and all(isinstance(each, str) for each in words)):
        return call.text("command", "cmd")
    return (
        words[2] if len(words) == 3 and words[:2] in (["bash", "-lc"], ["bash", "-c"]) else shlex.join(words)
    )


def _read(call: AgentCall, kind: str, project: Project) -> list[str]:
    if kind == "read":
        return call.paths or [call.text(*_PATH_FIELDS)]
    folders, given = call.paths or ["."], call.input
    listed = [given.get(name) for name in ("glob", "glob_pattern", "include", "include_pattern", "paths")]
    listed += [given.get("pattern")] if kind == "list" else []
    named = [each for some in listed if some for each in (some if isinstance(some, list) else [some])]
    globs = [os.path.expanduser(each) for glob in named for each in _without_braces(str(glob))]
    reads = [*folders, *(os.path.join(folder, glob) for folder in folders for glob in globs)]
    if kind == "list":
        return reads
    patterns = () if given.get("fixed_strings") else tuple(call.texts("pattern"))
    searches = [_search(folder, glob, patterns) for folder in folders for glob in globs or ["*"]]
    return reads + [path for each in searches for path in project.secrets_in(each, [call.cwd])]


def _search(folder: str, glob: str, patterns: tuple[str, ...]) -> Search:
    """Only `*.py` and the like narrow it by name: other globs may name a folder, or exclude."""
    if not (patterns or re.search(r"[*?\[]", glob)):  # a file or folder to be read whole
        return Search(os.path.join(folder, glob))
    if not patterns:  # Only a search takes a glob such as `src/*` to start at any depth.
        folder = os.path.join(folder, os.path.dirname(re.split(r"[*?\[]", glob)[0]))
    is_narrow = re.fullmatch(r"[^!\s,]*\*\.\w+", glob)
    return Search(folder, (os.path.basename(glob),) if is_narrow else (), patterns)


def _without_braces(glob: str) -> list[str]:
    found = [glob]
    while (
        len(found) <= 100
        and (at := next((at for at, each in enumerate(found) if re.search("{[^{}]*}", each)), -1)) >= 0
    ):
        before, choices, after = re.split("{([^{}]*)}", found.pop(at), maxsplit=1)
        found += [before + choice + after for choice in choices.split(",")]
    return found if len(found) <= 100 else ["/"]


def _change(call: AgentCall, project: Project) -> dict[str, Any]:
    """The card draws each `old_text` and `new_text` as a diff."""
    if call.tool == "Delete":
        return {"deletes": True}
    if isinstance(edits := call.input.get("edits"), list) and all(isinstance(each, dict) for each in edits):
        return {"edits": [_replacement(AgentCall(call.tool, each, call.cwd)) for each in edits]}
    if "old_string" in call.input:
        return _replacement(call)
    if not (content := call.texts("content", "contents")):
        return {"input": dict(call.input)}
    old = project.text_to_show(os.path.join(call.cwd, call.paths[0])) if call.paths else None
    return {"content": content[0]} if old is None else {"old_text": old, "new_text": content[0]}


def _replacement(call: AgentCall) -> dict[str, Any]:
    everywhere = call.input.get("replace_all") or call.input.get("allow_multiple")
    everywhere = everywhere or call.input.get("expected_replacements") not in (None, 1)
    pair = {"old_text": call.text("old_string"), "new_text": call.text("new_string")}
    return pair | ({"everywhere": True} if everywhere else {})


def _fitted(change: dict[str, Any]) -> dict[str, Any]:
    spelt = json.dumps(change, ensure_ascii=False).encode(errors="replace")
    if len(spelt) <= _MOST_SHOWN_BYTES:
        return change
    digest = hashlib.sha256(spelt).hexdigest()
    return {"not_shown": f"The change is too large to show: {len(spelt):,} bytes, SHA-256 {digest}."}
