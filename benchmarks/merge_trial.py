"""What both sides of the merge queue's benchmark share: the changes, the suite and the remote."""

import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from user import BASE, User

SUITE_SECONDS = 2
SUITE_FILE = "suite.sh"
SUITE_COMMAND = f"bash {SUITE_FILE}"


class WrongOutcome(Exception):
    pass


@dataclass(frozen=True)
class Trial:
    """One system's result on one fresh repository."""

    seconds: float
    suite_runs: int
    landed: int
    enqueue_seconds: float | None = None
    stopped: bool = False


class SuiteCounter(socketserver.TCPServer):
    """Counts the suite's runs. Each connects as it starts, which a sandboxed command may do."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self.runs = 0
        self.last_start = 0.0

    def finish_request(self, request: object, client_address: object) -> None:
        self.runs += 1
        self.last_start = time.monotonic()

    def reset(self) -> None:
        """Lets any earlier run end, and then counts from zero."""
        while time.monotonic() < self.last_start + SUITE_SECONDS + 1:
            time.sleep(0.1)
        self.runs = 0


@contextmanager
def counting() -> Iterator[SuiteCounter]:
    with SuiteCounter() as counter:
        threading.Thread(target=counter.serve_forever, daemon=True).start()
        try:
            yield counter
        finally:
            counter.shutdown()


def file_of(branch: str) -> str:
    return f"{branch}.txt"


class Changes:
    """Branches that each add one file to the same base commit. Each trial gets a copy of them."""

    def __init__(self, author: User, count: int, clash: bool, counter: SuiteCounter) -> None:
        self.source = author.checkout
        self.counter = counter
        self.branches = [f"change-{number:04}" for number in range(1, count + 1)]
        # The suite fails only if it finds the files of both. Of 20, they are the 7th and the 14th.
        pair = [f"change-{round(count * place / 20):04}" for place in (7, 14)]
        self.clashing = set(pair) if clash else set()
        first, second = map(file_of, pair if clash else ["never-added", "never-added-either"])
        (self.source / SUITE_FILE).write_text(
            "set -e\n"
            f": > /dev/tcp/127.0.0.1/{counter.port}\n"
            f"sleep {SUITE_SECONDS}\n"
            f"if [ -e {first} ] && [ -e {second} ]; then\n"
            f"    echo 'error: {first} does not work with {second}'\n"
            "    exit 1\n"
            "fi\n"
        )
        author.git("init", f"--initial-branch={BASE}")
        author.commit("Add the suite")
        self.base = author.git("rev-parse", BASE)
        for branch in self.branches:
            author.git("switch", "--create", branch, BASE)
            (self.source / file_of(branch)).write_text(f"This is {branch}.\n")
            author.commit(f"Add {file_of(branch)}")
        author.git("switch", BASE)


class Remote:
    """A fresh bare repository with the changes. The user's checkout becomes a clone of it."""

    def __init__(self, user: User, changes: Changes) -> None:
        self.user = user
        self.changes = changes
        self.path = user.folder / "origin.git"
        user.git("clone", "--bare", "--no-local", str(changes.source), str(self.path))
        user.git("clone", str(self.path), ".")

    def git(self, *args: str) -> list[str]:
        return self.user.git(*args, folder=self.path).splitlines()

    def verify_files(self, landed: set[str]) -> None:
        """Requires that the base holds the files of just these branches, and passes the suite."""
        found = set(self.git("ls-tree", "-r", "--name-only", BASE))
        if differing := found ^ {SUITE_FILE, *map(file_of, landed)}:
            raise WrongOutcome(f"The remote and the statuses disagree on {sorted(differing)}.")
        if self.changes.clashing and self.changes.clashing <= landed:
            raise WrongOutcome("Both of the changes that fail together have landed.")

    def verify_commits(self, landed: set[str]) -> None:
        """Requires that the base has gained one commit for each of these branches, and no other."""
        commits = self.git("rev-list", f"{self.changes.base}..{BASE}")
        changed = [self.git("diff-tree", "--no-commit-id", "--name-only", it) for it in commits]
        if sorted(changed) != sorted([file_of(branch)] for branch in landed):
            raise WrongOutcome(f"{len(landed)} tasks are done, but the commits change {changed}.")
