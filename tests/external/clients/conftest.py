"""Real replicas for the tests that come from outside Rust: a browser, and the Python examples."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[3]
BINARY = os.environ.get("GATERAFT_BINARY", ROOT / "target/debug/gateraft")
NAMES = ["n1", "n2", "n3"]
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("GATERAFT_")},
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "test" for who in ["AUTHOR", "COMMITTER"]},
    **{f"GIT_{who}_EMAIL": "test@gateraft.invalid" for who in ["AUTHOR", "COMMITTER"]},
}

HOSTILE = """<img src=x onerror="document.title='owned'"> & 'café'"""
# A task's id says what its agent does.
AGENT = """
echo "working on $GATERAFT_TASK"; head -n 1 "$GATERAFT_PROMPT_FILE"
while test -e "$TEST_FOLDER/hold"; do sleep 0.1; done
echo "released"; echo '{"cost_usd": 0.75}' > "$GATERAFT_REPORT"
cat "$GATERAFT_PROMPT_FILE" > "$GATERAFT_TASK.md"; date +%N >> "$GATERAFT_TASK.md"
"""
GATES = """
[[gate]]
name = 'qa'
check = [{ name = 'tests', run = '! cat flawed.md' }]
[[gate]]
name = 'secops'
check = [{ name = 'secrets', builtin = 'secrets' }]
"""
CONFIG = f"max_gate_corrections = 1\nagent.run = '''{AGENT}'''\n{GATES}"

expect.set_options(timeout=60_000)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def assert_fits_a_phone(page):
    """Narrows the window, and asserts too that no `HOSTILE` text has become an element."""
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url
    assert page.locator("main img").count() == 0, page.url


def eventually(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def free_addresses(count):
    """Loopback addresses whose ports lie below those of outgoing connections and of the Rust tests."""
    for port in range(9000, 10000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield f"127.0.0.1:{port}"
        if (count := count - 1) == 0:
            return


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        addresses = list(free_addresses(2 * len(NAMES)))
        self.grpc = dict(zip(NAMES, addresses))
        self.http = dict(zip(NAMES, addresses[len(NAMES) :]))
        self.env = {**ENVIRONMENT, "GATERAFT_ENDPOINTS": ",".join(self.grpc.values())}
        self.env["TEST_FOLDER"] = str(folder)
        self.env["XDG_STATE_HOME"] = str(folder / "state")
        self.git("init", "--bare", "--initial-branch=main", "shop.git")
        self.git("init", "--initial-branch=main", ".")
        self.push("main", "README", "A shop.\n")

    def start(self, secured=False):
        if secured:
            self.run("cluster", "credentials", "keys", "--worker", "w1")
            self.env["GATERAFT_CREDENTIALS"] = "keys/operator"
        members = ",".join(f"{name}={at}" for name, at in self.grpc.items())
        for name in NAMES:
            flags = ["--listen", self.grpc[name], "--http", self.http[name], "--data-dir", name]
            flags += ["--credentials", "keys/replica"] if secured else []
            self.spawn(name, BINARY, "serve", "--name", name, "--initial-cluster", members, *flags)
        eventually(lambda: self.call("cluster", "status").returncode == 0)

    def start_worker(self, *flags):
        flags = ["--name", "w1", "--work-dir", "w1", "--pass-env", "TEST_FOLDER", *flags]
        # The tests' scripts write in the test's folder.
        flags += ["--sandbox", "none"]
        self.spawn("w1", BINARY, "worker", *flags)

    def sign_in_address(self, name):
        file = self.folder / "state/gateraft/tokens" / self.http[name]
        eventually(lambda: file.exists() and file.read_text())
        return self.run("page", "--http", self.http[name])["address"]

    def with_token(self, name, role):
        token = self.run("token", "create", name, "--role", role)["token"]
        return {**self.env, "GATERAFT_TOKEN": token}

    def spawn(self, name, *command, env=None):
        with open(self.folder / f"{name}.log", "w") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=self.folder, env=env or self.env, stdout=log, stderr=log
            )

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def execute(self, *command, env=None):
        options = {"capture_output": True, "text": True, "timeout": 180}
        return subprocess.run(command, cwd=self.folder, env=env or self.env, check=False, **options)

    def call(self, *args):
        return self.execute(BINARY, "--json", *args)

    def run(self, *args):
        ran = self.call(*args)
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    def git(self, *args):
        ran = self.execute("git", *args)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def push(self, branch, file, text):
        (self.folder / file).write_text(text)
        self.git("add", file)
        self.git("commit", "--message", "A change")
        self.git("push", "shop.git", f"HEAD:refs/heads/{branch}")

    def apply(self, config):
        (self.folder / "gateraft.toml").write_text(f"project = 'shop'\nrepo = 'shop.git'\n{config}")
        self.run("project", "apply", "gateraft.toml")

    def submit(self, task, title="A task", after=()):
        flags = [f"--after={earlier}" for earlier in after]
        self.run("task", "submit", "shop", "--id", task, "--title", title, *flags)

    def task(self, task):
        return self.run("task", "show", "shop", task)

    def await_status(self, task, status):
        eventually(lambda: self.task(task)["status"] == status)
        return self.task(task)

    def leader(self):
        return eventually(lambda: json.loads(self.call("cluster", "status").stdout)["leader"])

    def follower(self):
        leader = self.leader()
        return next(name for name in NAMES if name != leader)


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    for name in cluster.processes:
        cluster.kill(name)
        print(f"--- {name}\n{(tmp_path / f'{name}.log').read_text()[-2000:]}")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        assert program, "these tests need chromium"
        # No host name resolves to anything but this machine.
        names = "--host-resolver-rules=MAP rebound.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[names])


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 860})
    page, complaints = context.new_page(), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on(
        "console", lambda said: "Content Security" in said.text and complaints.append(said.text)
    )
    yield page
    context.close()
    assert complaints == []


@pytest.fixture
def shop(cluster, page):
    cluster.start()
    for name in NAMES:
        # This shares the page's cookies, and draws nothing.
        expect(page.request.get(cluster.sign_in_address(name))).to_be_ok()
    cluster.apply(CONFIG)
    cluster.start_worker()
    cluster.url = f"http://{cluster.http[cluster.follower()]}"
    cluster.board = f"{cluster.url}/projects/shop"
    return cluster
