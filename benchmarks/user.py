"""A person with a home folder and a checkout, who runs `init` and `dev` and submits branches."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PROJECT = "shop"
BASE = "main"
# The variables that lead to tools, mirrors and certificates. No others reach a command.
KEPT_VARIABLES = re.compile(
    r"PATH|LANG|PYENV_ROOT|GO(ROOT|PROXY|FLAGS|SUMDB)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE"
    r"|(PIP|UV|RUSTUP|SSL_CERT|NPM_CONFIG|CARGO_HTTP|CARGO_NET)_\w+|(HTTPS?|NO)_PROXY",
    re.IGNORECASE,
)
MIRROR_SETTINGS = [".config/pip/pip.conf", ".config/uv/uv.toml", ".cargo/config.toml", ".npmrc"]
# These settings turn off telemetry and checks for updates.
QUIET_SETTINGS = {
    ".config/go/telemetry/mode": "off",
    ".config/go/env": "GOTOOLCHAIN=local\n",
    ".npmrc": "\nupdate-notifier=false\naudit=false\nfund=false\n",
    ".gitconfig": "[user]\nname = bench\nemail = bench@gateraft.invalid\n",
}

Task = dict[str, Any]


class CommandFailed(Exception):
    pass


class User:
    def __init__(self, gateraft: Path, folder: Path) -> None:
        self.binary = str(gateraft.resolve())
        self.folder = folder
        self.home = folder / "home"
        self.checkout = self.home / PROJECT
        self.config = self.checkout / "gateraft.toml"
        self.checkout.mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self.variables = {
            "RUSTUP_HOME": str(Path.home() / ".rustup"),
            **{name: it for name, it in os.environ.items() if KEPT_VARIABLES.fullmatch(name)},
            "HOME": str(self.home),
            "GATERAFT_ENDPOINTS": self.address,
            "GIT_CONFIG_NOSYSTEM": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        for name in MIRROR_SETTINGS:
            if (Path.home() / name).is_file():
                append(self.home / name, (Path.home() / name).read_text())
        for name, text in QUIET_SETTINGS.items():
            append(self.home / name, text)

    def run(
        self,
        *command: str,
        folder: Path | None = None,
        variables: dict[str, str] | None = None,
        statuses: tuple[int, ...] = (0,),
    ) -> str:
        """Runs a command, by default in the checkout, and returns its output."""
        done = subprocess.run(
            command,
            cwd=folder or self.checkout,
            env=self.variables | (variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode not in statuses:
            output = (done.stdout + done.stderr)[-3000:]
            raise CommandFailed(f"{' '.join(command)} exited with {done.returncode}:\n{output}")
        return done.stdout.strip()

    def git(self, *args: str, folder: Path | None = None) -> str:
        return self.run("git", *args, folder=folder)

    def gateraft(self, *args: str) -> str:
        return self.run(self.binary, *args)

    def clone(self, source: Path) -> None:
        self.git("clone", "--quiet", "--no-tags", str(source.resolve()), ".")
        self.git("switch", "--force-create", BASE)
        self.git("remote", "remove", "origin")

    def commit(self, message: str, folder: Path | None = None) -> None:
        self.git("add", "--all", folder=folder)
        self.git("commit", "--message", message, folder=folder)

    def init(self) -> None:
        self.config.unlink(missing_ok=True)
        self.gateraft("init", "--agent", "none")

    def qa_commands(self) -> list[str]:
        checks = tomllib.loads(self.config.read_text())["gate"][0]["check"]
        return [check["run"] for check in checks if "run" in check]

    @contextmanager
    def started(self, *args: str, log: Path | None = None) -> Iterator["subprocess.Popen[str]"]:
        """Keeps a gateraft command running. Without a log, its output is a pipe."""
        with open(log or os.devnull, "w") as file:
            process = subprocess.Popen(
                [self.binary, *args],
                cwd=self.checkout,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=file if log else subprocess.PIPE,
                stderr=file,
                text=True,
            )
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    @contextmanager
    def dev(self) -> Iterator[None]:
        log = self.folder / "dev.log"
        flags = [f"--listen={self.address}", "--http=127.0.0.1:0", f"--data-dir={self.folder}/data"]
        with self.started("dev", *flags, log=log) as process:
            deadline = time.monotonic() + 120
            while "Serving the project" not in log.read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise CommandFailed(f"gateraft dev did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield

    def submit(self, branch: str) -> Task:
        """Sends a branch through the gates as a task of the same name, and returns that task."""
        self.gateraft(
            "task", "submit", PROJECT, "--id", branch, "--title=A change", "--branch", branch
        )
        return self.wait(branch)

    def cancel(self, name: str) -> None:
        self.gateraft("task", "cancel", PROJECT, name)

    def wait(self, name: str) -> Task:
        wait = [self.binary, "task", "wait", PROJECT, name, "--timeout=30m"]
        self.run(*wait, statuses=(0, 3, 4))
        task: Task = json.loads(self.gateraft("task", "show", PROJECT, name, "--json"))
        return task


@contextmanager
def new_user(gateraft: Path) -> Iterator[User]:
    folder = Path(tempfile.mkdtemp(prefix="gateraft-bench-")).resolve()
    try:
        yield User(gateraft, folder)
    finally:
        # Go makes its modules read-only.
        subprocess.run(["chmod", "-R", "u+w", folder], check=False, capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


def append(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as output:
        output.write(text)


def why_not_approved(task: Task) -> str:
    """The task's findings, or else why it is blocked or what it waits for."""
    findings = [it["message"] for verdict in task["verdicts"] for it in verdict["findings"]]
    return "\n".join(findings) or str(task["blocked"] or task["waiting_for"] or "")
