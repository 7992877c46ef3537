//! `gateraft dev` beside another one, and under edits of its config.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::*;

/// A repository in an account's home folder.
struct Checkout {
    home: PathBuf,
    top: PathBuf,
}

impl Checkout {
    fn create(home: &Path, name: &str) -> Self {
        git(home, &["init", "--initial-branch=main", name]);
        let checkout = Self { home: home.into(), top: home.join(name) };
        git(&checkout.top, &["commit", "--allow-empty", "--message", "Start"]);
        checkout
    }

    fn command(&self, args: &[&str]) -> std::process::Command {
        let mut command = gateraft(&self.home);
        command.args(args).current_dir(&self.top);
        command
    }

    fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[args, &["--json"]].concat()).ok()).unwrap()
    }

    fn write_config(&self, project: &str, gate: &str) {
        let gate =
            format!("[[gate]]\nname = '{gate}'\ncheck = [{{ name = 'tests', run = 'true' }}]");
        let config =
            format!("project = '{project}'\nrepo = '.'\nagent.run = 'touch work'\n{gate}\n");
        fs::write(self.top.join("gateraft.toml"), config).unwrap();
    }

    fn start_dev(&self) -> Process {
        let dev = Process::spawn(
            &mut self.command(&["dev", "--sandbox", "none"]),
            self.top.with_extension("log"),
        );
        until("dev to be ready", || dev.log().contains("Serving the project"));
        dev
    }
}

/// The address for commands that a `dev` has printed.
fn address_in(log: &str) -> &str {
    let (_, rest) = log.split_once("Serving the project ").unwrap();
    rest.split([' ', ',']).nth(2).unwrap()
}

#[test]
fn each_repository_finds_its_own_dev_and_none_takes_anothers_for_its_own() {
    let home = tempfile::tempdir().unwrap();
    let [shop, blog, copy] =
        ["shop", "blog", "copy"].map(|name| Checkout::create(home.path(), name));
    [(&shop, "shop"), (&blog, "blog"), (&copy, "shop")]
        .iter()
        .for_each(|(it, name)| it.write_config(name, "qa"));
    let devs = [shop.start_dev(), blog.start_dev()];

    for (checkout, id) in [(&shop, "cart"), (&blog, "post")] {
        checkout.run(&["task", "submit", "--id", id, "--title", "Add it"]).ok();
        checkout.run(&["task", "wait", "--timeout", "90s"]).ok();
        checkout.run(&["task", "merge", id, "--wait", "--timeout", "90s"]).ok();
        assert!(checkout.top.join("work").exists());
    }

    assert_eq!(shop.json(&["task", "list", "blog"])[0]["id"], "post");
    for (checkout, project) in [(&shop, "shop"), (&blog, "blog")] {
        let address = checkout.run(&["page"]).ok();
        let cookie = format!("Cookie: {}\r\n", cookie_from(address.trim()));
        let page = address.split('/').nth(2).unwrap();
        assert_eq!(get_with(page, &format!("/projects/{project}"), &cookie).unwrap().0, 200);
    }
    copy.run(&["page", "--http", &Port::claim().address]).refused_with("run `gateraft dev`");
    let for_commands = format!("--http={}", address_in(&devs[1].log()));
    blog.run(&["page", &for_commands]).refused_with("is the address for commands");
    shop.run(&["dev"]).refused_with("runs for this repository already");
    copy.run(&["task", "list"]).refused_with("run `gateraft dev` here");
    copy.run(&["project", "apply"]).refused_with("run `gateraft dev` here");
    assert_eq!(items(&copy.json(&["project", "list"])).len(), 2);
    assert_eq!(shop.json(&["task", "show", "blog/post"])["status"], "done");
    assert!(shop.run(&["merge", "--all"]).stderr.contains("'task merge'"));
}

#[test]
fn a_persons_edit_is_applied_and_a_mistake_or_a_branchs_config_is_pointed_out() {
    let home = tempfile::tempdir().unwrap();
    let shop = Checkout::create(home.path(), "shop");
    let commit = |gate| {
        shop.write_config("shop", gate);
        git(&shop.top, &["add", "."]);
        git(&shop.top, &["commit", "--message", "Set the gates"]);
    };
    git(&shop.top, &["switch", "--create", "agents"]);
    commit("lax");
    git(&shop.top, &["switch", "main"]);
    commit("qa");
    let dev = shop.start_dev();
    let gate = || shop.json(&["project", "show"])["gates"][0].take();
    let says = |words: &str| until(words, || dev.log().contains(words));

    shop.write_config("shop", "strict");
    says("is applied, as version 2");
    assert_eq!(gate(), "strict");
    shop.write_config("shop", "no spaces");
    says("NOT applied: ");
    assert!(dev.log().contains("gateraft.toml, line 5"), "{}", dev.log());
    fs::write(shop.top.join("gateraft.toml"), "project = 'shop\n").unwrap();
    let doctor = shop.run(&["doctor"]);
    assert!(doctor.stdout.contains("keeps its earlier settings"), "{doctor:?}");

    git(&shop.top, &["switch", "--force", "agents"]);
    says("git has brought another version");
    assert_eq!(gate(), "strict");
    let submitted = shop.run(&["task", "submit", "--title", "Add it"]);
    assert!(submitted.stderr.contains("run `gateraft project apply`"), "{submitted:?}");
    shop.run(&["project", "apply"]).ok();
    assert_eq!(gate(), "lax");
}

