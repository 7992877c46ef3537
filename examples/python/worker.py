"""A worker with one slot. Its one argument is its name."""

import itertools
import queue
import secrets
import sys
import threading
import time

import grpc
from cluster import CHANNELS, METADATA, call
from gateraft.v1 import worker_pb2 as pb
from gateraft.v1.worker_pb2_grpc import WorkerServiceStub
from steps import Attempt

UNANSWERED_HEARTBEATS = 3
# The cluster gives this worker only steps that need nothing else.
CAPABILITIES = ["step.dev", "step.gate", "agent.run", "check.run"]


class Worker:
    def __init__(self, name: str) -> None:
        self.id = pb.WorkerId(name=name, incarnation=secrets.randbits(64))
        self.attempts: list[Attempt] = []
        self.last_assigned = 0
        self.interval_seconds = 0.5
        self.sent = self.acknowledged = 0

    def register(self) -> None:
        request = pb.RegisterWorkerRequest(worker=self.id, slots=1)
        while True:
            request.replaces = call(WorkerServiceStub, "RegisterWorker", request).holder
            if request.replaces == self.id.incarnation:
                return

    def heartbeat(self) -> pb.SessionRequest:
        self.sent += 1
        held = [pb.HeldAttempt(token=it.assignment.token) for it in self.attempts if it.is_alive()]
        beat = pb.Heartbeat(worker=self.id, sequence=self.sent, held=held)
        beat.capabilities.extend(CAPABILITIES)
        return pb.SessionRequest(heartbeat=beat)

    def hold_session(self, channel: grpc.Channel) -> None:
        """Returns once the worker is drained."""
        up: queue.Queue[pb.SessionRequest | None] = queue.Queue()
        down = WorkerServiceStub(channel).Session(iter(up.get, None), metadata=METADATA)
        self.acknowledged = self.sent

        def beat() -> None:
            while down.is_active() and self.sent - self.acknowledged <= UNANSWERED_HEARTBEATS:
                up.put(self.heartbeat())
                time.sleep(self.interval_seconds)
            down.cancel()
            up.put(None)

        threading.Thread(target=beat, daemon=True).start()
        for message in down:
            match message.WhichOneof("message"):
                case "heartbeat_ack" if message.heartbeat_ack.drained:
                    return
                case "heartbeat_ack":
                    self.acknowledged = message.heartbeat_ack.sequence
                    self.interval_seconds = message.heartbeat_ack.interval_ms / 1000
                case "assignment" if message.assignment.token.sequence > self.last_assigned:
                    self.last_assigned = message.assignment.token.sequence
                    attempt = Attempt(message.assignment)
                    attempt.start()
                    self.attempts = [it for it in self.attempts if it.is_alive()] + [attempt]
                case "revoked":
                    for attempt in self.attempts:
                        if attempt.assignment.token == message.revoked:
                            attempt.stop()
                case "read":
                    reply = pb.ReadReply(id=message.read.id, error="it only runs steps")
                    up.put(pb.SessionRequest(read_reply=reply))
        raise ConnectionError("the replica ended the session")

    def run(self) -> None:
        self.register()
        for channel in itertools.cycle(CHANNELS):
            try:
                return self.hold_session(channel)
            except grpc.RpcError as error:
                if error.code() in (
                    grpc.StatusCode.UNAUTHENTICATED,
                    grpc.StatusCode.PERMISSION_DENIED,
                ):
                    raise
                if error.code() == grpc.StatusCode.NOT_FOUND:
                    self.register()
            except ConnectionError:
                pass
            time.sleep(0.1)

    def sign_off(self) -> None:
        for attempt in self.attempts:
            attempt.stop()
            attempt.join()
        call(WorkerServiceStub, "SignOff", pb.SignOffRequest(worker=self.id))


if __name__ == "__main__":
    worker = Worker(sys.argv[1])
    try:
        worker.run()
    except KeyboardInterrupt:
        pass
    worker.sign_off()
