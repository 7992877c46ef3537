"""Calls that go on to the next replica when one does not answer."""

import itertools
import os
import time
from collections.abc import Callable
from typing import Any

import grpc

ENDPOINTS = os.environ.get("GATERAFT_ENDPOINTS", "127.0.0.1:7420").split(",")
TOKEN = os.environ.get("GATERAFT_TOKEN")
METADATA = [("authorization", f"Bearer {TOKEN}")] if TOKEN else []
CHANNELS = [grpc.insecure_channel(endpoint) for endpoint in ENDPOINTS]
PATIENCE_SECONDS = 60
WORTH_REPEATING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def call(stub: Callable[[grpc.Channel], Any], method: str, request: object) -> Any:
    """A write must carry a request id or an attempt's token, so that a repeat does no harm."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    channels = itertools.cycle(CHANNELS)
    while True:
        try:
            return getattr(stub(next(channels)), method)(request, metadata=METADATA, timeout=5)
        except grpc.RpcError as error:
            if error.code() not in WORTH_REPEATING or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
