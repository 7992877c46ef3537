//! What can happen only on GitHub, or can be brought about only on the stand-in.

mod limits;
mod protection;
mod queue;

use gateraft_test_forges::github::*;

use super::shop::*;

#[test]
fn reviews_count_in_the_order_of_their_submission_and_an_apps_review_does_not_count() {
    let shop = Shop::start();
    shop.publish("t1");
    let review = |id, user, review| shop.forge.review_with_id(id, user, 1, review);
    shop.between_polls(|| {
        review(12, "some[bot]", Review::request_changes("Beep."));
        review(14, "bo", Review::request_changes("Never mind."));
        review(9, "bo", Review::approve());
        review(16, "ada", Review::request_changes("More."));
    });

    let second = shop.await_status("t1", "awaiting_user", 4);

    let asked = "a person asked for changes: ada, in a review:\n\nMore.";
    assert_eq!(events(&second, "sent_back"), [asked]);
    review(10, "bo", Review::request_changes("An old draft."));
    shop.await_status("t1", "awaiting_user", 6);
    shop.await_poll(1);
    assert_eq!((shop.cluster.notes().len(), shop.opening_calls()), (3, 1));
}

#[test]
fn a_merge_whose_base_is_gone_blocks_and_frees_the_line() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.publish("t2");
    shop.cluster.repo.git(&["update-ref", "refs/heads/trunk", "main"]);
    shop.cluster.repo.git(&["symbolic-ref", "HEAD", "refs/heads/trunk"]);
    shop.cluster.repo.git(&["update-ref", "-d", "refs/heads/main"]);

    shop.cluster.merge("t1", "blocked");

    shop.cluster.repo.git(&["update-ref", "refs/heads/main", "trunk"]);
    shop.cluster.merge("t2", "done");
}

#[test]
fn a_failed_job_reaches_the_agent_with_its_log_and_the_token_stays_with_github() {
    let shop = Shop::start();
    shop.forge.protect(Some(Protection::default().requiring("build (linux)")));
    let head = shop.publish("t1");
    shop.forge.add_check_run(&head, CheckRun::new("build (linux)", Some("cancelled")));
    shop.await_poll(1);
    assert_eq!(shop.cluster.notes().len(), 1);

    let log = Some(format!(
        "{}error: 2 + 2 is 5\n{}",
        "fetching\n".repeat(9_000),
        "cleaning\n".repeat(9_000)
    ));
    let run = CheckRun {
        summary: "One test failed.".into(),
        log,
        ..CheckRun::new("build (linux)", Some("failure"))
    };
    shop.forge.add_check_run(&head, run);

    shop.await_status("t1", "awaiting_user", 5);
    let prompt = shop.last_prompt();
    assert!(
        prompt.contains("One test failed.") && prompt.contains("error: 2 + 2 is 5"),
        "{prompt}"
    );
    assert!(matches!(shop.forge.log_downloads()[..], [false, ..]));
}

#[test]
fn a_token_that_cannot_read_check_runs_leaves_them_to_github() {
    let shop = Shop::start();
    shop.forge.set(|it| it.forbids_check_runs = true);
    shop.forge.protect(Some(Protection::default().requiring("build")));
    let head = shop.publish("t1");
    shop.forge.add_check_run(&head, CheckRun::new("build", None));

    shop.cluster.run(&["task", "merge", "shop", "t1"]).ok();

    until("the wait", || text(&shop.cluster.task("t1")["waiting_for"]).contains("in progress"));
    shop.forge.add_check_run(&head, CheckRun::new("build", Some("success")));
    shop.cluster.settles_at("t1", "done");
    assert_eq!(shop.api().calls().0.iter().filter(|it| it.status == Some(403)).count(), 1);
}

#[test]
fn an_app_gets_a_new_token_when_its_last_has_expired_and_knows_its_own_comment() {
    let mut shop = Shop::on(Cluster::start(1));
    shop.apply(AGENT, &format!("app_id = {APP_ID}\n{INTAKE}"));
    shop.start_worker("w1", &app_key());
    let issue = shop.forge.open_issue("ada", "Add VAT", "");
    shop.forge.label("ada", issue, "gateraft");
    shop.await_comment(issue, "`awaiting_user`");

    shop.forge.revoke_app_tokens();

    let task = shop.cluster.merge("issue-1", "done");
    shop.await_comment(issue, "`done`");
    assert_eq!((shop.forge.app_tokens().len(), shop.own_comments(issue).len()), (2, 1));
    assert!(events(&task, "failed").is_empty(), "{task:#}");
}

#[test]
fn a_token_without_the_workflow_scope_is_pointed_out_and_its_refused_push_loses_no_work() {
    let shop = Shop::start();
    shop.forge.set(|it| (it.classic_scopes, it.refuses_workflows) = (Some("repo"), true));
    shop.apply(
        "note agent; mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml",
        "",
    );

    shop.cluster.submit("t1", &[]);

    shop.cluster.blocks("t1", "infra", "without `workflow` scope");
    let said = shop.cluster.run(&["doctor"]).stdout;
    assert!(said.contains("the token lacks the scope `workflow`"), "{said}");
    shop.forge.set(|it| it.refuses_workflows = false);
    shop.cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    shop.cluster.settles_at("t1", "awaiting_user");
    assert_eq!(shop.cluster.notes(), ["agent"]);
}

#[test]
fn a_task_that_blocks_while_its_pull_request_is_set_up_still_follows_it() {
    let shop = Shop::start();
    let first_status = shop.api().hold("POST", "statuses");
    shop.cluster.submit("t1", &[]);
    first_status.then(|| shop.forge.set_access("bot", Access::Read));
    assert!(shop.cluster.settles_at("t1", "blocked")["pull_request"].is_null());

    let commit = shop.forge.merge(1, MergeMethod::Squash);

    assert_eq!(shop.await_status("t1", "done", 2)["merged_as"], commit);
}
