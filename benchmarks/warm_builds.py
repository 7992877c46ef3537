"""A gate step with `init`'s config, beside the same commands by hand in a warm checkout.

    python3 benchmarks/warm_builds.py GATERAFT CHECKOUT...

Each round appends a comment to a source file, and times that change through the gates and by hand.
The two take turns at going first. A step lasts from its `assigned` event to its `approved` event.
Events are stamped in whole seconds, so their times are taken as `gateraft watch` prints them.
"""

import argparse
import json
import queue
import re
import statistics
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from user import BASE, PROJECT, CommandFailed, User, append, new_user, why_not_approved

COMMENTS = {".rs": "//", ".go": "//", ".js": "//", ".mjs": "//", ".ts": "//", ".py": "#"}
TEST = re.compile(r"(^|/)(tests?|__tests__)/|(^|[/._-])tests?\.\w+$|(^|/)test_")
AUXILIARY = re.compile(r"(^|/)(_?examples?|docs?|bench\w*|fuzz|testdata|vendor|dist)/|\.min\.")
FIRST, SOURCE, WITH_TEST, MERGED = "first step", "source", "source and test", "moving base"


@dataclass(frozen=True)
class Round:
    """The times of one change, in seconds."""

    variant: str
    qa: float
    secops: float
    by_hand: float


class Events:
    """The events that `gateraft watch` prints, each with the time at which it came."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.arrived: queue.Queue[tuple[float, str]] = queue.Queue()
        threading.Thread(target=self.read, args=[lines], daemon=True).start()

    def read(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.arrived.put((time.monotonic(), line))

    def time_of(self, task: str, kind: str) -> float:
        """Drops events up to the task's next one of this kind, and returns its time."""
        while True:
            arrived, line = self.arrived.get(timeout=60)
            event = json.loads(line)
            if event["type"] == f"task.{kind}" and event["data"]["task"] == task:
                return arrived

    def next_step(self, task: str) -> float:
        assigned = self.time_of(task, "assigned")
        return self.time_of(task, "approved") - assigned


def files_to_change(user: User) -> tuple[str, str]:
    """The largest source file and the largest test file of its language.

    If the tests are all inside source files, the source file stands for both.
    """
    names = user.git("ls-files", "-z").strip("\0").split("\0")
    code = [it for it in names if Path(it).suffix in COMMENTS and not AUXILIARY.search(it)]
    code.sort(key=lambda name: -(user.checkout / name).stat().st_size)
    source = next(name for name in code if not TEST.search(name))
    tests = (it for it in code if TEST.search(it) and Path(it).suffix == Path(source).suffix)
    return source, next(tests, source)


class Bench:
    def __init__(self, user: User, events: Events) -> None:
        self.user = user
        self.events = events
        self.own = user.home / "by-hand"
        user.git("clone", "--quiet", ".", str(self.own))

    def make_branch(self, branch: str, files: Iterable[str]) -> None:
        self.user.git("switch", "--create", branch)
        for name in files:
            append(
                self.user.checkout / name, f"\n{COMMENTS[Path(name).suffix]} This is {branch}.\n"
            )
        self.user.git("commit", "--all", "--message=Add a comment")
        self.user.git("switch", BASE)

    def by_hand(self, branch: str) -> float:
        git = self.user.git
        base, commit = git("rev-parse", BASE, branch).split()
        git("fetch", "--quiet", "origin", folder=self.own)
        git("checkout", "--force", "--detach", commit, folder=self.own)
        variables = {"GATERAFT_BASE_COMMIT": base, "GATERAFT_COMMIT": commit}
        commands = self.user.qa_commands()
        began = time.monotonic()
        for command in commands:
            self.user.run("sh", "-c", command, folder=self.own, variables=variables)
        return time.monotonic() - began

    def through_gates(self, branch: str) -> tuple[float, float]:
        task = self.user.submit(branch)
        if task["status"] != "awaiting_user":
            raise CommandFailed(f"{branch} is {task['status']}:\n{why_not_approved(task)}")
        return self.events.next_step(branch), self.events.next_step(branch)

    def merge(self, branch: str) -> None:
        self.user.gateraft("task", "merge", PROJECT, branch)
        task = self.user.wait(branch)
        if task["status"] != "done":
            raise CommandFailed(f"{branch} did not merge:\n{why_not_approved(task)}")

    def round(self, number: int, variant: str, files: Iterable[str]) -> Round:
        branch = f"change-{number}"
        self.make_branch(branch, files)
        if number % 2:
            by_hand = self.by_hand(branch)
            qa, secops = self.through_gates(branch)
        else:
            qa, secops = self.through_gates(branch)
            by_hand = self.by_hand(branch)
        if variant == MERGED:
            self.merge(branch)
        else:
            self.user.cancel(branch)
        return Round(variant, qa, secops, by_hand)


def measure(gateraft: Path, checkout: Path, count: int) -> list[Round]:
    """The first round, which also warms the user's checkout, and `count` rounds of each variant."""
    with new_user(gateraft) as user:
        user.clone(checkout)
        user.init()
        source, test = files_to_change(user)
        print(f"{checkout.name}: changing {source} and {test}", file=sys.stderr)
        # The base has not yet moved in the first round that merges, so there is one more of those.
        variants = [FIRST, *[SOURCE] * count, *[WITH_TEST] * count, *[MERGED] * (count + 1)]
        with user.dev(), user.started("watch", "--json", "--cursor=oldest") as watch:
            assert watch.stdout
            bench = Bench(user, Events(watch.stdout))
            return [
                bench.round(number, variant, {source, test} if variant == WITH_TEST else {source})
                for number, variant in enumerate(variants)
            ]


def table(name: str, rounds: list[Round]) -> str:
    first = rounds[0]
    columns = ["QA median", "QA highest", "SecOps highest", "by hand", "limit"]
    lines = [
        f"{name}: the first QA step took {first.qa:.2f} s, and by hand {first.by_hand:.2f} s",
        f"  {'':16}" + "".join(f"{column:>16}" for column in columns) + "  within it",
    ]
    for variant in (SOURCE, WITH_TEST, MERGED):
        own = [it for it in rounds if it.variant == variant]
        qa, secops = [it.qa for it in own], max(it.secops for it in own)
        by_hand = statistics.median(it.by_hand for it in own)
        limit = 2 * by_hand + 1
        figures = [statistics.median(qa), max(qa), secops, by_hand, limit]
        verdict = "yes" if max(*qa, secops) <= limit else "no"
        lines.append(
            f"  {variant:16}" + "".join(f"{it:14.2f} s" for it in figures) + f"  {verdict}"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("gateraft", type=Path, help="the binary to measure")
    parser.add_argument("checkout", type=Path, nargs="+", help="a git repository to clone")
    parser.add_argument("--rounds", type=int, default=5, help="rounds of each variant (5)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write each round's times there")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    measured = {}
    for checkout in args.checkout:
        rounds = measure(args.gateraft, checkout, args.rounds)
        print(table(checkout.name, rounds), flush=True)
        measured[checkout.name] = [asdict(it) for it in rounds]
        if args.json:
            args.json.write_text(json.dumps(measured, indent=2) + "\n")


if __name__ == "__main__":
    main()
