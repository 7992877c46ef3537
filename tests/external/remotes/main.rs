//! Remotes over real SSH and HTTPS on loopback, Git LFS and git-crypt. It needs sshd, lighttpd, openssl,
//! git-lfs and git-crypt, so `.ci/run` runs it and `cargo test` does not:
//! `cargo test --test remotes`.

#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod server;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::harness::*;
use crate::server::Server;

const APPROVE: &str = "run = 'true'";

/// An account's git config with a credential helper.
fn https_account(password: &str) -> String {
    format!("[credential]\nhelper = \"!echo username=bot; echo password={password}; :\"\n")
}

/// Starts a worker whose account is on a desktop, where git and ssh would ask for a password in a
/// window.
fn start_worker_with_account(cluster: &mut Cluster, git_config: &str) {
    let (config, window) = (cluster.path("account"), cluster.path("window"));
    fs::write(&config, git_config).unwrap();
    fs::write(&window, "#!/bin/sh\ntouch \"$TEST_FOLDER/prompted\"\n").unwrap();
    fs::set_permissions(&window, fs::Permissions::from_mode(0o755)).unwrap();
    let certificate = cluster.path("certificate");
    let variables = [
        ("GIT_SSL_CAINFO", certificate.as_os_str()),
        ("no_proxy", "127.0.0.1".as_ref()),
        ("GIT_CONFIG_GLOBAL", config.as_os_str()),
        ("SSH_ASKPASS", window.as_os_str()),
        ("DISPLAY", ":99".as_ref()),
    ];
    cluster.spawn_worker_with("w1", &variables);
}

/// Each bad account blocks the task with its message, and the good one then takes it through.
fn only_the_good_account_gets_in(
    mut cluster: Cluster,
    url: &str,
    bad: [(String, &str); 2],
    good: &str,
) {
    start_worker_with_account(&mut cluster, "");
    cluster.repo.add_submodule("lib");
    cluster.apply_remote("shop", url, "", "cp lib/README work", "run = 'cmp lib/README work'");
    for (number, (account, message)) in bad.iter().enumerate() {
        fs::write(cluster.path("account"), account).unwrap();
        let id = format!("t{number}");
        cluster.submit(&id, &[]);
        let task = cluster.settles_at(&id, "blocked");
        assert_eq!(task["blocked"]["origin"], "infra");
        assert!(task["blocked"]["reason"].to_string().contains(message), "{task:#}");
        assert!(!cluster.path("prompted").exists());
    }

    fs::write(cluster.path("account"), good).unwrap();
    cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!(task["commit"], cluster.repo.tip("gateraft/t1"));

    cluster.repo.push("main", &[("newer", "")]);
    assert_eq!(cluster.merge("t1", "done")["merged_as"], cluster.repo.tip("main"));
    until("the sweep", || cluster.repo.git(&["for-each-ref", "refs/gateraft"]).is_empty());
}

#[test]
fn ssh_works_with_the_workers_key_and_a_wrong_or_locked_key_blocks_without_a_prompt() {
    let (cluster, server) = (Cluster::start(1), Server::ssh());
    let bad = ["wrong", "locked"].map(|key| (server.ssh_account(key), "Permission denied"));
    let url = server.ssh_url(&cluster.repo);
    only_the_good_account_gets_in(cluster, &url, bad, &server.ssh_account("good"));
}

#[test]
fn https_works_with_the_workers_helper_and_a_wrong_or_missing_password_blocks_without_a_prompt() {
    let cluster = Cluster::start(1);
    let server = Server::https(&cluster);
    let bad = [
        (https_account("herring"), "Authentication failed"),
        (String::new(), "terminal prompts disabled"),
    ];
    let good = https_account("swordfish");
    only_the_good_account_gets_in(cluster, &server.https_url(), bad, &good);
}

/// Puts `old.bin` on `main` as a large file.
fn use_lfs(repo: &Repo) {
    git(&repo.checkout, &["lfs", "install", "--local", "--skip-repo"]);
    // Its hook cannot push to a bare path.
    git(&repo.checkout, &["config", "core.hooksPath", "/dev/null"]);
    repo.push("main", &[(".gitattributes", "*.bin filter=lfs -text\n"), ("old.bin", "old")]);
    git(&repo.checkout, &["remote", "add", "origin", repo.remote.to_str().unwrap()]);
    git(&repo.checkout, &["lfs", "push", "--all", "origin"]);
}

/// The contents of a remote's large files, in order.
fn large_files(remote: &Path) -> String {
    shell(remote, "find . -path './lfs/objects/*' -type f -exec awk 1 {} + | sort | xargs")
}

