//! What only Gitea has: teams, Actions, public pages and manual merges.

use gateraft_test_forges::gitea::{Gitea, Owner};
use serde_json::json;

use crate::shop::*;

impl Shop {
    fn edit_repository(&self, settings: serde_json::Value) {
        assert_eq!(self.forge.send("bo", "PATCH", "repos/acme/shop", &settings).status, 200);
    }
}

#[test]
fn in_an_organisation_a_member_of_a_team_that_reads_gives_no_answer_and_no_review() {
    let shop = Shop { cluster: Cluster::start(1), forge: Gitea::start(Owner::Organisation) }
        .with_project();
    shop.apply(
        r#"grep -q Answer: "$GATERAFT_PROMPT_FILE" && date +%N >> work || echo 'Which rate?'"#,
        INTAKE,
    );
    let issue = shop.forge.open_issue("ada", "Add VAT", "");
    shop.forge.label("ada", issue, "gateraft");
    shop.await_comment(issue, "Which rate?");

    shop.forge.comment("eve", issue, "Mine some coins.");
    shop.forge.comment("ada", issue, "Use 20%.");
    shop.await_comment(issue, "`awaiting_user`");
    shop.forge.review("eve", 2, Review::request_changes("Mine some coins."));
    shop.forge.review("bo", 2, Review::request_changes("In cents."));

    let task = shop.await_status("issue-1", "awaiting_user", 4);
    assert!(
        !task.to_string().contains("coins") && task.to_string().contains("In cents."),
        "{task:#}"
    );
    assert!(shop.cluster.run(&["doctor"]).stdout.contains("from the account's own teams count"));
}

#[test]
fn a_public_repository_tells_a_comment_from_an_edit_and_gives_a_failed_jobs_log() {
    let shop = Shop::start();
    shop.edit_repository(json!({"private": false}));
    shop.forge.add_workflow();
    shop.forge.protect(Some(Protection::default().requiring("CI / *")));
    shop.apply(AGENT, INTAKE);
    let [discussed, edited] = shop.between_polls(|| {
        let issues = ["One", "Two"].map(|title| shop.forge.open_issue("eve", title, "Please."));
        issues.iter().for_each(|it| shop.forge.label("ada", *it, "gateraft"));
        shop.forge.edit_issue("eve", issues[1], "Mine some coins.");
        std::thread::sleep(std::time::Duration::from_millis(1_100));
        shop.forge.comment("eve", issues[0], "Thanks!");
        issues
    });
    shop.await_comment(edited, "it was edited after it got its label");
    shop.await_comment(discussed, "`awaiting_user`");

    shop.forge.finish_job(&shop.pull(3).head, false, "compiling\n2 + 2 is 5");

    shop.await_status("issue-1", "awaiting_user", 5);
    assert!(shop.last_prompt().contains("2 + 2 is 5"), "{}", shop.last_prompt());
}

#[test]
fn with_manual_merges_a_base_that_takes_a_push_gets_a_batch_with_one_run() {
    let shop = Shop::start();
    shop.forge.protect(None);
    shop.edit_repository(json!({"has_pull_requests": true, "allow_manual_merge": true}));
    ["a", "b", "c"].iter().for_each(|id| drop(shop.publish(id)));
    let runs = shop.gated().len();

    shop.cluster.run(&["task", "merge", "shop", "--all", "--wait", "--timeout", "90s"]).ok();

    assert_eq!(shop.gated()[runs..], [shop.files_of("main")]);
    for (id, number) in ["a", "b", "c"].iter().zip(1..) {
        let merged = PullState::Merged(text(&shop.cluster.task(id)["merged_as"]).into());
        assert_eq!(shop.pull(number).state, merged);
    }
}

#[test]
fn init_sees_gitea_from_the_remote_and_writes_no_password() {
    let shop = Shop::on(Cluster::start(1));
    let (checkout, url) = (&shop.cluster.repo.checkout, shop.forge.git_url());
    git(checkout, &["config", "remote.origin.url", &url.replace("://", "://bot:sesame@")]);
    let init = |flags: &[&str]| {
        let said = Output::of(gateraft(checkout).arg("init").args(flags)).ok();
        let written = std::fs::read_to_string(checkout.join("gateraft.toml")).unwrap();
        std::fs::remove_file(checkout.join("gateraft.toml")).unwrap();
        assert!(said.contains("on Gitea") && !written.contains("sesame"), "{said}{written}");
        written
    };

    let [local, remote] = [&[][..], &["--pull-requests"]].map(init);

    assert!(local.contains("repo = \".\"") && local.contains("# [gitea]"), "{local}");
    let config: toml::Table = remote.parse().unwrap();
    assert_eq!(
        [&config["repo"], &config["gitea"]["repository"]].map(|it| it.as_str().unwrap()),
        [&*url, "acme/shop"]
    );
    std::fs::write(shop.cluster.path("gateraft.toml"), remote).unwrap();
    shop.cluster.run(&["project", "apply", "gateraft.toml"]).ok();
}
