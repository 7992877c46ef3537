"""Submits a task, and prints its events until it needs a person."""

import argparse
import sys
import uuid

import grpc
from cluster import call
from gateraft.v1 import task_pb2 as pb
from gateraft.v1.task_pb2_grpc import TaskServiceStub

AT_REST = {"awaiting_user": 0, "done": 0, "blocked": 3, "changes_requested": 3, "cancelled": 3}


def follow(name: pb.TaskRef) -> int:
    seen = 0
    while True:
        request = pb.GetTaskRequest(task=name, wait_after_event=seen)
        task: pb.Task = call(TaskServiceStub, "GetTask", request).task
        for event in task.events:
            if event.number > seen:
                # A message may hold an agent's text, and `!r` keeps that from steering a terminal.
                print(f"{event.kind}: {event.message!r}", flush=True)
                seen = event.number
        if task.status in AT_REST:
            return AT_REST[task.status]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for word in ["project", "id", "title"]:
        parser.add_argument(word)
    parser.add_argument("--branch", help="gate this, in place of the agent's first draft")
    args = parser.parse_args()
    name = pb.TaskRef(project=args.project, id=args.id)
    request = pb.SubmitTaskRequest(
        request_id=str(uuid.uuid4()), task=name, title=args.title, branch=args.branch
    )
    call(TaskServiceStub, "SubmitTask", request)
    return follow(name)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except grpc.RpcError as error:
        sys.exit(f"error: {error.details()}")
