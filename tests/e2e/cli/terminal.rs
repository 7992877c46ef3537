//! What the command line writes to a terminal, and to a pipe.

use std::process::Command;

use serde_json::Value;

use crate::harness::*;

#[test]
fn a_title_cannot_steer_a_terminal_and_colour_is_only_for_one() {
    let cluster = Cluster::small();
    cluster.apply_shop("sleep 300", "true", "true");
    let title = "café \u{9b}2J \u{202e}gnp.exe";
    cluster.run(&["task", "submit", "shop", "--id", "t1", "--title", title]).ok();
    until("the claim", || cluster.task("t1")["status"] == "working");

    let piped = cluster.run(&["task", "list", "shop"]).ok();
    let json = cluster.run(&["task", "list", "shop", "--json"]).ok();
    let mut forced = cluster.command(&["task", "list", "shop"]);
    let coloured = Output::of(forced.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR")).ok();

    for printed in [&piped, &json] {
        assert!(!printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{printed:?}");
    }
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()[0]["title"], title);
    let styles = ["\u{1b}[0m", "\u{1b}[1m", "\u{1b}[36m"];
    assert!(styles.iter().all(|style| coloured.contains(style)), "{coloured:?}");
    assert_eq!(styles.iter().fold(coloured, |text, style| text.replace(style, "")), piped);
}

#[test]
fn bash_completes_commands() {
    let folder = tempfile::tempdir().unwrap();
    let script = Output::of(gateraft(folder.path()).args(["completions", "bash"])).ok();
    std::fs::write(folder.path().join("script"), script).unwrap();
    let ask = ". ./script; COMP_WORDS=(gateraft task unb); COMP_CWORD=2; \
               _gateraft gateraft unb task; echo \"${COMPREPLY[@]}\"";

    let offered = Output::of(Command::new("bash").args(["-c", ask]).current_dir(&folder)).ok();

    assert_eq!(offered.trim(), "unblock");
}
