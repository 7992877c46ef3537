//! The forge's test bed alone, without gateraft: each bed does the same for the same calls.

use std::process::Command;

use gateraft_test_forges::http::Request;
use serde_json::Value;

use super::*;

/// A forge, and a folder with no process in it.
fn bed() -> Shop {
    Shop::on(Cluster::prepare(1, ENDLESS_LEASE))
}

/// Reads a path below the repository as `bot`, and returns the status if there is an answer.
fn read(api_url: &str, token: &str, path: &str) -> Option<u16> {
    let request = Request::new("GET", &format!("{api_url}/repos/acme/shop/{path}"), &Value::Null);
    Some(request.with_token(token).send().ok()?.status)
}

#[test]
fn pull_requests_are_opened_changed_reviewed_and_merged() {
    let shop = bed();
    let forge = &shop.forge;
    for (method, number) in MergeMethod::ALL.into_iter().zip(1..) {
        let name = method.name();
        forge.push("main", name, &[(name, "one\n")]);
        assert_eq!(forge.open_pull(name, "A title", "A body"), number);
        let head = forge.push(name, name, &[(name, "one\ntwo\n")]);
        forge.push_to_main(&[("news", name)]);
        forge.edit_pull(number, "Another");
        let (title, body, base) = ("A title".into(), "Another".into(), "main".into());
        let open =
            PullRequest { title, body, head, branch: name.into(), base, state: PullState::Open };
        assert_eq!(forge.pull(number), open);

        let commit = forge.merge(number, method);

        assert_eq!((forge.tip("main"), forge.tip(name)), (commit.clone(), "".into()));
        assert_eq!(forge.pull(number), PullRequest { state: PullState::Merged(commit), ..open });
        assert_eq!(shop.landed_by(number), method);
        assert_eq!(forge.git(&["show", &format!("main:{name}")]), "one\ntwo");
    }

    let first = forge.push("main", "fix", &[("fix", "one\n")]);
    forge.open_pull("fix", "A fix", "");
    let request = forge.review("bo", 4, Review::request_changes("No.").on_line("fix", 1, "Here."));
    forge.dismiss_review(4, request);
    forge.review("eve", 4, Review::comment("Hm."));
    forge.review("bo", 4, Review::approve());
    for state in ["pending", "failure", "success"] {
        forge.set_status(&first, "ci", state, "Some words");
    }
    assert_eq!(shop.statuses_of(&first), ["ci pending", "ci failure", "ci success"]);
    assert_eq!(forge.statuses(&first)[0].description, "Some words");
    let main = forge.push_to_main(&[("news", "")]);
    let updated = forge.update_branch(4);
    assert!(forge.pull(4).head == updated && forge.contains(&updated, &first));
    assert!(forge.contains(&updated, &main) && !forge.contains(&main, &updated));
    forge.push("main", "release", &[("notes", "")]);
    forge.retarget(4, "release");
    forge.close_pull(4);
    assert_eq!((forge.pull(4).base, forge.pull(4).state), ("release".into(), PullState::Closed));

    forge.push_to_fork("main", &[("gift", "")]);
    forge.open_pull_from_fork("A gift", "");
    let second = forge.push_to_fork("main", &[("better", "")]);
    assert_eq!((forge.pull(5).head, forge.pull(5).branch), (second, "main".into()));
    assert_eq!(forge.merge(5, MergeMethod::Squash), forge.tip("main"));
    assert!(forge.pull_count() == 5 && forge.api().calls().0.is_empty());
}

#[test]
fn issues_are_opened_changed_and_closed_and_outlast_a_rename() {
    let shop = bed();
    let forge = &shop.forge;
    let number = forge.open_issue("eve", "A wish", "Please.");

    forge.edit_issue("eve", number, "Please, soon.");
    forge.rename_issue("ada", number, "A plan");
    forge.create_label("unused");
    forge.label("ada", number, "for gateraft");
    forge.label("bo", number, "later");
    forge.unlabel("ada", number, "later");
    let id = forge.comment("eve", number, "Thanks.");
    assert!(forge.issue(number).is_open);
    forge.rename_repository("store");
    forge.close_issue("ada", number);

    let closed = Issue {
        title: "A plan".into(),
        body: "Please, soon.".into(),
        is_open: false,
        labels: vec!["for gateraft".into()],
        comments: vec![Comment { id, author: "eve".into(), body: "Thanks.".into() }],
    };
    assert_eq!((forge.issue(number), forge.pull_count()), (closed, 0));
    assert_eq!(read(&forge.api_url(), &forge.token(), "issues/1"), Some(301));
    assert_eq!(forge.push_to_main(&[("news", "")]), forge.tip("main"));
}

#[test]
fn bot_can_push_to_any_branch_but_a_protected_main() {
    let shop = bed();
    let (forge, checkout) = (&shop.forge, &shop.cluster.repo.checkout);
    let git_as_bot = |args: &[&str]| {
        let mut command = Command::new("git");
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").envs(forge.git_variables());
        Output::of(command.current_dir(checkout).args(args))
    };
    git_as_bot(&["fetch", &forge.git_url(), "main"]).ok();
    let commit =
        git(checkout, &["commit-tree", "FETCH_HEAD^{tree}", "-p", "FETCH_HEAD", "-m", "x"]);
    let push = |target| git_as_bot(&["push", &forge.git_url(), &format!("{commit}:{target}")]);

    push("refs/heads/gateraft/t1").ok();
    push("refs/gateraft/t1").ok();
    push("refs/heads/main").refused_with("pre-receive hook declined");
    forge.set_access("bot", Access::Admin);
    forge.protect(Some(Protection::default().requiring("ci")));
    push("refs/heads/main").refused_with("pre-receive hook declined");
    forge.protect(None);
    push("refs/heads/main").ok();

    assert_eq!(forge.tip("main"), commit);
}

#[test]
fn calls_are_counted_held_and_spoiled_and_the_forge_can_be_restarted() {
    let shop = bed();
    let (forge, url, token) = (&shop.forge, shop.forge.api_url(), shop.forge.token());
    let read_issue = || read(&url, &token, "issues/1");

    let hold = forge.api().hold("GET", "issues/1");
    std::thread::scope(|scope| {
        let call = scope.spawn(read_issue);
        hold.then(|| forge.open_issue("ada", "Just in time", ""));
        assert_eq!(call.join().unwrap(), Some(200));
    });
    forge.api().inject("*", "issues", Fault::LostReply);
    assert_eq!(read_issue(), None);
    assert_eq!(shop.between_polls(read_issue), Some(502));
    forge.stop();
    assert_eq!(read_issue(), None);
    forge.start_again();
    assert_eq!(read_issue(), Some(200));

    assert_eq!((forge.api().count("GET issues/1 200"), forge.api().count("GET")), (3, 4));
}
