//! A commit holds what the agent changed, all of it, and nothing else.

use std::ffi::OsStr;
use std::fs;

use crate::harness::*;

const APPROVE: &str = "run = 'true'";

/// Has the agent do the task `id`, and returns the paths that its approved commit changes.
#[track_caller]
fn commit_of(cluster: &Cluster, id: &str, more: &str, agent: &str) -> String {
    cluster.apply_remote("shop", "shop.git", more, &format!("set -e\n{agent}"), APPROVE);
    cluster.submit(id, &[]);
    cluster.passes_at_once("shop", id);
    cluster.files_changed(id)
}

/// A script after which the branch `side` and `HEAD` differ in the line of `README`.
const DIVERGE: &str = "git switch -qc side; echo side > README; git commit -qam Side
    git switch -q --detach main; echo mine > README; git commit -qam Mine";
const FAIL_TO_POP: &str = "echo stashed > README; git stash; echo mine > README
    git commit -qam Mine; git stash pop";

#[test]
fn conflict_markers_half_done_operations_and_files_that_git_refuses_block_at_once() {
    let cluster = Cluster::small();
    let markers = "conflict markers in these files:\nREADME";
    for (id, agent, cause) in [
        ("pop", FAIL_TO_POP.into(), markers),
        ("pop-staged", format!("{FAIL_TO_POP}; git add --all"), markers),
        ("pop-reset", format!("{FAIL_TO_POP}; git reset"), markers),
        ("pop-moved", format!("{FAIL_TO_POP}; mv README README.md"), markers),
        ("encoding", "echo 'README working-tree-encoding=UTF-16' > .gitattributes".into(), "BOM"),
        ("merge", format!("{DIVERGE}; git merge side; git commit -am Merged"), markers),
        (
            "pick",
            format!("{DIVERGE}; git cherry-pick side; sed -i /^.....[=\\<]/d README"),
            markers,
        ),
        ("rebase", format!("{DIVERGE}; git rebase side"), "git rebase half done"),
        ("stopped", format!("{DIVERGE}; git rebase --exec false main"), "git rebase half done"),
        ("am", format!("{DIVERGE}; git format-patch -1 --stdout side | git am"), "`git am` half"),
        ("bisect", format!("{DIVERGE}; git bisect start HEAD main"), "bisection half done"),
    ] {
        cluster.apply_remote(id, "shop.git", "", &format!("{agent}\ntouch work"), APPROVE);
        cluster.submit_to(id, id);
        let reason = cluster.agent_is_blocked(id, id);
        assert!(reason.contains(cause), "{id}: {reason}");
    }
    let refs = cluster.repo.git(&["for-each-ref", "refs/gateraft"]);
    assert!(refs.lines().all(|line| line.ends_with("-draft")), "{refs}");
}

#[test]
fn a_resolved_conflict_and_markers_that_are_meant_are_committed() {
    let cluster = Cluster::small();
    let example = "<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> other\n";
    cluster.repo.push("main", &[("examples", example)]);
    let resolved = format!("{FAIL_TO_POP} || printf 'Both\\n=======\\n' > README");
    assert_eq!(commit_of(&cluster, "t1", "", &resolved), "README");
    let meant =
        "echo more >> README; git stash; git stash pop; cp examples new; cat new >> examples";
    assert_eq!(commit_of(&cluster, "t2", "", meant), "README\nexamples\nnew");
    assert_eq!(commit_of(&cluster, "t3", "", "cat examples >> README"), "README");
}

/// A cluster whose repository has files that were committed before the attributes that ask for
/// another form.
fn with_unnormalized_files() -> Cluster {
    let cluster = Cluster::small();
    let files = [("crlf", "a\r\nb\r\n"), ("mixed.bat", "a\r\nb\n"), ("ident", "$Id: old $\n")];
    cluster.repo.push("main", &files);
    let checkout = &cluster.repo.checkout;
    fs::write(checkout.join(".gitattributes"), "crlf text\n*.bat eol=crlf\nident ident\n").unwrap();
    git(checkout, &["add", ".gitattributes"]);
    git(checkout, &["commit", "--message", "Attributes"]);
    git(checkout, &["push", "../shop.git", "main"]);
    cluster
}

#[test]
fn a_file_that_is_stored_against_its_attributes_joins_only_a_change_to_it() {
    let cluster = with_unnormalized_files();
    for (id, more, agent, changed) in [
        ("t1", "", "touch work", "work"),
        ("t2", "", "touch work *; git add --all; git commit -m Work", "work"),
        ("t3", "setup = 'true'", "touch work *", "work"),
        ("t4", "", "echo 'work text' >> .gitattributes; touch *", ".gitattributes"),
        ("t5", "", "printf 'c\\r\\n' >> crlf", "crlf"),
        ("t8", "setup = 'touch *'", "sed -i 's/\\r//' crlf", "crlf"),
        ("t6", "", "echo >> .gitattributes; git add --renormalize crlf", ".gitattributes\ncrlf"),
    ] {
        assert_eq!(commit_of(&cluster, id, more, agent), changed, "{id}");
    }
    assert_eq!(cluster.repo.git(&["show", "gateraft/t5:crlf"]), "a\nb\nc");
    cluster.apply_remote("shop", "shop.git", "", "touch *", APPROVE);
    cluster.submit("t7", &[]);
    assert!(cluster.agent_is_blocked("shop", "t7").contains("changed nothing"));
}

