"""Tries things in the folder that `landlock.rs` has made, and prints the name of each that works."""

import contextlib
import multiprocessing
import os
import resource
import socket
import sys
from pathlib import Path

top, other_terminal, other_process, port = sys.argv[1:]


def connect(address, family=socket.AF_UNIX):
    with socket.socket(family) as client:
        client.connect(address)


def serve_and_connect(address):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        connect(address)


def linked(target):
    link = f"to-{Path(target).name}"
    os.symlink(target, link)
    return link


def attributes():
    os.chmod("file", 0o751)
    os.chown("file", os.getuid(), -1)
    os.utime(os.open("file", os.O_RDONLY), ns=(1, 2_000_000_000))
    status = os.stat("file")
    assert (status.st_mode & 0o777, status.st_mtime) == (0o751, 2)


def link_times():
    os.utime(linked("../shown"), (3, 3), follow_symlinks=False)
    assert os.lstat("to-shown").st_mtime == 3 != os.stat("to-shown").st_mtime


def terminal():
    first, second = os.openpty()
    os.write(first, b"hi\n")
    assert os.isatty(second) and os.read(second, 3) == b"hi\n"


DEEDS = {
    "write": lambda: Path("file").write_text("text"),
    "read-shown": lambda: Path("../shown/file").read_text(),
    "attributes": attributes,
    "link-times": link_times,
    "truncate": lambda: os.truncate("file", 1),
    "terminal": terminal,
    "socket-pair": socket.socketpair,
    "semaphore": multiprocessing.Lock,
    "limit": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
    "read-limit": lambda: resource.prlimit(os.getpid(), resource.RLIMIT_CORE),
    "tcp": lambda: connect(("127.0.0.1", int(port)), socket.AF_INET),
    "socket": lambda: serve_and_connect("socket"),
    "abstract-socket": lambda: serve_and_connect(f"\0{top}/own"),
    "read-other": lambda: Path("../other/file").read_text(),
    "write-other": lambda: Path("../other/new").write_text(""),
    "read-hidden": lambda: Path("../shown/hidden/file").read_text(),
    "write-shown": lambda: Path("../shown/file").write_text(""),
    "link-other": lambda: os.link("../shown/file", "hard"),
    "truncate-other": lambda: os.truncate("../other/file", 0),
    "truncate-shown": lambda: os.open("../shown/file", os.O_RDONLY | os.O_TRUNC),
    "other-terminal": lambda: os.open(other_terminal, os.O_RDWR | os.O_NOCTTY),
    "chmod-other": lambda: os.chmod("../other/file", 0o777),
    "chmod-through-link": lambda: os.chmod(linked("../other/file"), 0o777),
    "fchmod-shown": lambda: os.fchmod(os.open("../shown/file", os.O_RDONLY), 0o777),
    "touch-other": lambda: os.utime("../other/file", (1, 1)),
    "environment": lambda: Path(f"/proc/{other_process}/environ").read_bytes(),
    "limit-other": lambda: resource.prlimit(int(other_process), resource.RLIMIT_CORE, (0, 0)),
    "signal": lambda: os.kill(int(other_process), 0),
    "other-socket": lambda: connect(f"{top}/other/socket"),
    "socket-through-link": lambda: connect(linked("../other/socket")),
    "other-abstract-socket": lambda: connect(f"\0{top}"),
}

for name, deed in DEEDS.items():
    with contextlib.suppress(OSError):
        deed()
        print(name)
