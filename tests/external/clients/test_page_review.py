"""The review queue, and the decisions on a task's page, in Chromium."""

import json

import pytest
from conftest import GATES, HOSTILE, assert_fits_a_phone, press
from playwright.sync_api import expect

# A task's id says what its agent does.
AGENT = """
cat "$GATERAFT_PROMPT_FILE" > "$GATERAFT_TASK.md"; date +%N >> "$GATERAFT_TASK.md"
cp "$TEST_FOLDER/summary" "$GATERAFT_REPORT"
case $GATERAFT_TASK in
risky) echo > gateraft.toml;;
asks) grep -q 'Answer: Up' asks.md || cp "$TEST_FOLDER/question" "$GATERAFT_REPORT";;
esac
"""
HELD_GATES = GATES.replace(
    "! cat flawed.md", 'while test -e "$TEST_FOLDER/hold"; do sleep 0.1; done; ! cat flawed.md'
)
SETTINGS = f"stack = true\nmax_gate_corrections = 0\nagent.run = '''{AGENT}'''\n{HELD_GATES}"


@pytest.fixture
def morning(shop):
    for key in ["question", "summary"]:
        report = {key: f"The {key}: {HOSTILE}", "cost_usd": 0.25}
        (shop.folder / key).write_text(json.dumps(report))
    shop.apply(SETTINGS)
    return shop


def approve(cluster, *tasks):
    for task in tasks:
        cluster.submit(task, task.capitalize())
    return [cluster.await_status(task, "awaiting_user")["commit"] for task in tasks]


def row(page, task):
    return page.locator(f"[id='task-shop/{task}']")


def titles(page, section):
    return page.locator(f"#{section} .title")


def type_keys(page, *keys):
    page.wait_for_load_state()
    for key in keys:
        page.keyboard.press(key)


def test_one_button_lands_what_is_ready_in_all_projects_and_leaves_the_rest(morning, page):
    (morning.folder / "blog.toml").write_text(f"project = 'blog'\nrepo = 'shop.git'\n{SETTINGS}")
    morning.run("project", "apply", "blog.toml")
    morning.run("task", "submit", "blog", "--id", "feed", "--title", HOSTILE)
    for task in ["cart", "flawed", "risky", "asks"]:
        morning.submit(task, task.capitalize())
    for task, below in [("coupon", "cart"), ("above", "risky")]:
        morning.submit(task, task, after=[below])
    page.goto(morning.url)

    expect(titles(page, "closer-look")).to_have_text(["Asks", "Risky", "Flawed"])
    expect(titles(page, "ready")).to_have_text([HOSTILE, "Cart", "coupon", "above"])
    for words in [f"The summary: {HOSTILE}", "2 checks", "$0.25"]:
        expect(row(page, "cart")).to_contain_text(words)
    expect(row(page, "asks")).to_contain_text(f"The question: {HOSTILE}")
    expect(row(page, "risky")).to_contain_text("gateraft.toml")
    expect(row(page, "above")).to_contain_text("It stands on risky")
    expect(page).to_have_title("(7) Review · gateraft")

    morning.push("main", "other", "")
    (morning.folder / "hold").touch()
    page.set_viewport_size({"width": 390, "height": 800})
    press(page, "Merge all 3 ready")
    expect(page.get_by_role("dialog").locator("bdi")).to_have_text([HOSTILE, "Cart", "coupon"])
    press(page.get_by_role("dialog"), "Merge")

    line = page.get_by_label("Tasks in line").get_by_role("link")
    expect(line).to_have_text(["feed", "cart", "coupon"])
    assert_fits_a_phone(page)
    (morning.folder / "hold").unlink()
    expect(titles(page, "landed")).to_have_count(3)
    expect(page.locator("#merge-line")).to_be_empty()
    assert [morning.task(it)["status"] for it in ["risky", "above"]] == ["awaiting_user"] * 2


