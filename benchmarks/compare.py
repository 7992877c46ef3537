"""Measures gateraft and its peers in turns, and prints medians, spread and ratios as a table."""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import chart
import common
import dbos_driver
import draft_cost
import etcd_driver
import gate_overhead
import temporal_driver

SECONDS = 8
# Flags of `gateraft bench`.
FULL_LOAD = "--in-flight=2000 --workers=2 --slots=1000"
ONE_TASK = "--in-flight=1 --workers=1 --tasks=400"
SMALL = "--in-flight=10000 --workers=100 --slots=4"
LARGE = "--in-flight=100000 --workers=1000 --slots=4"
OUR_TIMERS = ["--heartbeat-interval=30", "--election-timeout=150"]


def spread(values, digits=0):
    low, middle, high = (
        f"{value:,.{digits}f}" for value in (min(values), statistics.median(values), max(values))
    )
    return f"{middle} ({low} to {high})"


def ratio(ours, theirs):
    return f"{statistics.median(ours) / statistics.median(theirs):,.2f}"


def row(figure, ours, peer="", times=""):
    print(f"| {figure} | {ours} | {peer} | {times} |", flush=True)


def megabytes(count):
    return f"{count / 1e6:,.0f}"


class Comparison:
    def __init__(self, gateraft, folder, rounds):
        self.gateraft, self.folder, self.rounds = gateraft, folder, rounds
        self.charted = {}

    def bench(self, flags):
        command = [self.gateraft, "bench", *flags.split(), f"--dir={self.folder}", "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def rate(self, flags, seconds=SECONDS):
        return self.bench(f"{flags} --tasks=1 --duration={seconds}s")["tasks_per_second"]

    def peer(self, module, concurrencies, seconds):
        """Each call has a new server, and none runs while gateraft is measured."""
        with (
            tempfile.TemporaryDirectory(dir=self.folder) as folder,
            module.server(Path(folder)) as address,
        ):
            return [
                common.drive(module.__file__, address, *each, seconds) for each in concurrencies
            ]

    def best_concurrency(self, module):
        tried = self.peer(module, module.CONCURRENCIES, 3)
        rates = [round(result["tasks_per_second"]) for result in tried]
        by_concurrency = dict(zip(module.CONCURRENCIES, rates, strict=True))
        print(f"{module.__name__}: {by_concurrency}", file=sys.stderr)
        return max(by_concurrency, key=by_concurrency.get)

    def speed(self):
        peers = {"DBOS": dbos_driver, "Temporal's development server": temporal_driver}
        best = {name: self.best_concurrency(module) for name, module in peers.items()}
        ours, singly, our_ms = [], [], []
        rates, times = ({name: [] for name in peers} for _ in range(2))
        for _ in range(self.rounds):
            ours.append(self.rate(FULL_LOAD))
            our_ms.append(self.bench(ONE_TASK)["task"]["median_ms"])
            for name, module in peers.items():
                idle, loaded = self.peer(module, [(1, 1), best[name]], SECONDS / 2)
                rates[name].append(loaded["tasks_per_second"])
                times[name].append(idle["median_ms"])
            singly.append(self.rate(f"{FULL_LOAD} --batch=1"))
        for figure, own, theirs, digits in [
            ("Tasks a second, submitted up to 100 in a call", ours, rates, 0),
            ("The same, with a call for each", singly, {"DBOS": rates["DBOS"]}, 0),
            ("One task on an idle cluster, ms", our_ms, times, 1),
        ]:
            for name, peer in theirs.items():
                row(
                    figure, spread(own, digits), f"{name}: {spread(peer, digits)}", ratio(own, peer)
                )
        self.charted["Tasks a second (more is better)"] = {
            "gateraft, batched submissions": ours,
            "gateraft, a call for each": singly,
            **rates,
        }
        self.charted["One task, ms"] = {"gateraft": our_ms, **times}

    def failover(self):
        signals = {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}
        timers = {"etcd": [], "etcd at our timers": OUR_TIMERS}
        ours = {name: [] for name in [*signals, "term"]}
        etcd = {name: {peer: [] for peer in timers} for name in signals}
        for _ in range(20):
            for name, times in ours.items():
                trial = self.bench(f"failover --signal={name} --trials=1")
                times.append(trial["failover"]["median_ms"])
                for peer, theirs in etcd.get(name, {}).items():
                    theirs += etcd_driver.failovers(self.folder, 1, timers[peer], signals[name])
        for name, fate in [("kill", "killed"), ("stop", "frozen")]:
            figure, own = f"Leader SIG{name.upper()} to the next dispatch, ms", ours[name]
            for peer, theirs in etcd[name].items():
                row(figure, spread(own), f"{peer}: {spread(theirs)}", ratio(own, theirs))
            title = f"Leader {fate} to next dispatch or write, ms"
            self.charted[title] = {"gateraft": own, **etcd[name]}
        term = ours["term"]
        row("The same for SIGTERM", spread(term), "our SIGKILL", ratio(term, ours["kill"]))

    def scale(self):
        turns = [(self.rate(LARGE, 15), self.rate(SMALL, 15)) for _ in range(self.rounds)]
        large, small = zip(*turns, strict=True)
        figure = "Tasks a second with 100,000 open tasks and 1,000 workers"
        row(figure, spread(large), f"10,000 and 100: {spread(small)}", ratio(large, small))

    def memory(self):
        for waiting, flags in [
            ("`awaiting_user`", "--tasks=100000"),
            ("queued, and 1,000 workers", f"{LARGE} --tasks=1"),
        ]:
            run = self.bench(flags)
            peak = megabytes(run["peak_memory_bytes"])
            row(f"A replica's most memory with 100,000 tasks {waiting}, MB", peak)
        row("The same when empty", megabytes(run["empty_memory_bytes"]))

    def snapshots(self):
        for load, flags in [("full load", FULL_LOAD), ("1,500 tasks/s", "--rate=1500 --batch=1")]:
            run = self.bench(f"{flags} --tasks=100000")
            during, usual = ([run[key]["p99_ms"]] for key in ["write_in_snapshot", "write"])
            figure = f"p99 of a write during the leader's snapshot, at {load}, ms"
            row(figure, f"{during[0]:.1f}", f"otherwise: {usual[0]:.1f}", ratio(during, usual))

    def gate(self):
        ours, git = zip(*gate_overhead.times(self.gateraft, self.folder, 10), strict=True)
        figure = "A real gate step on 5,000 files, ms"
        row(figure, spread(ours), f"`git worktree add`, `remove`: {spread(git)}", ratio(ours, git))

    def drafts(self):
        (folder := self.folder / "drafts").mkdir()
        ours, git = zip(*draft_cost.times(self.gateraft, folder, 8), strict=True)
        figure = "A draft on 5,000 files, ms of processor time"
        row(figure, spread(ours), f"`git add`, `commit`, `push`: {spread(git)}", ratio(ours, git))
        shares = [ms / 10 / draft_cost.SECONDS_BETWEEN_DRAFTS for ms in ours]
        row("As a share of the run's time, %", spread(shares, 1))

    def soak(self):
        run = self.bench(f"{FULL_LOAD} --tasks=1000000 --duration=10m --retention=5s")
        figure = f"Elections; rescues, in {run['seconds']:.0f} s of full load"
        row(
            f"{figure} ({run['tasks']:,} tasks, each also marked done)",
            f"{run['elections']}; {run['rescues']}",
        )
        samples, fifth = run["samples"], len(run["samples"]) // 5
        for name in ["memory", "disk"]:
            parts = (samples[part * fifth :][:fifth] for part in range(5))
            peaks = (max(sample[f"{name}_bytes"] for sample in part) for part in parts)
            row(f"Most {name} in each fifth of that run, MB", ", ".join(map(megabytes, peaks)))


def main():
    parts = ["speed", "failover", "scale", "memory", "snapshots", "gate", "drafts", "soak"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateraft", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dir", help="a folder on the disk to measure")
    parser.add_argument("--chart", help="an SVG or PNG file for the parts speed and failover")
    args = parser.parse_args()
    row("Figure", "gateraft", "Beside", "Ratio")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        # PostgreSQL's user must get through it.
        Path(folder).chmod(0o711)
        comparison = Comparison(args.gateraft.resolve(), Path(folder), args.rounds)
        for part in args.only:
            getattr(comparison, part)()
    if args.chart and comparison.charted:
        chart.draw(comparison.charted, args.chart)


if __name__ == "__main__":
    main()
