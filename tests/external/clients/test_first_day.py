"""docs/first-day.md, followed as it is written."""

import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BINARY, ROOT, eventually

GUIDE = (ROOT / "docs/first-day.md").read_text()
# A command that only shows something is no action.
READING = re.compile(r"gateraft (task show|task diff|project report)\b")
# What differs from one run to the next: commits, times, and the width of a table's columns.
VARYING = [
    (r"\b[0-9a-f]{8,}\b", "HASH"),
    (r"\b\d+\.\d s\b", "TIME"),
    (r"[ \t]+", " "),
    (r"(?m)^ | $", ""),
]

SHOP = {
    "Makefile": "test:\n\tpython3 -m unittest -v\n",
    ".gitignore": "__pycache__\n",
    "shipping.py": "def shipping(cents):\n    return 500\n",
    "test_shipping.py": """import unittest

from shipping import shipping


class Shipping(unittest.TestCase):
    def test_large_order(self):
        self.assertEqual(shipping(9000), 500)
""",
}

# It stands in for Claude Code. It writes a module and a test, and gets `vat` wrong at first.
CLAUDE = r"""#!/bin/sh
cat > /dev/null
name=$(echo "$GATERAFT_TASK" | tr - _) answer=1 summary="Added it, with a test."
if [ "$name" = vat ] && [ ! -e vat.py ]; then answer=0; fi
if [ "$name" = free_shipping ]; then
    sed -i 's/return 500/return 0 if cents >= 5000 else 500/' shipping.py
    sed -i 's/9000), 500/9000), 0/' test_shipping.py
    summary="Orders of 50.00 or more now ship free. One test expected the old fee, so I changed it."
else
    echo "ANSWER = $answer" > "$name.py"
    printf '%s\n' "import unittest, $name" "class Test(unittest.TestCase):" \
        "    def test_$name(self): self.assertEqual($name.ANSWER, 1)" > "test_$name.py"
fi
echo '{"type": "result", "subtype": "success", "is_error": false, "num_turns": 1,' \
    '"total_cost_usd": 0.25, "result": "'"$summary"'"}'
"""


class Terminal:
    """A shell with a network of its own, where the guide's ports are free and no other server is."""

    def __init__(self, folder):
        self.folder, self.home, self.count = folder, folder / "home", 0
        tools = folder / "bin"
        for made in [self.home, tools, folder / "var-tmp"]:
            made.mkdir()
        (tools / "gateraft").symlink_to(Path(BINARY).resolve())
        (tools / "claude").write_text(CLAUDE)
        (tools / "claude").chmod(0o755)
        (self.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@gateraft.invalid\n")
        apart = ["--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent"]
        files = ["--dev-bind", "/", "/", "--bind", folder / "var-tmp", "/var/tmp"]
        self.shell = subprocess.Popen(
            [shutil.which("bwrap"), *files, *apart, "bash"],
            env={"HOME": self.home, "PATH": f"{tools}:/usr/bin:/bin", "LANG": "C.UTF-8"},
            cwd=self.home,
            stdin=subprocess.PIPE,
            text=True,
        )

    def start(self, command, in_background=False):
        """Returns functions for its output so far, and for its exit status once it has one."""
        self.count += 1
        output, status = (self.folder / f"{self.count}.{kind}" for kind in ["output", "status"])
        for file in [output, status]:
            file.touch()
        typed = f"{{ {command}\n}} < /dev/null > {output} 2>&1; echo $? > {status}"
        print(f"({typed}) &" if in_background else typed, file=self.shell.stdin, flush=True)
        return lambda: output.read_text().replace(str(self.home), "/home/ada"), status.read_text

    def run(self, command):
        output, status = self.start(command)
        deadline = time.monotonic() + 600
        while not status():
            assert time.monotonic() < deadline and self.shell.poll() is None, output()
            time.sleep(0.05)
        assert status() == "0\n", f"$ {command}\n{output()}"
        return output()

    def leave_running(self, command, until):
        output, status = self.start(command, in_background=True)
        eventually(lambda: until in output() or status())
        return output()


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.shell.kill()
    terminal.shell.wait()


def steps():
    """Each file that the guide has the reader write, and each command with the output shown."""
    for kind, text in re.findall(r"^```(\w*)\n(.*?)^```$", GUIDE, re.MULTILINE | re.DOTALL):
        if kind == "toml":
            name = re.match(r"# (\S+)\n", text)[1]
            yield f"printf %s {shlex.quote(text)} > {name}", ""
        else:
            assert kind == "console" and text.startswith("$ "), text
            for typed in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                yield typed.split("\n", 1)


def steady(text):
    for pattern, word in VARYING:
        text = re.sub(pattern, word, text)
    return text


def shows(output, shown):
    """Whether this is the whole output. In the guide, `...` stands for any text."""
    pieces = [re.escape(piece.strip()) for piece in steady(shown).split("...")]
    return re.fullmatch(".*".join(pieces), steady(output).strip(), re.DOTALL)


def test_a_dozen_tasks_take_at_most_eight_actions():
    commands = [command for command, _ in steps()]
    actions = [it for it in commands if not READING.match(it) and not it.startswith("cd ")]

    assert len(actions) == len(re.findall(r"^## \d", GUIDE, re.MULTILINE)) <= 8


def test_the_guide_lands_its_backlog(terminal):
    shop = terminal.home / "src/shop"
    shop.mkdir(parents=True)
    for name, text in SHOP.items():
        (shop / name).write_text(text)
    terminal.run(f"(cd {shop} && git init -b main && git add . && git commit -m 'Open the shop')")

    for command, shown in steps():
        if command == "gateraft dev":
            printed = terminal.leave_running(command, until="The page is at")
        else:
            printed = terminal.run(command)
        assert shows(printed, shown), f"$ {command}\n{printed}\nThe guide shows:\n{shown}"

    titles = re.findall(r'^title = "(.*)"$', GUIDE, re.MULTILINE)
    landed = terminal.run("git log --format=%s main").splitlines()
    assert len(titles) == 12 and sorted(landed) == sorted([*titles, "Open the shop"])
    assert "Ran 12 tests" in terminal.run("make test")
    assert terminal.run("git status --short") == "?? backlog.toml\n?? gateraft.toml\n"
