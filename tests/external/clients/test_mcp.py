"""`gateraft mcp`, driven by the protocol's official Python client."""

import json
import re
import socket
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from conftest import BINARY, ROOT
from mcp import Client, StdioServerParameters

# The agent writes its task's file. For `sloppy` it fails the gate at first, for `meddling` it
# raises a concern, and for `long` it gives a diff and a log that need several answers.
CONFIG = """
stack = true
task_budget_usd = 2
agent.run = '''
    echo "Writing $GATERAFT_TASK"
    echo '{"cost_usd": 0.25, "summary": "Wrote it."}' > "$GATERAFT_REPORT"
    case $GATERAFT_TASK in
        sloppy) if [ -e sloppy ]; then echo Tidy > sloppy; else echo TODO > sloppy; fi ;;
        meddling) echo "# $(date +%N)" >> gateraft.toml ;;
        long) yes 'Café au lait, 3 €' | head -n 6000 | tee long ;;
        *) cat "$GATERAFT_PROMPT_FILE" >> "$GATERAFT_TASK" ;;
    esac'''
[[gate]]
name = "qa"
check = [{ name = "tests", run = "! grep -s -H TODO sloppy" }]
"""

PLANNED = {"id", "title", "prompt", "after", "priority", "branch", "module"}
READING = {
    "list_projects": set(),
    "get_project_report": {"project", "days"},
    "list_tasks": {"project", "status", "page"},
    "get_task": {"project", "id"},
    "wait_for_tasks": {"project", "ids", "timeout_seconds"},
    "read_diff": {"project", "id", "offset"},
    "read_log": {"project", "id", "attempt", "offset"},
}
WRITING = {
    "plan_backlog": {"project", "tasks", "dry_run"},
    "submit_task": {"project", *PLANNED},
    "edit_task": {"project", "id", "title", "prompt", "after", "priority", "restart"},
    "request_changes": {"project", "id", "comment"},
    "cancel_task": {"project", "id"},
    "reopen_task": {"project", "id"},
}


