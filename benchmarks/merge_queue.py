"""Lands many changes with gateraft and with mergetrain, and prints the figures as a table.

Each trial has a fresh bare remote with the same branches. Each branch adds its own file to the same
base commit, and the suite sleeps. In the case `clash`, two changes pass alone and fail together.
The systems take turns, and what each says that it landed is checked against the remote.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mergetrain_driver
from merge_trial import SUITE_COMMAND, SUITE_SECONDS, Changes, Remote, Trial, WrongOutcome, counting
from user import PROJECT, User, new_user

CONFIG = """
project = "{project}"
repo = "{repo}"
gate = [{{ name = "qa", check = [{{ name = "suite", run = "{suite}" }}] }}]
"""
# A task with one of these statuses is in no gate and in no merge line.
AT_REST = {"awaiting_user", "done", "changes_requested", "blocked", "cancelled"}
COLUMNS = [
    "Changes",
    "Case",
    "System",
    "Seconds",
    "Suite times",
    "Suite runs",
    "Landed",
    "Enqueueing, s",
]
NOTES = """
A suite time is {suite} s. Suite runs are those that started while the clock ran.
gateraft has 4 slots, and each of its tasks has passed the gate alone before the clock starts. Its
clock runs from the first `task merge` until no task is in the merge line.
mergetrain's clock covers only `daemon --once`, from its start to its exit, and stops at {limit:g} s.
Its `enqueue` commands come before that, and their time is in the last column alone."""


def statuses(user: User) -> dict[str, str]:
    tasks = json.loads(user.gateraft("task", "list", PROJECT, "--json"))
    return {task["id"]: task["status"] for task in tasks}


def await_rest(user: User, deadline: float) -> dict[str, str]:
    """Waits until each task is at rest, and returns their statuses."""
    while True:
        found = statuses(user)
        busy = [name for name, status in found.items() if status not in AT_REST]
        if not busy:
            return found
        left = deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError(f"gateraft has {len(busy)} tasks under way at the time limit.")
        wait = ["task", "wait", PROJECT, max(busy), f"--timeout={int(left) + 1}s"]
        user.run(user.binary, *wait, statuses=(0, 3, 4))


def merge_all(user: User, changes: Changes, limit: float) -> None:
    merge = subprocess.run(
        [user.binary, "task", "merge", PROJECT, "--all", "--wait"],
        cwd=user.checkout,
        env=user.variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=limit,
        check=False,
    )
    found = set(statuses(user).values())
    if not found <= {"done", "changes_requested"} or (merge.returncode == 0) != (found == {"done"}):
        raise WrongOutcome(
            f"The merge exited with {merge.returncode}, and the tasks are {sorted(found)}:\n"
            f"{merge.stdout}{merge.stderr}"
        )


def merge_each(user: User, changes: Changes, limit: float) -> None:
    deadline = time.monotonic() + limit
    for branch in changes.branches:
        user.gateraft("task", "merge", PROJECT, branch)
    await_rest(user, deadline)


@dataclass(frozen=True)
class Case:
    title: str
    merge: Callable[[User, Changes, float], None]
    clash: bool
    beside_peer: bool


CASES = {
    "all": Case("One command for all", merge_all, clash=False, beside_peer=True),
    "each": Case("A command for each", merge_each, clash=False, beside_peer=False),
    "clash": Case("Two fail together", merge_all, clash=True, beside_peer=True),
}


def land(user: User, changes: Changes, case: Case, limit: float) -> Trial:
    remote = Remote(user, changes)
    user.config.write_text(CONFIG.format(project=PROJECT, repo=remote.path, suite=SUITE_COMMAND))
    with user.dev():
        for branch in changes.branches:
            flags = [f"--id={branch}", f"--title=Add {branch}", f"--branch={branch}"]
            user.gateraft("task", "submit", PROJECT, *flags)
        gated = await_rest(user, time.monotonic() + 60 + 10 * len(changes.branches))
        if gated != dict.fromkeys(changes.branches, "awaiting_user"):
            raise WrongOutcome(f"Not every change passed the gate alone: {gated}")
        changes.counter.reset()

        began = time.monotonic()
        case.merge(user, changes, limit)
        seconds, runs = time.monotonic() - began, changes.counter.runs

        ended = statuses(user)
    landed = {name for name, status in ended.items() if status == "done"}
    remote.verify_files(landed)
    remote.verify_commits(landed)
    if left := {it: ended[it] for it in ended.keys() - landed - changes.clashing}:
        raise WrongOutcome(f"gateraft did not land {left}.")
    return Trial(seconds, runs, len(landed))


def spread(values: list[float], digits: int = 0) -> str:
    """The median, and the lowest and highest if they differ."""
    low, middle, high = (
        f"{value:,.{digits}f}" for value in (min(values), statistics.median(values), max(values))
    )
    return middle if low == high else f"{middle} ({low} to {high})"


def figures(trials: list[Trial]) -> list[str]:
    seconds = spread([it.seconds for it in trials], 1)
    suite_times = spread([it.seconds / SUITE_SECONDS for it in trials], 1)
    if stopped := sum(it.stopped for it in trials):
        seconds += f", stopped unfinished at the limit in {stopped} of {len(trials)}"
        suite_times = f"at least {suite_times}"
    enqueueing = [it.enqueue_seconds for it in trials if it.enqueue_seconds is not None]
    return [
        seconds,
        suite_times,
        spread([it.suite_runs for it in trials]),
        spread([it.landed for it in trials]),
        spread(enqueueing, 1) if enqueueing else "",
    ]


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--gateraft", type=Path, required=True, help="the binary to measure")
    add("--mergetrain", default="mergetrain", help="the peer's program (the one on the PATH)")
    add("--no-peer", action="store_true", help="measure gateraft alone")
    add("--only", nargs="+", choices=CASES, default=list(CASES), help="the cases (all three)")
    add("--sizes", nargs="+", type=int, default=[20, 200], help="numbers of changes (20 200)")
    add("--rounds", type=int, default=1, help="trials of each system for each row (1)")
    add("--limit", type=float, default=600, help="the most seconds on one trial's clock (600)")
    args = parser.parse_args()
    if args.rounds < 1 or args.limit <= 0:
        parser.error("--rounds and --limit must be more than 0")
    if min(args.sizes) < 3:
        parser.error("each of --sizes must be at least 3")
    if not args.no_peer:
        program = shutil.which(args.mergetrain)
        if not program:
            parser.error(f"{args.mergetrain} was not found: give --mergetrain or --no-peer")
        args.mergetrain = str(Path(program).absolute())
    return args


def compare(args: argparse.Namespace, changes: Changes, case: Case) -> None:
    ours, theirs = [], []
    for _ in range(args.rounds):
        with new_user(args.gateraft) as user:
            ours.append(land(user, changes, case, args.limit))
        if case.beside_peer and not args.no_peer:
            with new_user(args.gateraft) as user:
                theirs.append(mergetrain_driver.land(args.mergetrain, user, changes, args.limit))
    for system, trials in [("gateraft", ours), ("mergetrain", theirs)]:
        if trials:
            row(str(len(changes.branches)), case.title, system, *figures(trials))


def main() -> None:
    args = arguments()
    row(*COLUMNS)
    print("|---" * len(COLUMNS) + "|", flush=True)
    with counting() as counter:
        for size in args.sizes:
            for case in (CASES[name] for name in args.only):
                with new_user(args.gateraft) as author:
                    compare(args, Changes(author, size, case.clash, counter), case)
    print(NOTES.format(suite=SUITE_SECONDS, limit=args.limit))


if __name__ == "__main__":
    main()
