"""The page, in Chromium. Screenshots go to target/screenshots."""

import http.server
import json
import re
import sys
import threading
import urllib.error
import urllib.parse
import urllib.request

import pytest
from conftest import CONFIG, GATES, HOSTILE, NAMES, ROOT, press
from playwright.sync_api import expect


def tab_to(page, name):
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.innerText") == name:
            return page.keyboard.press("Enter")
    pytest.fail(f"the keyboard does not reach {name}")


def status_of(url, headers, body=None):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_a_task_goes_from_the_form_to_main_by_keyboard_through_a_change_of_leader(shop, page):
    (shop.folder / "hold").touch()
    page.goto(shop.board)
    tab_to(page, "New task")
    page.keyboard.type("Add VAT to the café")
    page.keyboard.press("Tab")
    page.keyboard.type("In cents.\nRound up.")
    tab_to(page, "Submit")
    expect(page.locator(".log")).to_contain_text("working on add-vat-to-the-cafe")
    expect(page.locator("#steps")).to_contain_text("Dev Working")
    assert shop.task("add-vat-to-the-cafe")["prompt"] == "In cents.\nRound up."
    page.evaluate("window.wasNotReloaded = true")

    shop.kill(shop.leader())
    (shop.folder / "hold").unlink()

    expect(page.locator("#steps")).to_contain_text("QA ApprovedSecOps ApprovedYou Your turn")
    expect(page.locator(".diff .added", has_text="Round up.")).to_be_visible()
    expect(page.locator("#spend")).to_contain_text("$0.75 of $5.00")
    tab_to(page, "Merge")
    tab_to(page, "Merge the commit")
    expect(page.locator("h1 .pill")).to_have_text("Done")
    assert page.evaluate("window.wasNotReloaded")
    assert "add-vat-to-the-cafe.md" in shop.git("-C", "shop.git", "ls-tree", "main")
    page.get_by_role("link", name="Write").click()
    expect(page.locator(".log")).to_contain_text("released")


def test_typing_survives_updates_and_refusals_and_each_action_reaches_the_cluster(shop, page):
    shop.submit("vat")
    shop.await_status("vat", "awaiting_user")
    page.goto(shop.board)
    press(page, "New task")
    page.get_by_label("Title", exact=True).fill("Another")
    page.get_by_label("Id", exact=True).fill("no spaces")
    press(page, "Submit")
    expect(page.locator("#submit .refusal")).to_contain_text('"no spaces"')
    page.get_by_label("Title", exact=True).focus()
    shop.submit("flawed", "Never right")
    expect(page.locator("#needs-you")).to_contain_text("Never right")
    expect(page.get_by_label("Title", exact=True)).to_have_value("Another")
    expect(page.get_by_label("Title", exact=True)).to_be_focused()
    assert page.evaluate("document.querySelector('#submit').matches(':modal')")
    press(page, "Close")

    press(page, "Parallelise")
    expect(page.locator("#agents")).to_contain_text("dev-main-2")

    page.get_by_role("link", name="Never right").click()
    expect(page.locator("#steps")).to_contain_text("QA Blocked")
    press(page, "Unblock")
    page.get_by_label("A new budget").fill("9")
    page.get_by_label("A note").fill("Try harder.")
    press(page, "Start it again")
    expect(page.locator("#spend")).to_contain_text("of $9.00")
    expect(page.locator("#changes")).to_contain_text("Try harder.")
    press(page, "Retry")
    press(page, "Gate it again")
    expect(page.locator("#timeline")).to_contain_text("retr")
    press(page, "Cancel task")
    press(page, "Cancel the task")
    shop.await_status("flawed", "cancelled")

    page.goto(f"{shop.url}/projects/shop/tasks/vat")
    press(page, "Send back")
    page.get_by_label("What should change").fill("Use cents.")
    press(page, "Send to the agent")
    expect(page.locator("#changes")).to_contain_text("Use cents.")


