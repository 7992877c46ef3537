"""From a signal that ends or freezes etcd's leader to the next write, on three members."""

import http.client
import json
import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import common

# A write that waits on the dead leader is never answered, so short tries find the first moment.
TRY_SECONDS = 0.02
WRITE = {"key": "aw==", "value": "dg=="}


def call(port, path, request, seconds=1):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=seconds)
    try:
        connection.request("POST", f"/v3/{path}", json.dumps(request))
        answer = connection.getresponse()
        return json.load(answer) if answer.status == 200 else None
    except OSError:
        return None
    finally:
        connection.close()


def leader_at_rest(ports):
    views = [call(port, "maintenance/status", {}) for port in ports]
    if all(views) and len({(view.get("leader"), view["raftIndex"]) for view in views}) == 1:
        leading = (view.get("leader") == view["header"]["member_id"] for view in views)
        return next((port for port, leads in zip(ports, leading, strict=True) if leads), None)
    return None


def failovers(parent, trials, timers, signal):
    """The time of each trial, in ms. `timers` are flags for etcd."""
    ports = common.free_ports(6)
    peers = {
        port: f"http://127.0.0.1:{peer}" for port, peer in zip(ports[:3], ports[3:], strict=True)
    }
    with tempfile.TemporaryDirectory(dir=parent) as folder, ExitStack() as stack:

        def start(port):
            own = f"http://127.0.0.1:{port}"
            command = [
                *["etcd", f"--name={port}", f"--data-dir={folder}/{port}", *timers],
                *[f"--listen-client-urls={own}", f"--advertise-client-urls={own}"],
                f"--listen-peer-urls={peers[port]}",
                f"--initial-advertise-peer-urls={peers[port]}",
                "--initial-cluster=" + ",".join(f"{name}={url}" for name, url in peers.items()),
            ]
            return stack.enter_context(common.running(command, Path(folder, "log")))

        members = {port: start(port) for port in peers}

        def trial():
            common.wait_for("etcd's election", lambda: leader_at_rest(peers))
            time.sleep(random.uniform(0.4, 0.7))
            leader = common.wait_for("etcd's rest", lambda: leader_at_rest(peers))
            survivor = next(port for port in peers if port != leader)
            began = time.monotonic()
            members[leader].send_signal(signal)
            common.wait_for(
                "a write to etcd", lambda: call(survivor, "kv/put", WRITE, TRY_SECONDS), pause=0.001
            )
            took = time.monotonic() - began
            members[leader].kill()
            members[leader].wait()
            members[leader] = start(leader)
            return took * 1000

        return [trial() for _ in range(trials)]
