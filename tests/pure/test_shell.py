"""What rules are told about a shell line, a path and a URL."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shell_lines import ALLOWED, hidden

from signoff.policy.functions import has_name, host, inside
from signoff.shell.parsing import MOST_BYTES, parse_line
from signoff.shell.programs import Search, files_used


def commands(text):
    return [" ".join([each.program, *each.args]) for each in parse_line(text).commands]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 1 | b 2 && c; d\ne & f || ! g", ["a 1", "b 2", "c", "d", "e", "f", "g"]),
        ("(a; { b; }) |& c", ["a", "b", "c"]),
        ("""r'm' "-r"f x\\ y""", ["rm -rf x y"]),
        ("sudo -u root timeout 5 rm x", ["sudo -u root timeout 5 rm x", "timeout 5 rm x", "rm x"]),
        ("bash -lc 'a && b'", ["bash -lc a && b", "a", "b"]),
        ("a # ; b", ["a"]),
        ("cat <<'END' | b\n$(c)\nEND", ["b", "cat"]),
        ("LANG=C a \\\n  1", ["a 1"]),
    ],
)
def test_every_program_is_listed_with_its_arguments(text, expected):
    assert (sorted(commands(text)), parse_line(text).unknown) == (sorted(expected), [])


@pytest.mark.parametrize(
    "text",
    [
        *(
            "a $(rm x)",
            "a `rm x`",
            'a "$(rm x)"',
            "a <(rm x)",
            "a > $(rm x)",
            "V=$(rm x) a",
            "a ${V:-$(rm x)}",
        ),
        *("if a; then rm x; fi", "for v in 1; do rm x; done", "f() { rm x; }", "cat <<END\n$(rm x)\nEND"),
        *("eval 'rm x'", "a | xargs rm x", "find . -exec rm x ;".replace(";", "\\;"), "env PATH=. rm x"),
    ],
)
def test_what_is_unknown_is_marked_and_its_programs_are_still_listed(text):
    assert ("rm x" in commands(text), bool(parse_line(text).unknown)) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "$V",
            "a *",
            "a ~",
            "a {b,c}",
            "a $'\\x41'",
            "PATH=. a",
            "a 'b",
            "a\rb",
            "a | sh",
            ". ./x",
            "a >&$V",
        ),
        *("a > /dev/tcp/example.com/80", "a > b c", "a\\\nb", "(" * 500 + "a" + ")" * 500, "a " * MOST_BYTES),
    ],
    ids=lambda text: text[:20],
)
def test_what_bash_would_expand_or_read_otherwise_is_unknown(text):
    assert parse_line(text).unknown


def test_redirections_name_their_files():
    line = parse_line("a <in >out 2>>'log file' 2>&1 | b >/dev/null &>all")
    assert (line.reads, line.writes, line.unknown) == (["in"], ["out", "log file", "all"], [])


@pytest.mark.parametrize(
    "text",
    [
        *("find . -delete", "find . -fprint x", "sort -o x y", "sort --compress-program=x", "rg --pre x y"),
        *("sed -i s/a/b/ x", "sed -n '1w x' y", "uniq a b", "tree -o x", "grep -f x y", "printf -v PATH x"),
        *(
            "git -c core.pager=x log",
            "git diff --output=x",
            "git diff --ext-diff",
            "git branch -D x",
            "git push",
        ),
        *("./ls", "sudo ls", "cp -r a b", "cd", "cd -", "mv a b && cat b", "python --version x", "ls -L", ""),
    ],
)
def test_an_option_that_runs_or_writes_something_is_not_just_a_use_of_files(text):
    assert files_used(parse_line(text)) is None


def test_operands_are_told_from_patterns_and_values():
    use = files_used(parse_line("grep -rn -A 2 'a\\|b(' src --include='*.py' | head -n 3 | tee out; cp x to"))
    assert (use.reads, use.writes) == (["src", "."], ["out", "to/x", "x", "to"])
    assert use.searched == [Search("src", ("*.py",), ("a|b\\(",))]


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
@settings(max_examples=150)
@given(
    st.lists(
        st.sampled_from(
            [*" '\"\\\n;&|#(){}!$`=~\t", " ", " ", "a ", "b ", "a", "x", "&&", "<<E", "\nE\n", "2>&1"]
        ),
        max_size=10,
    ).map(lambda pieces: "a " + "".join(pieces))
    | hidden(st.just("b 1"), st.just("a 2"))
)
def test_bash_runs_no_command_of_a_known_line_that_is_not_listed(tmp_path_factory, text):
    if (line := parse_line(text)).unknown:
        return
    folder = tmp_path_factory.mktemp("bash")
    spy = "PATH=/none; exec 9>>calls\n"
    spy += """command_not_found_handle() { local IFS=$'\\1'; printf '%s\\0' "$*" >&9; }\n"""
    subprocess.run(
        [shutil.which("bash"), "-c", spy + text + "\n\nwait"], cwd=folder, capture_output=True, input=b""
    )
    ran = {tuple(each.split("\1")) for each in (folder / "calls").read_text().split("\0")[:-1]}
    assert ran <= {(each.program, *each.args) for each in line.commands}


@pytest.mark.parametrize("text", ALLOWED)
def test_everyday_lines_only_use_files(text):
    assert files_used(parse_line(text))


@pytest.mark.parametrize(
    ("path", "folder", "expected"),
    [
        *((path, "/app", True) for path in ("/app", "/app/a", "a/b", "/app/a/../b", "../app/a", "/app//a/")),
        *(
            (path, "/app/", False)
            for path in ("/app2", "/app/../etc", "..", "~/a", "", "C:/app", "a\\..\\..")
        ),
        ("/etc", "/", True),
        ("a", ".", True),
        ("../a", ".", False),
        ("/a", ".", False),
        ("a", "", False),
    ],
)
def test_a_path_is_inside_a_folder(path, folder, expected):
    assert inside(path, folder) is expected


def test_a_name_counts_anywhere_on_the_path_and_in_any_case():
    assert [has_name(each, [".git", "*.pem"]) for each in ("a/.GIT/b", "a/b.pem", "a.git/b.pem.txt")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://Example.COM.:8443/a@b", "example.com"),
        ("http://[::1]/", "::1"),
        *(
            (url, "")
            for url in ("https://example.com@evil.test/", "https://example.com\\.evil.test/", "example.com")
        ),
        *((url, "") for url in ("https://exa\nmple.com/", "https://[/", "https://exämple.com/")),
    ],
)
def test_a_host_is_empty_unless_every_program_would_agree(url, expected):
    assert host(url) == expected
