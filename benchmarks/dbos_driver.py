"""A task as a DBOS workflow of three steps, on one PostgreSQL server with its default syncs."""

import glob
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import common

# Processes, and threads in each.
CONCURRENCIES = [(1, 1), (1, 4), (1, 16), (2, 1), (2, 2), (2, 4), (2, 16), (4, 1), (4, 4)]


@contextmanager
def server(folder):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    [port] = common.free_ports(1)
    data = folder / "postgres"
    data.mkdir()
    # PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    if user:
        folder.chmod(0o711)
        shutil.chown(data, user)

    def run(program, *args):
        command = [f"{programs}/{program}", "--pgdata", data, *args]
        subprocess.run(command, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "--auth=trust", "--username=bench")
    options = f"-p {port} -h 127.0.0.1 -k {data} -N 200"
    run("pg_ctl", "--options", options, "--log", data / "log", "start")
    try:
        yield f"postgresql://bench@127.0.0.1:{port}/bench"
    finally:
        run("pg_ctl", "--mode=immediate", "stop")


def main(address, threads, seconds):
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": address, "log_level": "ERROR"})

    @DBOS.step()
    def step(name):
        return name

    @DBOS.workflow()
    def task():
        for name in ["dev", "qa", "secops"]:
            step(name)
        return "awaiting_user"

    def loop(until):
        times = []
        while (start := time.monotonic()) < until:
            # A direct call is DBOS's quickest way: it takes no queue and no polling.
            assert task() == "awaiting_user"
            times.append(time.monotonic() - start)
        return times

    DBOS.launch()
    loop(time.monotonic() + 0.5)
    began = common.await_start()
    with ThreadPoolExecutor(threads) as pool:
        each = list(pool.map(loop, [began + seconds] * threads))
    common.finish(began, each)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
