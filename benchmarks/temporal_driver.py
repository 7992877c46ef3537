"""A task as a Temporal workflow of three activities, on the development server with a file."""

import asyncio
import sys
import time
import uuid
from contextlib import contextmanager
from datetime import timedelta

import common
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

# Processes, and workflows in flight in each.
CONCURRENCIES = [(1, 1), (1, 4), (1, 16), (1, 64), (2, 16)]


@contextmanager
def server(folder):
    [port] = common.free_ports(1)
    address = f"127.0.0.1:{port}"
    command = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
    with common.running([*command, f"--db-filename={folder}/temporal.db"], folder / "temporal.log"):
        health = ["temporal", "operator", "cluster", "health", "--address", address]
        common.wait_for("Temporal's start", lambda: common.succeeds(*health))
        yield address


@activity.defn
async def step(name: str) -> str:
    return name


@workflow.defn
class Task:
    @workflow.run
    async def run(self) -> str:
        for name in ["dev", "qa", "secops"]:
            await workflow.execute_activity(step, name, start_to_close_timeout=timedelta(minutes=1))
        return "awaiting_user"


async def main(address, in_flight, seconds):
    client = await Client.connect(address)
    queue = str(uuid.uuid4())

    async def loop(until):
        times = []
        while (start := time.monotonic()) < until:
            status = await client.execute_workflow(Task.run, id=str(uuid.uuid4()), task_queue=queue)
            assert status == "awaiting_user"
            times.append(time.monotonic() - start)
        return times

    runner = UnsandboxedWorkflowRunner()
    async with Worker(
        client, task_queue=queue, workflows=[Task], activities=[step], workflow_runner=runner
    ):
        await loop(time.monotonic() + 0.5)
        began = common.await_start()
        each = await asyncio.gather(*(loop(began + seconds) for _ in range(in_flight)))
        common.finish(began, each)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
