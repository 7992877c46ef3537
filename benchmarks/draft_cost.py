"""What saving drafts costs on 5,000 files, beside `git add`, `commit` and `push` of the same edits."""

import os
import resource
import time
from pathlib import Path

import common
import gate_overhead
from gate_overhead import git

SECONDS_BETWEEN_DRAFTS = 25
# It changes one more file each second.
AGENT = """echo began; n=0
while :; do date +%N >> part$((n % 200))/file$((n % 200 * 25)).txt; n=$((n + 1)); sleep 1; done"""
CONFIG = f"""
project = "shop"
repo = "origin.git"
agent.run = '''{AGENT}'''
gate = [{{ name = "secops", check = [{{ name = "secrets", builtin = "secrets" }}] }}]
"""


def processor_seconds(process):
    """The time of a process, and of those of its descendants that have ended."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def plain_git(shop):
    """The processor time in which git saves as many edits as one draft holds."""
    for number in range(SECONDS_BETWEEN_DRAFTS):
        with (shop / f"part{number}/file{number * 25}.txt").open("a") as file:
            print(time.time(), file=file)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    git(shop, "add", "--all")
    git(shop, "commit", "--message=Draft")
    git(shop, "push", "../origin.git", "HEAD:refs/heads/plain")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def times(gateraft, folder, rounds):
    """For each 25 s of one run, in ms of processor time: all that the worker uses, and git's commands."""
    shop = gate_overhead.make_repository(folder)
    with gate_overhead.project(gateraft, folder, CONFIG) as (run, worker):
        run("task", "submit", "shop", "--id=t1", "--title=Edit")
        common.wait_for("its attempt", lambda: b"assigned" in run("task", "show", "shop", "t1"))
        common.wait_for("the agent", lambda: b"\nbegan" in run("task", "logs", "shop", "t1"))
        # So each interval has one draft in its middle.
        time.sleep(SECONDS_BETWEEN_DRAFTS / 2)
        used = [processor_seconds(worker)]
        for _ in range(rounds):
            time.sleep(SECONDS_BETWEEN_DRAFTS)
            used.append(processor_seconds(worker))
        assert run("task", "logs", "shop", "t1").count(b"saved the draft") == rounds
    return [((used[n + 1] - used[n]) * 1000, plain_git(shop) * 1000) for n in range(rounds)]