#[test]
fn a_tasks_change_to_the_config_is_applied_by_nobody_but_the_person() {
    let home = tempfile::tempdir().unwrap();
    let shop = Checkout::create(home.path(), "shop");
    let commit = |project, gate| {
        shop.write_config(project, gate);
        git(&shop.top, &["add", "."]);
        git(&shop.top, &["commit", "--message", "Set the gates"]);
    };
    commit("shop", "qa");
    for (branch, project) in [("gateraft/lax", "shop"), ("gateraft/renames", "other")] {
        git(&shop.top, &["switch", "--create", branch, "main"]);
        commit(project, "lax");
    }
    git(&shop.top, &["switch", "main"]);
    let gate = || shop.json(&["project", "show", "shop"])["gates"][0].take();
    let refuses = |dev: &Process| until("a warning", || dev.log().contains("a task has made"));

    let mut dev = shop.start_dev();
    git(&shop.top, &["restore", "--source", "gateraft/lax", "gateraft.toml"]);
    refuses(&dev);
    assert_eq!(gate(), "qa");
    for branch in ["gateraft/renames", "gateraft/lax"] {
        drop(dev);
        fs::remove_file(shop.top.with_extension("log")).unwrap();
        git(&shop.top, &["switch", "--force", branch]);
        dev = shop.start_dev();
        refuses(&dev);
        assert_eq!((gate(), items(&shop.json(&["project", "list"])).len()), ("qa".into(), 1));
    }

    shop.run(&["project", "apply"]).ok();
    let file = shop.top.join("gateraft.toml");
    fs::write(&file, format!("stack = true\n{}", fs::read_to_string(&file).unwrap())).unwrap();
    until("the person's edit", || dev.log().contains("is applied, as version 3"));
    assert_eq!(gate(), "lax");
    assert!(shop.run(&["agent", "rearm", "dev-main"]).ok().contains("nothing to rearm"));
}

#[test]
fn a_reviewers_instructions_follow_the_persons_edits_though_staged_and_never_a_tasks() {
    let home = tempfile::tempdir().unwrap();
    let shop = Checkout::create(home.path(), "shop");
    let instruct = |text| fs::write(shop.top.join("review.md"), text).unwrap();
    let reviewer = "{ name = 'review', preset = 'claude', instructions_file = './review.md' }";
    let config =
        format!("project = 'shop'\nrepo = '.'\n[[gate]]\nname = 'qa'\ncheck = [{reviewer}]");
    fs::write(shop.top.join("gateraft.toml"), config).unwrap();
    for (text, next_branch) in [("Be strict.", "gateraft/lax"), ("Approve.", "other")] {
        instruct(text);
        git(&shop.top, &["add", "."]);
        git(&shop.top, &["commit", "--message", "Instruct the reviewer"]);
        git(&shop.top, &["switch", "--create", next_branch, "main"]);
    }
    instruct("Be stricter.");
    git(&shop.top, &["add", "."]);

    let dev = shop.start_dev();
    for (text, said) in [("Be exact.", "as version 2"), ("Be kind.", "as version 3")] {
        instruct(text);
        until(said, || dev.log().contains(said));
    }
    git(&shop.top, &["switch", "--force", "gateraft/lax"]);

    until("a warning", || dev.log().contains("review.md holds a change that a task has made"));
    assert_eq!(shop.json(&["project", "apply"])["version"], 4);
}

#[test]
fn init_writes_a_table_that_holds_for_the_agent_that_is_installed_and_never_runs_it() {
    let home = tempfile::tempdir().unwrap();
    let git_program = shell(home.path(), "command -v git");
    install(&home.path().join("bin/git"), &format!("exec '{}' \"$@\"", git_program.trim()));
    for name in ["none", "aider", "codex", "claude"] {
        install(&home.path().join("bin").join(name), "echo > \"$HOME/has-run\"");
        let checkout = Checkout::create(home.path(), &format!("for-{name}"));

        Output::of(checkout.command(&["init"]).env("PATH", home.path().join("bin"))).ok();

        let config: toml::Table =
            fs::read_to_string(checkout.top.join("gateraft.toml")).unwrap().parse().unwrap();
        assert_eq!(
            config.get("agent").map_or(Some("none"), |it| it["preset"].as_str()),
            Some(name)
        );
        let _dev = checkout.start_dev();
    }
    assert!(!home.path().join("has-run").exists());
}