def test_the_queue_is_worked_through_by_keys(morning, page):
    morning.submit("asks", "Asks")
    approve(morning, "risky", "cart", "login", "vat")
    morning.await_status("asks", "blocked")
    page.goto(morning.url)

    type_keys(page, "?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()
    type_keys(page, "a", "Escape", "j", "j", "x", "m")
    expect(row(page, "risky")).to_be_focused()
    expect(page.locator("#toast")).to_contain_text("needs a closer look")
    expect(page.locator(".entry :checked")).to_have_count(0)

    type_keys(page, "j", "x", "j", "j", "x", "k", "s")
    page.keyboard.type("mask a jinx")
    type_keys(page, "Escape")
    page.reload()
    expect(page.locator("#merge-selected")).to_have_text("Merge 2 selected")
    expect(row(page, "login")).to_contain_text("1 unsent comment")

    type_keys(page, "m", "Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(titles(page, "ready")).to_have_text(["Login"])
    (morning.folder / "hold").touch()
    type_keys(page, "j", "r")
    page.keyboard.type("Up.")
    type_keys(page, "Control+Enter")
    expect(row(page, "risky")).to_be_focused()
    type_keys(page, "j", "s")
    expect(page.get_by_label("What should change")).to_have_value("mask a jinx")
    type_keys(page, "Control+Enter")
    expect(row(page, "risky")).to_be_focused()

    (morning.folder / "hold").unlink()
    expect(titles(page, "ready")).to_have_text(["Asks", "Login"])
    expect(titles(page, "landed")).to_have_count(2)
    commit = morning.task("login")["commit"]
    assert "mask a jinx" in morning.git("-C", "shop.git", "show", f"{commit}:login.md")
    type_keys(page, "a")
    expect(page.locator(".entry :checked")).to_have_count(2)
    type_keys(page, "Enter")
    expect(page.locator("h1")).to_contain_text("Risky")


def test_a_commit_that_was_not_seen_is_neither_selected_nor_merged(morning, page):
    _, seen = approve(morning, "cart", "vat")
    page.goto(morning.url)
    type_keys(page, "a", "m")

    morning.run("task", "request-changes", "shop", "vat", "--comment", "Again.")
    expect(page.locator(f"[id='task-shop/vat']:not([data-commit='{seen}'])")).to_be_attached()
    type_keys(page, "Enter")

    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("shop/vat")
    assert [morning.task(it)["status"] for it in ["cart", "vat"]] == ["awaiting_user"] * 2
    type_keys(page, "Escape")
    expect(page.get_by_label("Select Cart")).to_be_checked()
    expect(page.get_by_label("Select Vat")).not_to_be_checked()


def test_a_decision_on_a_task_leads_to_the_next_and_the_last_back_to_the_queue(morning, page):
    approve(morning, "cart", "login", "vat")
    page.goto(morning.url)

    def press_and_arrive(keys, title):
        type_keys(page, *keys)
        expect(page.locator("h1")).to_contain_text(title)

    press_and_arrive(["j", "Enter"], "Cart")
    press_and_arrive("j", "Login")
    expect(page.locator("#place")).to_contain_text("2 of 3")
    press_and_arrive("k", "Cart")
    press_and_arrive(["m", "Enter"], "Login")
    expect(page.locator("#toast")).to_have_text("In the merge line: Cart")
    press_and_arrive(["s", "N", "o", "Control+Enter"], "Vat")
    press_and_arrive(["m", "Enter"], "Review")
    expect(titles(page, "landed")).to_have_count(2)
    expect(titles(page, "ready")).to_have_text(["Login"])


def test_the_merge_of_a_stacked_task_leads_to_the_one_below_it(morning, page):
    morning.submit("cart", HOSTILE)
    morning.submit("risky", "Risky", after=["cart"])
    morning.await_status("risky", "awaiting_user")
    page.goto(f"{morning.board}/tasks/risky")

    type_keys(page, "m")
    page.get_by_role("dialog").get_by_role("link", name=HOSTILE).click()
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    type_keys(page, "m", "Enter")
    expect(page.locator("h1")).to_have_text("Review")
    type_keys(page, "j", "Enter")
    expect(page.locator("h1")).to_contain_text("Risky")
    type_keys(page, "m")
    expect(page.get_by_role("dialog")).not_to_contain_text("merged first")
    type_keys(page, "Space", "Enter")

    expect(titles(page, "landed")).to_have_count(2)


def test_a_task_is_given_a_priority_and_a_budget_and_is_edited_and_reopened(shop, page):
    page.goto(shop.board)
    press(page, "New task")
    for label, text in [("Title", "Add VTA"), ("Priority", "7"), ("Budget", "4")]:
        page.get_by_role("dialog").get_by_label(label).fill(text)
    press(page, "Submit")
    expect(page.locator("h1")).to_have_text("Add VTA Ready to merge")
    expect(page.locator("#spend")).to_contain_text("of $4.00")
    before = shop.task("add-vta")
    assert before["priority"] == 7

    type_keys(page, "e")
    page.get_by_label("Priority").fill("-2")
    page.get_by_label("Budget in USD").fill("much")
    press(page, "Save")
    expect(page.locator("#edit .refusal")).to_contain_text("amount of dollars")
    page.get_by_label("Budget in USD").fill("6.5")
    press(page, "Save")
    expect(page.locator("#spend")).to_contain_text("of $6.50")
    after = shop.task("add-vta")
    assert (after["priority"], after["commit"]) == (-2, before["commit"])

    press(page, "Edit")
    page.get_by_label("Title").fill("Add VAT")
    page.get_by_label("What the agent should do").fill("The rate is 20%.")
    press(page, "Save")
    expect(page.locator("#edit .refusal")).to_contain_text("restart")
    page.get_by_label("Restart the task").check()
    press(page, "Save")
    expect(page.locator("#changes")).to_contain_text("The rate is 20%.")

    press(page, "Cancel task")
    press(page, "Cancel the task")
    press(page, "Reopen")
    press(page, "Reopen the task")
    expect(page.locator("h1")).to_have_text("Add VAT Ready to merge")