class Assistant:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return self.portal.call(self.client.list_tools).tools

    def call(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def wait(self, *ids):
        """The status of each task, once none can go on."""
        answer = self.call("wait_for_tasks", ids=list(ids), timeout_seconds=150)
        assert answer["still_moving"] == 0, answer
        return {task["id"]: task["status"] for task in answer["tasks"]}

    def read_whole(self, tool, field, **arguments):
        pieces, offset = [], 0
        while offset is not None:
            answer = self.call(tool, offset=offset, **arguments)
            pieces.append(answer[field])
            offset = answer["next_offset"]
        return pieces


@contextmanager
def connect(cluster, **options):
    server = StdioServerParameters(
        command=str(BINARY), args=["mcp"], env=cluster.env, cwd=cluster.folder
    )
    client = Client(server, read_timeout_seconds=180, **options)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield Assistant(portal, client)


@pytest.fixture
def assistant(cluster):
    """It is started beside the project's config. No task starts until the test starts a worker."""
    cluster.start()
    cluster.apply(CONFIG)
    with connect(cluster) as assistant:
        yield assistant


def planned(task, **more):
    return {"id": task, "title": f"Add {task}", **more}


def submit_as_person(cluster, task, *flags):
    cluster.run("task", "submit", "--id", task, "--title", f"Add {task}", *flags)


def files_on_main(cluster):
    return cluster.git("-C", "shop.git", "ls-tree", "--name-only", "main").split()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_these_are_all_the_tools_and_their_arguments(cluster, mode):
    with connect(cluster, mode=mode) as assistant:
        tools = {tool.name: tool for tool in assistant.tools()}
        offers = assistant.client.server_capabilities.model_dump(exclude_none=True)
        assert "Only the user can merge" in assistant.client.instructions

    arguments = {name: set(it.input_schema.get("properties", {})) for name, it in tools.items()}
    entry = tools["plan_backlog"].input_schema["properties"]["tasks"]["items"]
    assert arguments == READING | WRITING and set(entry["properties"]) == PLANNED
    assert {name for name, it in tools.items() if it.annotations.read_only_hint} == set(READING)
    assert set(offers) == {"tools"}
    for name, tool in tools.items():
        described = [tool.description]
        described += [it.get("description") for it in tool.input_schema["properties"].values()]
        assert all(described), name


def test_the_manual_lists_each_tool_with_its_arguments():
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|", (ROOT / "docs/mcp.md").read_text(), re.MULTILINE)

    listed = {tool: set(re.findall(r"`(\w+)`", arguments)) for tool, arguments in rows}

    assert listed == {tool: names - {"project"} for tool, names in (READING | WRITING).items()}


def test_a_backlog_is_planned_mended_followed_and_read(cluster, assistant):
    tasks = [planned("cart", after=["money"]), planned("money", prompt="Cnets"), planned("sloppy")]

    preview = assistant.call("plan_backlog", tasks=tasks, dry_run=True)
    assert preview["added"] == 3 and assistant.call("list_tasks")["tasks"] == []
    assert assistant.call("plan_backlog", tasks=tasks) == {**preview, "dry_run": False}
    tasks[1]["prompt"] = "Cents"
    mended = assistant.call("plan_backlog", tasks=tasks)
    assert (mended["updated"], mended["unchanged"]) == (1, 2)
    assert mended["tasks"][0]["fields"] == ["prompt"]
    bare = [{"id": it["id"], "title": it["title"]} for it in tasks]
    assert assistant.call("plan_backlog", tasks=bare)["unchanged"] == 3
    assert assistant.call("submit_task", **planned("long"))["changed"]
    assert assistant.call("edit_task", id="cart", prompt="With wheels", priority=3)["changed"]
    assert assistant.call("wait_for_tasks", timeout_seconds=0)["still_moving"] == 4

    cluster.start_worker()
    assert assistant.wait() == dict.fromkeys(["cart", "long", "money", "sloppy"], "awaiting_user")

    sloppy = assistant.call("get_task", id="sloppy")
    assert [it["verdict"] for it in sloppy["verdicts"]] == ["changes_requested", "approved"]
    assert "sloppy:TODO" in sloppy["verdicts"][0]["findings"][0]["message"]
    assert sloppy["summary"] == "Wrote it." and "gateraft task merge" in sloppy["waiting_for"]
    attempts = [it["attempt"] for it in sloppy["attempts"]]
    logs = [assistant.call("read_log", id="sloppy", attempt=it)["log"] for it in attempts]
    assert "Writing sloppy" in logs[0] and "sloppy:TODO" in logs[1]
    assert assistant.call("read_log", id="sloppy")["attempt"] == attempts[-1]
    assert "+With wheels" in assistant.call("read_diff", id="cart")["diff"]
    diff = assistant.read_whole("read_diff", "diff", id="long")
    assert len(diff) == 3 and "".join(diff) == cluster.run("task", "diff", "long")["diff"]
    writing = assistant.call("get_task", id="long")["attempts"][0]["attempt"]
    log = assistant.read_whole("read_log", "log", id="long", attempt=writing)
    assert len(log) == 3 and "".join(log).count("Café au lait, 3 €\n") == 6000

    assert "restart" in assistant.refusal("edit_task", id="cart", prompt="With a horn")
    assistant.call("edit_task", id="cart", prompt="With a horn", restart=True)
    assert assistant.wait("cart") == {"cart": "awaiting_user"}
    assistant.call("request_changes", id="cart", comment="And a bell")
    assert assistant.wait("cart") == {"cart": "awaiting_user"}
    diff = assistant.call("read_diff", id="cart")["diff"]
    assert "With a horn" in diff and "And a bell" in diff

    assert assistant.call("cancel_task", id="long")["status"] == "cancelled"
    assert [it["id"] for it in assistant.call("list_tasks", status="cancelled")["tasks"]] == [
        "long"
    ]
    assistant.call("reopen_task", id="long")
    assert assistant.wait("long") == {"long": "awaiting_user"}
    assert assistant.call("list_projects")["projects"][0]["tasks"] == {"awaiting_user": 4}
    assert assistant.call("get_project_report")["gates"][0]["passed_first_try"] == 3
    assert files_on_main(cluster) == ["README"]


def test_a_mistake_is_a_tool_error_that_names_its_cause(assistant):
    assistant.call("submit_task", **planned("cart"))
    cycle = [planned("a", after=["b"]), planned("b", after=["a"])]

    for tool, arguments, cause in [
        ("get_task", {"id": "nope"}, 'no task "nope"'),
        ("get_task", {"id": "cart", "project": "blog"}, 'no project "blog"'),
        ("get_task", {}, "missing field `id`"),
        ("list_tasks", {"status": "finished"}, "finished"),
        ("get_project_report", {"days": 0}, "days"),
        ("wait_for_tasks", {"ids": ["nope"]}, 'no task "nope"'),
        ("read_diff", {"id": "cart"}, "no commit yet"),
        ("read_log", {"id": "cart"}, "no log yet"),
        ("read_log", {"id": "cart", "attempt": 7}, "no attempt 7"),
        ("submit_task", {"id": "cart", "title": "Another"}, "exists with other content"),
        ("submit_task", planned("a b"), '"a b"'),
        ("submit_task", planned("a", priority=1001), "priority"),
        ("submit_task", planned("a", after="cart"), "expected a sequence"),
        ("plan_backlog", {"tasks": cycle}, "a after b after a"),
        ("plan_backlog", {"tasks": [planned("a"), planned("b", after=["c"])]}, 'no task "c"'),
        ("edit_task", {"id": "cart"}, "nothing to change"),
        ("edit_task", {"id": "cart", "title": ""}, "title"),
        ("request_changes", {"id": "cart", "comment": "More"}, "todo"),
        ("reopen_task", {"id": "cart"}, "todo"),
    ]:
        assert cause in assistant.refusal(tool, **arguments), (tool, arguments)

    assert [task["id"] for task in assistant.call("list_tasks")["tasks"]] == ["cart"]


def test_without_a_cluster_or_a_config_it_says_what_is_missing(cluster):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster.env["GATERAFT_ENDPOINTS"] = f"127.0.0.1:{closed.getsockname()[1]}"

        with connect(cluster) as assistant:
            assert "name the project" in assistant.refusal("list_tasks")
            assert "gateraft dev" in assistant.refusal("list_projects")


def test_with_a_viewers_token_it_only_reads(cluster, assistant):
    assistant.call("submit_task", **planned("cart"))
    cluster.env = cluster.with_token("reader", "viewer")

    with connect(cluster) as reader:
        assert reader.call("wait_for_tasks", timeout_seconds=0)["still_moving"] == 1
        assert reader.call("get_project_report")["tasks"] == 1
        assert "viewer" in reader.refusal("cancel_task", id="cart")


def test_no_extra_argument_gives_it_a_persons_powers(cluster, assistant):
    cluster.submit("cart")
    calls = {
        "plan_backlog": {"tasks": [planned("a")]},
        "submit_task": planned("a"),
        "edit_task": {"id": "cart", "priority": 1},
        "request_changes": {"id": "cart", "comment": "More"},
        "cancel_task": {"id": "cart"},
        "reopen_task": {"id": "cart"},
    }
    powers = {"merge": True, "budget_usd": 99, "accept_concerns": True, "allow_fork": True}
    before = cluster.task("cart")

    for name, value in powers.items():
        unknown = f"unknown field `{name}`"
        for tool in WRITING:
            assert unknown in assistant.refusal(tool, **calls[tool], **{name: value}), tool
        assert unknown in assistant.refusal("plan_backlog", tasks=[planned("a", **{name: value})])

    assert cluster.task("cart") == before and len(cluster.run("task", "list")) == 1


def test_a_task_that_it_changes_loses_the_persons_command_to_merge(cluster, assistant):
    changed = ["reworded", "retitled", "moved", "replanned", "rebranched", "reopened"]
    kept = ["hurried", "repeated", "reordered"]
    for task in changed + kept:
        submit_as_person(cluster, task, "--merge", "--budget-usd", "1")
    cluster.push("other", "other", "Unseen work.\n")

    assistant.call("edit_task", id="reworded", prompt="Something else")
    assistant.call("edit_task", id="retitled", title="Something else")
    assistant.call("edit_task", id="moved", after=["hurried"])
    assistant.call("cancel_task", id="reopened")
    assistant.call("reopen_task", id="reopened")
    assistant.call("edit_task", id="hurried", priority=5)
    plan = [planned("replanned", prompt="Something else"), planned("rebranched", branch="other")]
    plan += [planned("repeated"), planned("reordered", priority=5)]
    assistant.call("plan_backlog", tasks=plan)
    # Putting the old text back does not bring the command back.
    assistant.call("plan_backlog", tasks=[planned("replanned"), planned("retitled")])
    cluster.start_worker()

    statuses = assistant.wait(*changed, *kept)
    assert statuses == dict.fromkeys(changed, "awaiting_user") | dict.fromkeys(kept, "done")
    assert files_on_main(cluster) == ["README", *sorted(kept)]
    assert {cluster.task(task)["task_budget_micros"] for task in statuses} == {1_000_000}


def test_an_edit_lifts_no_budget_and_inherits_no_merge_or_accepted_concern(cluster, assistant):
    submit_as_person(cluster, "sloppy", "--budget-usd", "0.2")
    submit_as_person(cluster, "meddling", "--merge")
    submit_as_person(cluster, "cart")
    cluster.start_worker()
    stopped = {"sloppy": "blocked", "meddling": "awaiting_user", "cart": "awaiting_user"}
    assert assistant.wait() == stopped
    cluster.run("project", "pause")
    cluster.run("task", "merge", "cart")
    cluster.run("task", "merge", "meddling", "--accept-concerns")

    for task in stopped:
        assistant.call("edit_task", id=task, prompt="Something else", restart=True)
    assistant.call("cancel_task", id="sloppy")
    assistant.call("reopen_task", id="sloppy")
    replanned = [planned("sloppy", prompt="A third thing")]
    assert assistant.call("plan_backlog", tasks=replanned)["left_alone"] == 1
    cluster.run("project", "resume")

    assert assistant.wait() == stopped
    sloppy = cluster.task("sloppy")
    assert sloppy["blocked"]["origin"] == "budget"
    assert (sloppy["spent_micros"], sloppy["task_budget_micros"]) == (250_000, 200_000)
    assert "concern" in cluster.call("task", "merge", "meddling").stderr
    assert files_on_main(cluster) == ["README"]
