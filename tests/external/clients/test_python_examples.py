"""examples/python, with code that is generated as its README says."""

import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, eventually

CONFIG = """
[agent]
run = 'if grep -q "no flaw wanted" "$GATERAFT_PROMPT_FILE"; then rm flaw; else touch flaw; fi; date > work'
[[gate]]
name = 'qa'
check = [{ name = 'tests', run = 'echo no flaw wanted; ! test -e flaw' }]
[[gate]]
name = 'secops'
[[gate.check]]
name = 'scan'
run = 'touch "$TEST_FOLDER/scanning"; until test -e "$TEST_FOLDER/go"; do test -d "$TEST_FOLDER" || exit; sleep 0.1; done'
"""


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    top = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "proto/gateraft/v1", top / "proto/gateraft/v1")
    folder = shutil.copytree(ROOT / "examples/python", top / "examples/python")
    lines = (folder / "README.md").read_text().splitlines()
    generate = next(line for line in lines if "protoc" in line).removeprefix("python")
    subprocess.run(["sh", "-c", f'"$0"{generate}', sys.executable], cwd=folder, check=True)
    return folder


def test_they_pass_mypy(examples):
    subprocess.run([sys.executable, "-m", "mypy"], cwd=examples, check=True)


def test_a_task_is_corrected_and_approved_through_the_loss_of_the_leader(cluster, examples):
    cluster.start()
    cluster.apply(CONFIG)
    worker, person = cluster.with_token("py1", "worker"), cluster.with_token("me", "operator")
    client = [sys.executable, examples / "client.py"]
    cluster.spawn("py1", sys.executable, examples / "worker.py", "py1", env=worker)
    cluster.spawn("client", *client, "shop", "vat", "Add VAT", env=person)
    try:
        eventually((cluster.folder / "scanning").exists)
        cluster.kill(cluster.leader())
    finally:
        (cluster.folder / "go").touch()

    assert cluster.processes["client"].wait(60) == 0
    task = cluster.task("vat")
    verdicts = [(each["gate"], each["verdict"]) for each in task["verdicts"]]
    assert verdicts == [("qa", "changes_requested"), ("qa", "approved"), ("secops", "approved")]
    assert [each["outcome"] for each in task["attempts"]] == ["accepted"] * 5
    assert cluster.git("-C", "shop.git", "rev-parse", "gateraft/vat") == task["commit"]
    told = (cluster.folder / "client.log").read_text().splitlines()
    assert [line.split(":")[0] for line in told] == [each["kind"] for each in task["events"]]

    cluster.push("mine", "change", "By a person.\n")
    flags = ["shop", "mine", "My change", "--branch", "mine"]
    assert cluster.execute(*client, *flags, env=person).returncode == 0
    assert cluster.task("mine")["commit"] == cluster.git("rev-parse", "HEAD")

    # This worker made the commit and makes no diffs, so the next one is asked.
    cluster.start_worker()
    eventually(lambda: cluster.call("task", "diff", "shop", "vat").returncode == 0)
    cluster.run("worker", "drain", "w1")
    assert cluster.processes["w1"].wait(60) == 0

    cluster.apply("[[gate]]\nname = 'qa'\ncheck = [{ name = 'tests', run = 'false' }]")
    flags[1] = "refused"
    assert cluster.execute(*client, *flags, env=person).returncode == 3

    cluster.run("worker", "drain", "py1")
    assert cluster.processes["py1"].wait(60) == 0
    assert cluster.run("cluster", "status")["workers"] == []