def test_the_merge_line_shows_its_candidate_until_that_has_landed(shop, page):
    hold = 'while test -e "$TEST_FOLDER/hold"; do sleep 0.1; done'
    shop.apply(CONFIG.replace("! cat flawed.md", hold))
    for task in ["cart", "login", "vat"]:
        shop.submit(task, HOSTILE)
        shop.await_status(task, "awaiting_user")
    shop.push("main", "other", "")
    (shop.folder / "hold").touch()
    page.goto(shop.board)
    line = page.locator("#merge-line")
    expect(line).to_be_empty()

    shop.run("task", "merge", "shop", "--all")

    expect(line.get_by_label("Tasks in line").get_by_role("link")).to_have_text(
        ["cart", "login", "vat"]
    )
    expect(line).to_contain_text(re.compile("Gating.*Candidate.*Waits for.*w1", re.DOTALL))
    page.screenshot(path=ROOT / "target/screenshots/merge-line.png")
    line.get_by_role("link", name="login", exact=True).click()
    expect(page.locator("h1 .pill")).to_have_text("Merging")
    expect(line).to_contain_text("Candidate")
    (shop.folder / "hold").unlink()
    expect(page.locator("h1 .pill")).to_have_text("Done")
    expect(line).to_be_empty()


def test_a_module_whose_agents_crashed_says_so_and_is_rearmed(shop, page):
    agent = 'if test -e "$TEST_FOLDER/mended"; then touch work; else kill -KILL $$; fi'
    shop.apply(f"agent.run = '{agent}'\n{GATES}")
    shop.submit("vat")
    page.goto(shop.board)
    expect(page.locator("#holds")).to_contain_text("crashed 3 times in a row")

    (shop.folder / "mended").touch()
    press(page, "Rearm")

    expect(page.locator("#agent-dev-main")).to_be_visible()
    expect(page.locator("#holds")).to_be_empty()


def test_a_question_is_shown_with_its_draft_and_the_answer_leads_to_a_summary(shop, page):
    agent = """
    grep -q 'Answer: Up' "$GATERAFT_PROMPT_FILE" && report=summary || report=question
    echo "before the $report" >> work; cp "$TEST_FOLDER/$report" "$GATERAFT_REPORT"
    """
    for key in ["question", "summary"]:
        (shop.folder / key).write_text(json.dumps({key: f"The {key}: {HOSTILE}"}))
    shop.apply(f"agent.run = '''{agent}'''\n{GATES}")
    shop.submit("vat", "Add VAT")
    page.goto(shop.board)
    expect(page.locator("#needs-you .pill")).to_have_text("Question")
    page.goto(f"{shop.board}/graph")
    expect(page.locator("#unlinked .pill")).to_have_text("Question")
    page.go_back()
    page.get_by_role("link", name="Add VAT").click()
    expect(page.locator("#question")).to_contain_text(f"The question: {HOSTILE}")
    expect(page.locator("#changes h2")).to_contain_text("Draft")
    expect(page.locator(".diff .added")).to_contain_text("before the question")
    page.screenshot(path=ROOT / "target/screenshots/question.png", full_page=True)

    press(page, "Answer")
    page.get_by_label("Your answer").fill("Up.")
    press(page, "Send the answer")

    expect(page.locator("#summary")).to_contain_text(f"The summary: {HOSTILE}")
    expect(page.locator(".diff .added")).to_contain_text(["the question", "the summary"])


def test_a_concern_stands_first_and_the_merge_needs_its_box_ticked(shop, page):
    shop.apply(f"agent.run = 'echo > gateraft.toml'\n{GATES}")
    shop.submit("vat", "Add VAT")
    page.goto(shop.board)
    expect(page.locator("#needs-you .pill")).to_have_text("Concerns")
    page.get_by_role("link", name="Add VAT").click()
    expect(page.locator("#concerns")).to_contain_text("gateraft.toml")
    expect(page.locator("main")).not_to_contain_text("gateraft task merge")
    page.screenshot(path=ROOT / "target/screenshots/concern.png", full_page=True)

    press(page, "Merge")
    press(page, "Merge the commit")
    box = page.get_by_label("I accept its 1 concern")
    expect(box).to_be_focused()
    assert shop.task("vat")["status"] == "awaiting_user"
    box.check()
    press(page, "Merge the commit")

    expect(page.locator("h1 .pill")).to_have_text("Done")


def test_a_branch_that_changes_nothing_says_so_beside_its_approvals(shop, page):
    shop.apply(GATES)
    shop.run("task", "submit", "shop", "--id", "empty", "--title", "Nothing", "--branch", "main")
    page.goto(f"{shop.board}/tasks/empty")
    expect(page.locator(".waits")).to_contain_text("NO CHANGE")