#[test]
fn large_files_reach_another_worker_through_the_handoff_repo_and_the_repo_only_once_approved() {
    let mut cluster = Cluster::with_lease(1, LEASE);
    use_lfs(&cluster.repo);
    git(&cluster.path(""), &["init", "--bare", "private.git"]);
    let agent =
        r#"test "$(cat old.bin)$(git status --porcelain)" = old && printf new > 'a new.bin'"#;
    let check = r#"run = '''echo >> "$TEST_FOLDER/notes"
        while [ "$GATERAFT_WORKER" = w1 ]; do sleep 0.1; done
        touch ./*.bin; test "$(cat old.bin 'a new.bin')$(git status --porcelain)" = oldnew'''"#;
    cluster.apply_remote("shop", "shop.git", "handoff_repo = 'private.git'", agent, check);
    cluster.start_worker("w1", 1);
    cluster.submit("t1", &[]);
    cluster.await_notes(1);
    assert_eq!(large_files(&cluster.path("private.git")), "new\n");
    assert_eq!(large_files(&cluster.repo.remote), "old\n");

    cluster.kill("w1");
    cluster.start_worker("w2", 1);

    assert_eq!(verdicts(&cluster.settles_at("t1", "awaiting_user")), ["qa approved"]);
    assert!(cluster.repo.git(&["show", "gateraft/t1:a new.bin"]).contains("oid sha256:"));
    assert_eq!(large_files(&cluster.repo.remote), "new old\n");

    cluster.kill("w2");
    cluster.start_worker("w3", 1);
    cluster.repo.push("main", &[("newer", "")]);
    let events = cluster.merge("t1", "done")["events"].to_string();
    assert!(events.contains("passed qa") && !events.contains("failed qa"), "{events}");
    assert!(cluster.repo.git(&["show", "main:a new.bin"]).contains("oid sha256:"));
}

#[test]
fn large_files_travel_over_https_with_the_workers_helper() {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    let server = Server::https(&cluster);
    cluster.repo.push("main", &[(".gitattributes", "*.bin filter=lfs -text\n")]);
    start_worker_with_account(&mut cluster, &https_account("swordfish"));
    let check = "run = 'rm new.bin && git checkout new.bin && grep -x new new.bin'";
    cluster.apply_remote("shop", &server.https_url(), "", "echo new > new.bin", check);
    cluster.submit("t1", &[]);
    cluster.passes_at_once("shop", "t1");
    assert_eq!(large_files(server.folder.path()), "new\n");

    // A worker still tidies its clone after it has reported.
    cluster.run(&["worker", "drain", "w1"]).ok();
    assert_eq!(cluster.processes.remove("w1").unwrap().exit_code(), Some(0));
    fs::remove_dir_all(cluster.path("w1/clones/shop.git")).unwrap();
    start_worker_with_account(&mut cluster, &https_account("swordfish"));
    cluster.submit("t2", &["--branch", "gateraft/t1"]);
    assert_eq!(verdicts(&cluster.settles_at("t2", "awaiting_user")), ["qa approved"]);
}

#[test]
fn an_agent_can_start_to_use_lfs_but_cannot_hide_a_secret_in_it() {
    let mut cluster = Cluster::start(1);
    cluster.sandbox = None;
    cluster.start_worker("w1", 1);
    let agent = "git lfs track '*.bin'; printf 'data\\nAKIA%s\\n' Q7RZ4M2XW9KD3TPL > keys.bin";
    cluster.apply_remote(
        "shop",
        "shop.git",
        "max_gate_corrections = 0",
        agent,
        "builtin = 'secrets'",
    );
    cluster.submit("t1", &[]);

    cluster.blocks("t1", "agent", "keys.bin:2: this line adds");
    assert!(!cluster.path("shop.git/lfs").exists());

    let agent = "git lfs track '*.bin'; echo data > keys.bin";
    cluster.apply_remote("shop", "shop.git", "", agent, "builtin = 'secrets'");
    cluster.submit("t2", &[]);
    cluster.settles_at("t2", "awaiting_user");
    assert!(cluster.repo.git(&["show", "gateraft/t2:keys.bin"]).contains("oid sha256:"));
    assert!(cluster.path("shop.git/lfs").exists());
}

#[test]
fn a_worker_without_git_lfs_says_so() {
    let mut cluster = Cluster::start(1);
    use_lfs(&cluster.repo);
    shell(&cluster.path(""), r#"mkdir bin; ln -s "$(command -v git)" "$(command -v sh)" bin"#);
    let path = cluster.path("bin");
    cluster.spawn_worker_with("w1", &[("PATH", path.as_os_str())]);
    cluster.apply_remote("shop", "shop.git", "", ": > work", APPROVE);
    cluster.submit("t1", &[]);

    let task = cluster.settles_at("t1", "blocked");
    assert!(task["blocked"]["reason"].to_string().contains("install git-lfs"), "{task:#}");
}

#[test]
fn what_an_agent_writes_under_git_crypt_is_pushed_encrypted_and_a_person_can_read_it() {
    let mut cluster = Cluster::start(1);
    let checkout = &cluster.repo.checkout.clone();
    shell(checkout, "git-crypt init; git-crypt export-key ../key");
    cluster.sandbox = None;
    cluster.spawn_worker("w1", &["--sandbox-read", "key"], &[]);
    let attributes = "*.key filter=git-crypt diff=git-crypt\n";
    cluster
        .repo
        .push("main", &[(".gitattributes", attributes), ("a.key", "old"), ("b.key", "kept")]);
    let setup = r#"setup = 'git-crypt unlock "$TEST_FOLDER/key"'"#;
    let agent = "echo ' swordfish' >> a.key; echo marlin > c.key; echo noqa >> README";
    let check = r#"run = 'test "$(cat *.key | xargs)" = "old swordfish keptmarlin"'
        [[gate.check]]
        name = 'scan'
        format = 'sarif'
        run = '''grep swordfish a.key &&
            echo '{"version": "2.1.0", "runs": [{"results": []}]}' > "$GATERAFT_REPORT"'''"#;
    cluster.apply_remote("shop", "shop.git", setup, agent, check);
    cluster.submit("t1", &[]);
    cluster.passes_at_once("shop", "t1");

    assert_eq!(cluster.files_changed("t1"), "README\na.key\nc.key");
    let pushed = "git cat-file --batch-all-objects --batch | tr -cd a-z";
    let pushed = shell(&cluster.repo.remote, pushed);
    assert!(pushed.contains("gitattributes"), "{pushed}");
    assert!(!pushed.contains("swordfish") && !pushed.contains("marlin"), "{pushed}");
    git(checkout, &["pull", "../shop.git", "gateraft/t1"]);
    assert_eq!(fs::read_to_string(checkout.join("a.key")).unwrap(), "old swordfish\n");
}

#[test]
fn a_large_file_in_a_submodule_is_put_back_for_a_check_and_an_agents_edit_of_it_is_named() {
    let cluster = Cluster::small();
    let library = cluster.repo.add_submodule("lib");
    use_lfs(&library);
    let link = format!("160000,{},lib", library.tip("main"));
    git(&cluster.repo.checkout, &["update-index", "--cacheinfo", &link]);
    cluster.repo.push("main", &[]);
    let check = "run = 'note $(cat lib/*.bin); sed -i s/./-/ lib/*.bin; false'\nretries = 1";
    cluster.apply_check("agent.run = 'touch work; sed -i s/./-/ lib/*.bin'", check);

    cluster.submit("t1", &[]);
    assert!(cluster.agent_is_blocked("shop", "t1").contains("inside a submodule"));
    cluster.apply_check("", check);
    cluster.sends_back("t2", &[("work", "")]);
    let notes = cluster.notes();
    assert!(notes[0] == notes[1] && !notes[0].contains("oid sha256"), "{notes:?}");
}

#[test]
fn with_an_account_that_signs_all_that_gateraft_pushes_is_signed() {
    let mut cluster = Cluster::start(1);
    let account = r#"
        ssh-keygen -q -t ed25519 -N '' -f signing-key
        echo "worker@example.invalid $(cat signing-key.pub)" > signers
        git -C shop.git config gpg.ssh.allowedSignersFile "$PWD/signers"
        put() { git config --file account "$@"; }
        put user.name Worker; put user.email worker@example.invalid
        put gpg.format ssh; put user.signingKey "$PWD/signing-key"; put commit.gpgSign true"#;
    shell(&cluster.path(""), account);
    cluster.repo.push("by-hand", &[("unsigned", "")]);
    let hook = r#"while read -r old new ref; do
        case $ref in refs/heads/main | *-draft | */t1/*) ;; *) continue ;; esac
        for commit in $(git rev-list $new --not main 2> /dev/null); do git verify-commit $commit || exit 1; done
    done"#;
    install(&cluster.repo.remote.join("hooks/pre-receive"), hook);
    cluster.sandbox = None;
    cluster.spawn_worker_with("w1", &[("GIT_CONFIG_GLOBAL", cluster.path("account").as_os_str())]);
    let agent = r#"! cat "$TEST_FOLDER/signing-key" && test -e work && exit; touch work; exit 1"#;
    cluster.apply_remote("shop", "shop.git", "", agent, APPROVE);
    cluster.submit("t1", &[]);
    assert!(cluster.blocks("t1", "agent", "")["draft_ref"].is_string());
    cluster.run(&["task", "unblock", "shop", "t1"]).ok();
    cluster.settles_at("t1", "awaiting_user");
    cluster.submit("t2", &["--branch", "by-hand"]);
    cluster.settles_at("t2", "awaiting_user");

    cluster.merge("t2", "done");
    cluster.merge("t1", "done");

    let history = cluster.repo.git(&["log", "-2", "--format=%G? %an, by %cn", "main"]);
    assert_eq!(history, "G dev-main[bot], by Worker\nG test, by Worker");
}
