"""A task's evidence and its diff, in Chromium."""

import json
import sys

from conftest import HOSTILE, ROOT, assert_fits_a_phone, press
from playwright.sync_api import expect

# It keeps its prompt, and lays the files of the folder `work` over the repository.
AGENT = """agent.run = 'cp "$GATERAFT_PROMPT_FILE" "$TEST_FOLDER/prompt"; cp -r "$TEST_FOLDER/work/." .'"""
PASSES = f"{AGENT}\n[[gate]]\nname = 'qa'\ncheck = [{{ name = 'tests', run = 'true' }}]"
PRICES = 'RATE = 20\n\n\ndef gross(net):\n    return net * 1.2  # <b>"VAT"</b>\n'


def write_work(cluster, files):
    (cluster.folder / "work").mkdir(exist_ok=True)
    for name, text in files.items():
        (cluster.folder / "work" / name).write_text(text)


def open_task(cluster, page, status):
    cluster.submit("vat", "Add VAT")
    cluster.await_status("vat", status)
    page.goto(f"{cluster.board}/tasks/vat")


def line(page, place):
    return page.locator(f"[id='diff:{place}']")


def suite_of(*names):
    test = "    def test_{0}(self):\n        assert '{0}'.upper() == '{1}'\n"
    tests = "".join(test.format(name, name.upper()) for name in names)
    return f"import unittest\nclass Prices(unittest.TestCase):\n{tests}"


def test_each_check_has_its_evidence_and_each_finding_stands_at_its_line(shop, page):
    findings = [
        {"message": HOSTILE, "file": "prices.py", "line": 5},
        {"message": "Beyond the diff.", "file": "prices.py", "line": 90},
    ]
    verdict = {"verdict": "changes_requested", "findings": findings, "cost_usd": 0.12}
    (shop.folder / "verdict").write_text(json.dumps(verdict))
    shop.push("main", "test_prices.py", suite_of("net", "old"))
    shop.apply(f"""max_gate_corrections = 0
        {AGENT}
        [[gate]]
        name = 'qa'
        check = [{{ name = 'tests', run = '{sys.executable} -B -m unittest -v' }}]
        [[gate]]
        name = 'secops'
        [[gate.check]]
        name = 'review'
        instructions = 'Be strict.'
        run = 'cp "$TEST_FOLDER/verdict" "$GATERAFT_REPORT"'
    """)
    files = {"prices.py": PRICES, "test_prices.py": suite_of("net", "gross", "rate")}
    write_work(shop, {**files, "<i>é #1.js": f"let a = [{'1, ' * 3000}];\n"})
    open_task(shop, page, "blocked")

    tests, review = (page.locator("#newest tbody tr").nth(n).locator("td") for n in range(2))
    assert tests.all_inner_texts()[:5] == ["Passed", "3 passed", "2", "1", "0"]
    assert [review.all_inner_texts()[n] for n in [0, 4, 6]] == ["Failed", "2", "$0.12"]

    code = line(page, "prices.py:5")
    expect(code.locator("td").last).to_have_text(PRICES.splitlines()[4])
    expect(code.locator(".comment")).to_have_text('# <b>"VAT"</b>')
    colour = "element => getComputedStyle(element).color"
    assert code.locator(".keyword").first.evaluate(colour) != code.evaluate(colour)
    expect(code.locator("+ tr")).to_contain_text(HOSTILE)
    expect(line(page, "test_prices.py").locator(".remark.warn").first).to_contain_text("test_old")
    page.get_by_role("link", name="prices.py:90").click()
    expect(page.locator(":target")).to_contain_text("Beyond the diff.")

    listed = page.get_by_role("list", name="Files").get_by_role("link")
    expect(listed).to_have_text(["<i>é #1.js", "prices.py", "test_prices.py"])
    listed.first.click()
    expect(page.locator(":target .added")).to_contain_text("let a")
    expect(page.locator(":target .added span, main img, main i")).to_have_count(0)

    page.emulate_media(color_scheme="dark")
    assert_fits_a_phone(page)
    page.screenshot(path=ROOT / "target/screenshots/evidence-phone.png", full_page=True)


def test_comments_outlast_a_reload_and_a_failure_and_reach_the_agent_as_one_request(shop, page):
    shop.push("main", "prices.py", PRICES.replace("20", "19"))
    shop.apply(PASSES)
    write_work(shop, {"prices.py": PRICES, "tax.py": "import prices\n"})
    open_task(shop, page, "awaiting_user")
    expect(line(page, "tax.py:1")).to_be_visible()

    for key in ["n", "ArrowDown", "c"]:
        page.keyboard.press(key)
    page.keyboard.type("Keep this as a past rate.")
    page.keyboard.press("Escape")
    expect(page.locator(".removed")).to_be_focused()
    line(page, "prices.py:4").locator("td").first.click()
    page.keyboard.type("Never mind.")
    line(page, "tax.py:1").locator("td").first.click()
    page.keyboard.type(HOSTILE)
    page.reload()
    expect(page.get_by_label("Your comment").last).to_have_value(HOSTILE)

    page.keyboard.press("s")
    form = page.get_by_role("dialog")
    press(form.get_by_role("listitem").filter(has_text="Never mind."), "Delete")
    page.keyboard.type("Nearly there.")
    page.route(page.url, lambda it: it.abort() if it.request.method == "POST" else it.fallback())
    press(form, "Send to the agent")
    expect(form.get_by_role("alert")).to_contain_text("does not answer")
    page.unroute_all(behavior="wait")
    page.reload()
    expect(page.locator("#to-send-back")).to_contain_text("3 unsent comments")

    write_work(shop, {"tax.py": "import prices\nPAST = 19\n"})
    page.keyboard.press("s")
    press(form, "Send to the agent")

    expect(line(page, "tax.py:2")).to_be_visible()
    request = f"""Nearly there.

prices.py:1 (a removed line)
> RATE = 19
Keep this as a past rate.

tax.py:1
> import prices
{HOSTILE}"""
    assert request in (shop.folder / "prompt").read_text()
    assert [event["kind"] for event in shop.task("vat")["events"]].count("sent_back") == 1
    expect(page.locator("#to-send-back")).to_have_text("Send back")
    expect(page.get_by_label("Your comment")).to_have_count(0)


def test_the_diff_can_show_only_what_has_changed_since_the_last_look(shop, page):
    shop.apply(PASSES)
    write_work(shop, {"prices.py": PRICES, "tax.py": "import prices\n"})
    open_task(shop, page, "awaiting_user")
    added, since = page.locator(".diff .added td + td"), page.locator("#since")
    expect(added).to_have_count(6)
    expect(since).to_be_hidden()
    page.goto(shop.url)

    for text in ["import prices\nPAST = 18\n", "import prices\nPAST = 19\n"]:
        write_work(shop, {"tax.py": text})
        shop.run("task", "request-changes", "shop", "vat", "--comment", "More.")
        shop.await_status("vat", "awaiting_user")
    page.goto(f"{shop.board}/tasks/vat")
    expect(added).to_have_count(7)
    page.reload()

    page.keyboard.press("d")
    expect(added).to_have_text(["PAST = 19"])
    expect(page.locator(".diff .removed")).to_have_count(0)
    since.click()
    expect(added).to_have_count(7)
