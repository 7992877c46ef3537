"""What the peers' drivers share: ports, processes, waiting, and running load from several processes."""

import json
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@contextmanager
def running(command, log, **options):
    with open(log, "a") as output:
        process = subprocess.Popen(command, **{"stdout": output, "stderr": output} | options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(what, attempt, seconds=60, pause=0.05):
    """Calls `attempt` until it gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if result := attempt():
            return result
        time.sleep(pause)
    raise TimeoutError(f"{what} did not happen in {seconds} s")


def succeeds(*command):
    return subprocess.run(command, check=False, capture_output=True).returncode == 0


def drive(script, address, processes, concurrency, seconds):
    """Runs a peer's load in several processes, which start measuring together."""
    command = [sys.executable, script, address, str(concurrency), str(seconds)]
    children = []
    try:
        for _ in range(processes):
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            children.append(child)
            if child.stdout.readline() != "ready\n":
                raise RuntimeError(f"{script} did not start")
        for child in children:
            print(file=child.stdin, flush=True)
        results = [json.loads(child.stdout.readline()) for child in children]
    finally:
        for child in children:
            child.kill()
            child.wait()
    times = [each for result in results for each in result["times"]]
    return {
        "tasks_per_second": len(times) / max(result["seconds"] for result in results),
        "median_ms": statistics.median(times) * 1000,
    }


def await_start():
    """The driven process's half of `drive`. Returns the time of the start."""
    print("ready", flush=True)
    input()
    return time.monotonic()


def finish(began, each_loops_times):
    times = [took for loop in each_loops_times for took in loop]
    print(json.dumps({"seconds": time.monotonic() - began, "times": times}), flush=True)