#[test]
fn linked_worktrees_excluded_files_and_a_sparse_checkout_are_no_part_of_the_change() {
    let cluster = Cluster::small();
    cluster.repo.push("main", &[("src/a", ""), ("docs/b", "")]);
    for (id, more, agent) in [
        ("t1", "", "git worktree add .agent/trees/one; touch .agent/trees/one/scratch"),
        ("t2", "setup = 'git worktree add base'", "touch base/scratch"),
        ("t3", "", "echo 'notes*' >> .git/info/exclude; touch notes.md src/notes"),
        ("t4", "setup = 'echo /out >> .git/info/exclude'", "mkdir out; touch out/built"),
        ("t5", "", "git sparse-checkout set src; test ! -e docs"),
    ] {
        assert_eq!(commit_of(&cluster, id, more, &format!("{agent}; touch work")), "work", "{id}");
    }
    let forced = "echo notes >> .git/info/exclude; touch notes; git add --force notes";
    assert_eq!(commit_of(&cluster, "t6", "", forced), "notes");
}

#[test]
fn what_python_and_npm_leave_is_committed_only_where_the_repository_has_such_files() {
    let cluster = Cluster::small();
    let agent = "for folder in .venv env/bin src/__pycache__ src/a.egg-info node_modules/a; do
        mkdir -p $folder; touch $folder/python; done; touch env/pyvenv.cfg work";
    assert_eq!(commit_of(&cluster, "t1", "", agent), "work");
    cluster.repo.push("main", &[("node_modules/vendored", "")]);
    assert_eq!(commit_of(&cluster, "t2", "", agent), "node_modules/a/python\nwork");
}

#[test]
fn work_that_is_left_in_a_stash_or_on_another_branch_is_named() {
    let cluster = Cluster::small();
    let agent = format!("{DIVERGE}; echo more > README; git stash");
    assert_eq!(commit_of(&cluster, "t1", "", &agent), "README");
    assert!(cluster.log_of("t1").contains("not the agent's work in: side, stash\n"));

    cluster.apply_remote("shop", "shop.git", "", &format!("{DIVERGE}; git switch main"), APPROVE);
    cluster.submit("t2", &[]);
    let reason = cluster.agent_is_blocked("shop", "t2");
    assert!(reason.contains("changed nothing") && reason.ends_with("work in: side"), "{reason}");
}

#[test]
fn the_lines_that_setup_changed_stay_out_of_a_file_that_the_agent_changed_too() {
    let cluster = Cluster::small();
    cluster.repo.push("main", &[("settings", "token = none\n\n\n\nsize = 1\n")]);
    let setup = "setup = 'sed -i s/none/local/ settings; chmod +x settings; true'";
    let show = |name| cluster.repo.git(&["show", name]);
    commit_of(&cluster, "t1", setup, "sed -i s/1/2/ settings");
    assert_eq!(show("gateraft/t1:settings"), "token = none\n\n\n\nsize = 2");
    assert_eq!(cluster.repo.git(&["diff", "--summary", "main", "gateraft/t1"]), "");
    commit_of(&cluster, "t2", setup, "git mv settings moved");
    assert_eq!(show("gateraft/t2:moved"), show("main:settings"));
}

#[test]
fn the_accounts_git_settings_alter_no_content_mode_or_name() {
    let mut cluster = Cluster::start(1);
    let home = cluster.path("home");
    fs::create_dir_all(home.join("git")).unwrap();
    fs::write(home.join("git/ignore"), "*.log\n").unwrap();
    fs::write(home.join("git/attributes"), "* text eol=crlf ident\n").unwrap();
    let config = "[core]\nautocrlf = true\neol = crlf\nsafecrlf = true\nfileMode = false
        symlinks = false\nignoreCase = true\nignoreStat = true\nsparseCheckout = true
        [i18n]\ncommitEncoding = ISO-8859-1\n[init]\ndefaultObjectFormat = sha256
        defaultRefFormat = reftable\n[diff]\nignoreSubmodules = all\n[add]\nignoreErrors = true\n";
    let global = home.join("git/config");
    fs::write(&global, config).unwrap();
    let variables = [
        ("GIT_CONFIG_GLOBAL", global.as_os_str()),
        ("XDG_CONFIG_HOME", home.as_os_str()),
        ("GIT_CONFIG_PARAMETERS", OsStr::new("'core.ignoreCase=true'")),
        ("GIT_LITERAL_PATHSPECS", OsStr::new("1")),
        ("GIT_DEFAULT_HASH", OsStr::new("sha256")),
    ];
    cluster.spawn_worker("w1", &["--pass-env", "XDG_CONFIG_HOME"], &variables);
    cluster.repo.add_submodule("lib");
    std::os::unix::fs::symlink("README", cluster.repo.checkout.join("old-link")).unwrap();
    cluster.repo.push("main", &[(".gitattributes", "*.txt text\n"), ("a.txt", "a\n"), ("run", "")]);
    let agent = r#"test -L old-link; test "$(cat README a.txt lib/README | wc -c)" = 18
        printf 'dos\r\n$Id: mine $\r\n' > dos; echo more >> README; touch readme wanted.log
        chmod +x run; ln -s README link
        test "$(git status --porcelain | wc -l)" = 6"#;

    assert_eq!(commit_of(&cluster, "t1", "", agent), "README\ndos\nlink\nreadme\nrun\nwanted.log");
    let show = |args: &[&str]| cluster.repo.git(args);
    assert_eq!(show(&["show", "gateraft/t1:dos"]), "dos\r\n$Id: mine $");
    let modes = show(&["ls-tree", "--format=%(objectmode)", "gateraft/t1", "link", "run"]);
    assert_eq!(modes, "120000\n100755");
    assert!(!show(&["cat-file", "commit", "gateraft/t1"]).contains("encoding"));
}
