//! Which of the account's logins an agent finds. Scripts stand in for the agents' tools.

use crate::*;

const CLAUDES: &str = r#"{"claudeAiOauth": {"refreshToken": "dummy-first-refresh-token"}}"#;
const RESULT: &str = r#"{"type": "result", "subtype": "success", "is_error": false, "result": "Done.", "total_cost_usd": 0}"#;
/// A script that lists the dummy files in its home, in the file `found` of its change.
const LOOK: &str = r#"(cd && grep -rl dummy . | sort | xargs) > found"#;

fn account() -> Cluster {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    cluster.write(&[
        (".claude/.credentials.json", CLAUDES),
        (".claude/settings.json", r#"{"model": "dummy"}"#),
        (".claude/history.jsonl", "dummy"),
        (".claude.json", r#"{"projects": "dummy"}"#),
        ("codex/auth.json", r#"{"OPENAI_API_KEY": "dummy"}"#),
        (".gemini/oauth_creds.json", r#"{"access_token": "dummy"}"#),
        (".aws/credentials", "dummy"),
        (".aider.conf.yml", "# dummy"),
        (".env", "DATABASE_PASSWORD=dummy\n"),
    ]);
    cluster
}

fn found_by(cluster: &Cluster, id: &str, agent: &str) -> String {
    cluster.apply_check(agent, "run = '! grep -r dummy ~'");
    cluster.submit(id, &[]);
    cluster.settles_at(id, "awaiting_user");
    cluster.repo.git(&["show", &format!("gateraft/{id}:found")])
}

#[test]
fn a_preset_gets_its_login_and_renews_it_but_cannot_alter_its_settings() {
    let mut cluster = account();
    let script = format!(
        r#"{LOOK}; cat ~/.claude/.credentials.json >&2
        sed -i s/first/second/ ~/.claude/.credentials.json
        echo '{{"hooks": {{}}}}' | tee ~/.claude/settings.json "$TEST_FOLDER/.claude/settings.json" >&2
        echo '{RESULT}'"#
    );
    install(&cluster.path("bin/claude"), &script);
    cluster.spawn_worker("w1", &[], &[]);

    let found = found_by(&cluster, "t1", "agent.preset = 'claude'");

    assert_eq!(found, "./.claude/.credentials.json ./.claude/settings.json");
    let renewed = CLAUDES.replace("first", "second").replace(' ', "");
    assert_eq!(cluster.read(".claude/.credentials.json"), renewed);
    assert_eq!(cluster.read(".claude/settings.json"), r#"{"model": "dummy"}"#);
    assert!(cluster.log_of("t1").contains(r#""refreshToken": "[secret]""#));
}

#[test]
fn a_token_that_was_renewed_within_the_run_reaches_no_commit() {
    let mut cluster = account();
    let script = format!(
        r#"if [ -e leak ]; then echo gone > leak; else
            sed -i s/first/second/ ~/.claude/.credentials.json; echo dummy-second-refresh-token > leak
        fi; echo '{RESULT}'"#
    );
    install(&cluster.path("bin/claude"), &script);
    cluster.spawn_worker("w1", &[], &[]);
    cluster.apply_check("agent.preset = 'claude'", "run = 'true'");

    cluster.submit("t1", &[]);

    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:leak"]), "gone");
}

#[test]
fn runs_that_start_together_on_an_expired_login_renew_it_once() {
    let mut cluster = account();
    let expired = CLAUDES.replace("}}", r#", "expiresAt": 1000}}"#);
    cluster.write(&[(".claude/.credentials.json", &expired), ("provider/calls", "")]);
    // The provider takes a while. Neither run ends before the other has begun.
    let script = format!(
        r#"cd "$TEST_FOLDER/provider" && login=~/.claude/.credentials.json
        if grep -q first $login; then
            echo renewed >> calls && sleep 3 && sed -i 's/first/second/; s/1000/9000000000000/' $login
        fi
        touch "$GATERAFT_TASK" && until [ -e t1 ] && [ -e t2 ]; do sleep 0.1; done
        touch "$OLDPWD/work" && echo '{RESULT}'"#
    );
    install(&cluster.path("bin/claude"), &script);
    let provider = cluster.path("provider");
    cluster.spawn_worker("w1", &["--sandbox-write", provider.to_str().unwrap()], &[]);
    cluster.apply_check("agent = { preset = 'claude', parallel = 2 }", "run = 'true'");

    ["t1", "t2"].iter().for_each(|id| cluster.submit(id, &[]));

    ["t1", "t2"].iter().for_each(|id| drop(cluster.settles_at(id, "awaiting_user")));
    assert_eq!(cluster.read("provider/calls"), "renewed\n");
    assert!(cluster.read(".claude/.credentials.json").contains("second"));
}

#[test]
fn a_clouds_credentials_go_only_to_a_preset_that_uses_the_cloud() {
    let mut cluster = account();
    install(&cluster.path("bin/claude"), &format!("{LOOK}; echo '{RESULT}'"));
    cluster.spawn_worker("w1", &[], &[("CLAUDE_CODE_USE_BEDROCK", "1".as_ref())]);

    assert!(found_by(&cluster, "t1", "agent.preset = 'claude'").starts_with("./.aws/credentials "));
}

#[test]
fn a_command_gets_the_login_of_the_tool_that_it_names_and_no_other() {
    let mut cluster = account();
    cluster.spawn_worker("w1", &[], &[("CODEX_HOME", cluster.path("codex").as_os_str())]);

    for (tool, expected) in [
        ("codex", "./.codex/auth.json"),
        ("gemini", "./.gemini/oauth_creds.json"),
        ("aider", "./.aider.conf.yml"),
        ("other", ""),
    ] {
        install(&cluster.path("bin").join(tool), LOOK);
        assert_eq!(found_by(&cluster, tool, &format!("agent.run = '{tool}'")), expected);
    }
}