def test_a_request_is_denied_and_the_next_allowed(shop, page):
    agent = f"{sys.executable} {ROOT / 'tests/external/tools/acp_agent.py'}"
    note = "sh:echo $ANSWER >> answers"
    steps = [f"ask:execute:{HOSTILE}", note, "ask:execute:make deploy", note]
    shop.apply(f"[agent]\nacp = {json.dumps(agent)}\nargs = {json.dumps(steps)}\n{GATES}")
    shop.submit("deploy")
    page.goto(shop.board)

    expect(page.locator("#needs-you .request")).to_contain_text(HOSTILE)
    press(page, "Deny")
    expect(page.locator("#needs-you .request")).to_contain_text("make deploy")
    press(page, "Allow")

    commit = shop.await_status("deploy", "awaiting_user")["commit"]
    assert shop.git("-C", "shop.git", "show", f"{commit}:answers") == "deny\nallow"


def test_text_stays_text_and_every_page_fits_a_phone_in_light_and_dark(shop, page):
    shop.submit("flawed", f"{HOSTILE} {'x' * 100}")
    shop.await_status("flawed", "blocked")
    shop.apply(f"max_gate_corrections = 0\n{GATES}")
    shop.push("leak", "keys.sh", "#\nKEY=sk_" + "live_q7Zr2Lx9KdW4mT8vB3nH6yJ1\n")
    shop.run("task", "submit", "shop", "--id", "leak", "--title", HOSTILE, "--branch", "leak")
    shop.await_status("leak", "blocked")
    task = f"{shop.url}/projects/shop/tasks"
    page.goto(f"{task}/flawed")
    for place in ["h1", "#evidence", "#changes", ".log"]:
        expect(page.locator(place)).to_contain_text(HOSTILE)
    page.goto(f"{task}/leak")
    expect(page.locator("#changes")).to_contain_text("keys.sh")
    page.get_by_role("link", name="keys.sh:2").click()
    expect(page.locator(":target")).to_contain_text("KEY=")

    pages = {"review": shop.url, "board": shop.board, "task": f"{task}/flawed"}
    pages["cluster"] = f"{shop.url}/cluster"
    pages["search"] = f"{shop.board}?status=blocked&q={urllib.parse.quote(HOSTILE)}"
    backgrounds = set()
    for scheme, width in [("light", 1280), ("dark", 360), ("light", 390)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 860})
        for name, url in pages.items():
            page.goto(url)
            expect(page.get_by_text("Reading the diff")).to_have_count(0)
            shot = ROOT / f"target/screenshots/{name}-{scheme}-{width}.png"
            page.screenshot(path=shot, full_page=True)
            for box in page.get_by_role("searchbox").all():
                assert box.bounding_box()["width"] >= 200
            assert page.locator("main img").count() == 0, name
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_a_card_keeps_the_focus_when_it_moves_up(shop, page):
    shop.run("project", "pause", "shop")
    for title in ["Cart", "VAT"]:
        shop.submit(title.lower(), title)
    page.goto(shop.board)
    cards = page.locator(".card .title")
    expect(cards).to_have_text(["VAT", "Cart"])
    cards.last.focus()

    shop.run("task", "edit", "shop", "cart", "--priority", "1")

    expect(cards).to_have_text(["Cart", "VAT"])
    assert page.evaluate("document.activeElement.textContent") == "Cart"


def test_search_and_paging_show_each_match_once(shop, page):
    shop.run("project", "pause", "shop")
    kinds = ["Café", "Tea"]
    tasks = [f"[[task]]\nid = 't{n}'\ntitle = '{kinds[n % 2]} number {n}'\n" for n in range(240)]
    (shop.folder / "backlog.toml").write_text("".join(tasks))
    shop.run("task", "import", "shop", "backlog.toml")
    page.goto(shop.board)

    page.get_by_role("searchbox").fill("NUMBER CAFÉ")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Queued: see all 120").click()

    seen = []
    for size in [50, 50, 20]:
        page.wait_for_load_state()
        titles = page.locator("#list .title").all_inner_texts()
        assert len(titles) == size
        seen += titles
        if size == 50:
            page.goto(page.get_by_role("link", name="Older").evaluate("link => link.href"))
    assert sorted(seen) == sorted(f"Café number {n}" for n in range(0, 240, 2))
    assert page.get_by_role("link", name="Older").count() == 0


