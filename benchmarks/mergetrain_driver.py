"""mergetrain lands the changes: each is enqueued from its worktree, and the daemon runs once."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from merge_trial import SUITE_COMMAND, Changes, Remote, Trial, WrongOutcome
from user import PROJECT, CommandFailed, User

# All else is at its default. mergetrain has no telemetry and no check for updates to turn off.
CONFIG = f"""
version: 2
project:
  name: {PROJECT}
gates:
  - name: suite
    run: {SUITE_COMMAND}
"""


def run_daemon(mergetrain: str, user: User, log: Path, limit: float) -> bool:
    """Returns whether the daemon had to be stopped at the time limit."""
    with log.open("w") as output:
        daemon = subprocess.Popen(
            [mergetrain, "daemon", "--once"],
            cwd=user.checkout,
            env=user.variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        # The daemon exits with 1 if a change did not land.
        if (status := daemon.wait(limit)) not in (0, 1):
            raise CommandFailed(f"mergetrain's daemon exited with {status}:\n{log.read_text()}")
    except subprocess.TimeoutExpired:
        return True
    finally:
        if daemon.poll() is None:
            # After a gentler signal, the daemon would first finish its train.
            os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()
    return False


def land(mergetrain: str, user: User, changes: Changes, limit: float) -> Trial:
    remote = Remote(user, changes)
    (user.checkout / ".mergetrain.yaml").write_text(CONFIG)
    for branch in changes.branches:
        user.git("worktree", "add", str(user.home / branch), branch)
    log = user.folder / "daemon.log"
    changes.counter.reset()

    began = time.monotonic()
    for branch in changes.branches:
        flags = ["--auto", f"--task={branch}", f"--branch={branch}"]
        user.run(mergetrain, "enqueue", *flags, folder=user.home / branch)
    enqueued = time.monotonic()
    stopped = run_daemon(mergetrain, user, log, limit)
    seconds, runs = time.monotonic() - enqueued, changes.counter.runs

    status = user.run(mergetrain, "status", "--json", f"--limit={len(changes.branches)}")
    outcomes = {job["branch"]: job["outcome"] for job in json.loads(status)["recent_jobs"]}
    landed = {branch for branch in changes.branches if outcomes[branch] == "deployed"}
    remote.verify_files(landed)
    if not stopped and (left := set(changes.branches) - landed - changes.clashing):
        raise WrongOutcome(f"mergetrain did not land {sorted(left)}:\n{log.read_text()}")
    return Trial(seconds, runs, len(landed), enqueued - began, stopped)
