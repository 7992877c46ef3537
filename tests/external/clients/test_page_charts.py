"""A project's graph and its report, in Chromium."""

import re

from conftest import GATES, HOSTILE, ROOT, assert_fits_a_phone
from playwright.sync_api import expect

# Each run costs 50 cents. The task `flawed` never passes, and `late` passes once it is corrected.
AGENT = """
echo '{"cost_usd": 0.5}' > "$GATERAFT_REPORT"
date +%N >> "$GATERAFT_TASK.md"
if test "$GATERAFT_TASK" = late; then rm flawed.md || touch flawed.md; fi
"""
SETTINGS = f"stack = true\nmax_gate_corrections = 1\nagent.run = '''{AGENT}'''\n"
LONG_TITLE = f"{HOSTILE} {'x' * 100}"


def box_of(page, task):
    return page.locator(f"#node-{task} a").bounding_box()


def ends_of_arrows(page, selector):
    """The ids of the two boxes that each arrow touches."""
    script = """(curves) => curves.map((curve) => [0, curve.getTotalLength()].map((length) => {
        const { x, y } = curve.getPointAtLength(length);
        const touches = (box) => Math.abs(box.x + box.width / 2 - x) <= box.width / 2 + 3
            && Math.abs(box.y + box.height / 2 - y) <= box.height / 2 + 3;
        const boxes = [...document.querySelectorAll("foreignObject")];
        return boxes.find((it) => touches(it.getBBox()))?.id.replace("node-", "");
    }).join(" > "))"""
    return sorted(page.locator(selector).evaluate_all(script))


def rows_of(page, chart):
    return page.locator(f"#{chart} li")


def drawn_percents(page, chart):
    script = "(bars) => bars.map((it) => 100 * it.getBBox().width / it.parentNode.clientWidth)"
    return [round(it) for it in page.locator(f"#{chart} rect").evaluate_all(script)]


def test_the_graph_shows_what_holds_up_what_and_follows_the_backlog(shop, page):
    shop.apply(SETTINGS + GATES)
    page.goto(f"{shop.board}/graph")
    expect(page.locator("main")).to_contain_text("No task is open")

    shop.submit("money")
    shop.submit("flawed", LONG_TITLE)
    shop.submit("alone", LONG_TITLE)
    shop.submit("vat", after=["money"])
    shop.submit("refunds", after=["flawed", "vat"])
    shop.submit("ledger", after=["refunds"])

    tasks = ["money", "vat", "alone", "flawed", "refunds", "ledger"]
    for task, state in zip(tasks, ["Ready to merge"] * 3 + ["Blocked", "Waits", "Waits"]):
        expect(page.locator(f"#node-{task} .pill")).to_have_text(state)
    assert ends_of_arrows(page, ".curve.holds") == ["flawed > refunds", "refunds > ledger"]
    assert ends_of_arrows(page, ".curve:not(.holds)") == ["money > vat", "vat > refunds"]
    lefts = [box_of(page, task)["x"] for task in ["money", "vat", "refunds", "ledger"]]
    assert lefts == sorted(set(lefts))
    expect(page.locator("#holders li")).to_contain_text([f"{LONG_TITLE} holds up 2 tasks"])
    expect(page.locator("#unlinked bdi")).to_have_text([LONG_TITLE])
    expect(page.locator("#node-flawed bdi")).to_have_text(LONG_TITLE)
    assert box_of(page, "flawed")["height"] == box_of(page, "money")["height"]

    page.locator("#node-ledger a").focus()
    shop.run("task", "cancel", "shop", "flawed")
    shop.run("task", "merge", "shop", "money")
    expect(page.locator("#holders")).to_contain_text("Reopen it")
    expect(page.locator("#node-money")).to_have_count(0)
    assert ends_of_arrows(page, ".curve.holds") == ["flawed > refunds", "refunds > ledger"]

    assert_fits_a_phone(page)
    page.screenshot(path=ROOT / "target/screenshots/graph-phone.png", full_page=True)
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{shop.board}/tasks/ledger")


def test_the_report_draws_first_tries_cost_time_failures_and_flaky_tests(shop, page):
    fails_once = 'test -e "$TEST_FOLDER/ran" || { touch "$TEST_FOLDER/ran"; false; }'
    shop.apply(SETTINGS + GATES.replace("builtin = 'secrets'", f"run = '{fails_once}'"))
    page.goto(f"{shop.board}/report")
    for words in ["No task has started", "No check has failed", "Nothing was spent", "No test has"]:
        expect(page.locator("main")).to_contain_text(words)
    assert drawn_percents(page, "first-try") + drawn_percents(page, "cost") == [0] * 5

    shop.submit("vat", "VAT")
    shop.await_status("vat", "awaiting_user")
    shop.run("task", "merge", "shop", "vat", "--wait")
    for task, title in [("late", "Late"), ("cart", "Cart"), ("flawed", LONG_TITLE)]:
        shop.submit(task, title)
    for task in ["late", "cart"]:
        shop.await_status(task, "awaiting_user")
    shop.await_status("flawed", "blocked")
    shop.run("task", "cancel", "shop", "flawed")
    page.get_by_role("link", name="7 days").click()

    expect(page.get_by_label("Period").locator("[aria-current]")).to_have_text("7 days")
    expect(page.locator("#totals .figure")).to_have_text(["1", "2", "$3.00", "$0.75"])
    expect(rows_of(page, "first-try")).to_have_text(["QA 2 of 4 50%", "SecOps 3 of 3 100%"])
    assert drawn_percents(page, "first-try") == [50, 100]
    expect(rows_of(page, "cost")).to_contain_text(["$2.00 67%", "$1.00 33%", "$0.00 0%"])
    assert drawn_percents(page, "cost") == [67, 33, 0]
    expect(rows_of(page, "checks")).to_have_text(["tests in QA 3 of 6 runs 50%"])
    expect(rows_of(page, "flaky")).to_have_text(["the whole check in secrets 1 time"])
    expect(rows_of(page, "costliest").filter(has_text=LONG_TITLE)).to_contain_text("$1.00")

    stages = shop.run("project", "report", "shop")["time"]
    expect(rows_of(page, "time")).to_have_count(len(stages))
    assert abs(sum(drawn_percents(page, "time")) - 100) <= len(stages) / 2
    # The test may run across midnight, so the days are added up.
    for chart, total in [("landed", 1), ("spent", 3)]:
        days = page.locator(f"#{chart} title").all_text_contents()
        assert len(days) == 7
        assert sum(float(re.fullmatch(r"[\d-]{10}: \$?(.*)", day)[1]) for day in days) == total

    assert_fits_a_phone(page)
    page.screenshot(path=ROOT / "target/screenshots/report-phone.png", full_page=True)
