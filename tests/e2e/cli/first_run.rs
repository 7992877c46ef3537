//! The first five minutes: `demo`, `init` and `dev`.

use std::fs;

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn the_demo_prints_every_step_and_cleans_up() {
    let (folder, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let told = Output::of(gateraft(home.path()).arg("demo").env("TMPDIR", folder.path())).ok();

    let mut rest = told.as_str();
    for line in [
        "a shell script, not an AI",
        "qa asked for changes",
        "expected 180, got 220",
        "is killed with SIGKILL",
        "takes over",
        "secops asked for changes",
        "settings.sh:1",
        "secops approved",
        "The task is awaiting_user",
        "8 steps",
    ] {
        rest = rest
            .split_once(line)
            .unwrap_or_else(|| panic!("no {line:?} in its place in:\n{told}"))
            .1;
    }
    for left_empty in [folder.path(), &home.path().join(".local/state/gateraft/tokens")] {
        assert_eq!(fs::read_dir(left_empty).unwrap().count(), 0);
    }
}

#[test]
fn a_kept_demo_serves_its_page_and_can_merge_until_it_is_stopped() {
    let (folder, logs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut command = gateraft(logs.path());
    command.args(["demo", "--keep"]).env("TMPDIR", folder.path());
    let mut demo = Process::spawn(&mut command, logs.path().join("demo.log"));
    let rest_of_line = |start: &str| {
        eventually(start, || Some(demo.log().split_once(start)?.1.split_once('\n')?.0.to_owned()))
    };
    let endpoints = rest_of_line("GATERAFT_ENDPOINTS=");
    let run = |args: &[&str]| {
        Output::of(gateraft(logs.path()).args(args).args(["--endpoints", &endpoints]))
    };

    let (status, board) = get_signed_in(&rest_of_line("The page is at "), "/projects/shop");
    assert!(status == 200 && board.contains("Add a discount function"), "{board}");
    run(&["task", "merge", "shop", "discount"]).ok();
    assert!(run(&["task", "wait", "shop", "coupons"]).ok().contains("awaiting_user"));

    demo.signal(Signal::TERM);
    assert_eq!(demo.exit_code(), Some(0));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn init_and_dev_gate_a_branch_of_an_ordinary_checkout_and_leave_its_files_alone() {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().join("My Shöp");
    git(folder.path(), &["init", "--initial-branch=master", "My Shöp"]);
    fs::write(top.join("Makefile"), "test:\n\tsh test.sh\n").unwrap();
    git(&top, &["add", "."]);
    git(&top, &["commit", "--message", "Start"]);
    git(&top, &["switch", "--create", "feature"]);
    fs::write(top.join("test.sh"), "true\n").unwrap();
    git(&top, &["add", "."]);
    git(&top, &["commit", "--message", "Test"]);
    fs::write(top.join("test.sh"), "false # not committed\n").unwrap();
    let port = Port::claim();
    let command = |args: &[&str]| {
        let mut command = gateraft(&top);
        command.args(args).env("GATERAFT_ENDPOINTS", &port.address);
        command.env("HOME", folder.path()).env_remove("XDG_DATA_HOME");
        command
    };
    let run = |args: &[&str]| Output::of(&mut command(args));
    let start_dev = |log: &str| {
        let dev = Process::spawn(
            &mut command(&["dev", "--listen", &port.address, "--sandbox", "none"]),
            folder.path().join(log),
        );
        until("dev to be ready", || dev.log().contains("Serving the project my-shop"));
        dev
    };

    run(&["dev"]).refused_with("gateraft init");
    assert!(run(&["init", "--agent", "none"]).ok().contains("QA runs `make test`"));
    run(&["init"]).refused_with("exists already");
    // make itself need not be installed.
    let config = fs::read_to_string(top.join("gateraft.toml")).unwrap();
    fs::write(top.join("gateraft.toml"), config.replace("make test", "sh test.sh")).unwrap();
    let look = || {
        [&["status", "--porcelain", "--branch", "--ignored"][..], &["diff"], &["worktree", "list"]]
            .map(|args| git(&top, args))
    };
    let before = look();

    let mut dev = start_dev("first.log");
    let id =
        run(&["task", "submit", "my-shop", "--title", "My change", "--branch", "feature"]).ok();
    run(&["task", "wait", "my-shop", id.trim()]).ok();

    assert_eq!(look(), before);
    let page =
        dev.log().split_once("The page is at ").unwrap().1.lines().next().unwrap().to_owned();
    assert!(get_signed_in(&page, "/projects/my-shop").1.contains("My change"));
    assert_eq!(
        git(&top, &["rev-parse", &format!("gateraft/{}", id.trim())]),
        git(&top, &["rev-parse", "feature"])
    );
    dev.signal(Signal::INT);
    assert_eq!(dev.exit_code(), Some(0));
    let _dev = start_dev("second.log");
    assert!(run(&["task", "list", "my-shop"]).ok().contains("awaiting_user"));

    fs::write(top.join("gateraft.toml"), config.replace("timeout", "time_out")).unwrap();
    let line = config.lines().position(|line| line.starts_with("timeout")).unwrap() + 1;
    run(&["project", "apply", "gateraft.toml"])
        .refused_with(&format!("line {line}: unknown field `time_out`"));
}