def test_the_cluster_page_follows_the_leader_and_outlasts_the_quorum(shop, page):
    serving, first = shop.follower(), shop.leader()
    board = page.context.new_page()
    board.goto(f"http://{shop.http[serving]}/projects/shop")
    page.goto(f"http://{shop.http[serving]}/cluster")
    expect(page.locator("#leader")).to_have_text(first)
    expect(page.locator("#workers")).to_contain_text("w1")

    shop.kill(first)
    expect(page.locator(f"#member-{first}")).to_contain_text("Out of reach")
    expect(page.locator("#leader")).to_have_text(re.compile(f"^(?!{first})n"))
    shop.kill(next(name for name in NAMES if name not in (first, serving)))
    expect(page.locator("#notices")).to_contain_text("There is no leader")
    expect(board.locator("#stale")).to_contain_text("quorum")
    expect(board.locator("#needs-you")).to_be_visible()

    shop.kill(serving)
    expect(page.locator("#stale")).to_contain_text("does not answer")


def test_tokens_and_roles_are_those_of_the_api(cluster, page):
    cluster.start(secured=True)
    cluster.apply(CONFIG)
    cluster.submit("vat", "A secret plan")
    viewer = cluster.run("token", "create", "visitor", "--role", "viewer")["token"]
    url = f"http://{cluster.http[cluster.follower()]}"
    task = f"{url}/projects/shop/tasks/vat"

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        press(page, "Sign in")

    assert [status_of(at, {}) for at in [task, f"{url}/cluster", f"{url}/metrics"]] == [
        401,
        401,
        200,
    ]
    page.goto(task)
    sign_in("a-wrong-one")
    expect(page.locator(".refusal")).to_contain_text("does not know this token")
    sign_in((cluster.folder / "keys/workers/w1/token").read_text().strip())
    expect(page.locator(".refusal")).to_contain_text("has the role worker")
    sign_in(viewer)
    expect(page.locator("h1")).to_contain_text("A secret plan")
    assert page.locator("#actions").count() == 0 and page.evaluate("document.cookie") == ""
    assert (
        status_of(task, {"Origin": url, "Cookie": f"gateraft_token={viewer}"}, b"do=cancel") == 403
    )

    cluster.run("token", "revoke", "visitor")
    expect(page.locator("h1")).to_have_text("Sign in")
    sign_in((cluster.folder / "keys/operator/token").read_text().strip())
    press(page, "Cancel task")
    press(page, "Cancel the task")
    assert cluster.await_status("vat", "cancelled")["events"][-1]["by"] == "operator"
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_another_site_can_neither_act_nor_read(shop, page):
    shop.run("project", "pause", "shop")
    shop.submit("vat")
    task = f"{shop.url}/projects/shop/tasks/vat"
    form = (
        f'<form method="post" action="{task}"><button name="do" value="cancel">Win</button></form>'
    )

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(f'{form}<a href="{task}">Look</a>'.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        for host in ["127.0.0.1", "rebound.example"]:
            page.goto(f"http://{host}:{site.server_port}")
            press(page, "Win")
            expect(page.locator("body")).to_contain_text("only from itself")
        page.go_back()
        page.get_by_role("link", name="Look").click()
        expect(page.locator("h1 .pill")).to_have_text("Queued")
        site.shutdown()

    assert page.goto(task.replace("127.0.0.1", "rebound.example")).status == 403
    expect(page.locator("body")).to_contain_text("--http-host")


def test_the_first_page_lists_a_new_project_which_has_three_views(cluster, page):
    cluster.start()
    page.goto(cluster.sign_in_address(NAMES[0]))
    expect(page.locator("#queue")).to_contain_text("gateraft init")
    cluster.apply(CONFIG)
    expect(page.locator("#queue")).to_contain_text("Nothing waits for you")

    page.locator("#projects").get_by_role("link", name="shop").click()
    views = page.get_by_role("navigation", name="Views of the project")
    for name in ["Graph", "Report", "Board"]:
        views.get_by_role("link", name=name).click()
        expect(views.locator("[aria-current]")).to_have_text(name)
