"""A real gate step on a warm repository, beside `git worktree add` and `remove`."""

import json
import random
import subprocess
import time
from contextlib import contextmanager

import common

FILES = 5_000
CONFIG = """
project = "shop"
repo = "origin.git"
gate = [
  { name = "qa", check = [{ name = "nothing", run = "true" }] },
  { name = "secops", check = [{ name = "nothing", run = "true" }] },
]
"""


def git(folder, *args):
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@gateraft.invalid"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def make_repository(folder):
    """Files of about 4 KB, 25 in a folder."""
    shop, words = folder / "shop", random.Random(1)
    for number in range(FILES):
        file = shop / f"part{number // 25}" / f"file{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(words.randbytes(1_400).hex("\n", 30) + "text\n" * 240)
    git(shop, "init", "--initial-branch=main")
    git(shop, "add", ".")
    git(shop, "commit", "--message=Open the shop")
    git(folder, "clone", "--bare", "--no-local", "shop", "origin.git")
    return shop


@contextmanager
def project(gateraft, folder, config):
    """Starts a replica and a worker with this project. Yields a caller of commands, and the worker."""
    (folder / "gateraft.toml").write_text(config)
    [port] = common.free_ports(1)
    ours = [gateraft, f"--endpoints=127.0.0.1:{port}"]
    serve = [
        gateraft,
        "serve",
        "--name=n1",
        f"--data-dir={folder}/n1",
        f"--listen=127.0.0.1:{port}",
    ]
    work = [*ours, "worker", "--name=w1", f"--work-dir={folder}/w1"]

    def run(*args):
        return subprocess.run([*ours, *args], cwd=folder, check=True, capture_output=True).stdout

    with (
        common.running(serve, folder / "n1.log"),
        common.running(work, folder / "w1.log") as worker,
    ):
        run("project", "apply", "gateraft.toml")
        yield run, worker


def times(gateraft, folder, rounds):
    """For each round, in ms: a step of ours, and git's two commands.

    A step is half of the time from a branch's submission until the worker has removed the second
    gate's folder. So it includes the fetch, both pushes, the log and the command line.
    """
    shop = make_repository(folder)

    def step(name):
        (shop / "change").write_text(name)
        git(shop, "add", "change")
        git(shop, "commit", "--message=Change it")
        git(shop, "push", "../origin.git", f"HEAD:refs/heads/{name}")
        began = time.monotonic()
        run("task", "submit", "shop", "--id", name, "--title", name, "--branch", name)
        task = json.loads(run("task", "wait", "shop", name, "--json"))
        steps = folder / "w1" / "steps"
        common.wait_for("the clean-up", lambda: not any(steps.iterdir()), pause=0.002)
        assert len(task["attempts"]) == len(task["verdicts"]) == 2
        return (time.monotonic() - began) * 1000 / 2

    def plain():
        began = time.monotonic()
        git(folder / "origin.git", "worktree", "add", "--detach", folder / "plain", "main")
        git(folder / "origin.git", "worktree", "remove", folder / "plain")
        return (time.monotonic() - began) * 1000

    with project(gateraft, folder, CONFIG) as (run, _):
        # The first round warms both.
        return [(step(f"t{number}"), plain()) for number in range(rounds + 1)][1:]
