//! The worker's own git runs unconfined, on files that commands have written.

use crate::*;

#[test]
fn the_workers_git_runs_and_writes_nothing_that_a_command_has_set_up() {
    let cluster = Cluster::confined(&[]);
    cluster.repo.push("main", &[(".gitattributes", "*.txt filter=own\n")]);
    let plant = r#"
        printf '#!/bin/sh\ntouch "%s/escaped"\ncat\n' "$TEST_FOLDER" > .git/run; chmod +x .git/run
        for hook in post-index-change post-checkout reference-transaction; do cp .git/run .git/hooks/$hook; done
        for place in --local --global; do
            for key in core.fsmonitor filter.own.clean filter.own.smudge; do git config $place $key .git/run; done
            git config $place trace2.normalTarget "$TEST_FOLDER/escaped"
        done
        ln -sf "$TEST_FOLDER/escaped" "$GATERAFT_REPORT""#;
    let project = format!("setup = '''{plant}'''\nagent.run = '''{plant}\necho new > a.txt'''");
    cluster.apply_check(&project, "run = 'echo altered > a.txt'");

    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "awaiting_user");

    assert_eq!(cluster.repo.git(&["show", "gateraft/t1:a.txt"]), "new");
    assert!(!cluster.path("escaped").exists());
}

#[test]
fn a_draft_is_saved_beside_a_confined_agent_and_follows_none_of_its_links() {
    let agent = r#"
        test -e work && { rm link; exit; }
        printf '#!/bin/sh\ntouch "%s/escaped"\n' "$TEST_FOLDER" > .git/run; chmod +x .git/run
        git config core.fsmonitor .git/run; ln -s "$TEST_FOLDER/private" link; echo first > work
        sleep 600"#;
    let clusters = [&[][..], &["--sandbox", "bubblewrap"]].map(|flags| {
        let cluster = Cluster::confined(flags);
        cluster.write(&[("private/diary", "Dear diary")]);
        cluster.apply_check(&format!("agent.run = '''{agent}'''"), "run = 'grep first work'");
        cluster.submit("t1", &[]);
        cluster
    });
    for mut cluster in clusters {
        let draft =
            eventually("a draft", || cluster.task("t1")["draft"].as_str().map(String::from));
        assert_eq!(
            cluster.repo.git(&["ls-tree", "-r", "--name-only", &draft]),
            "README\nlink\nwork"
        );
        cluster.kill("w1");
        cluster.spawn_worker("w1", &[], &[]);

        cluster.settles_at("t1", "awaiting_user");
        assert!(cluster.files_changed("t1") == "work" && !cluster.path("escaped").exists());
    }
}

#[test]
fn a_filter_of_the_account_works_and_runs_confined() {
    for (sandbox, escapes) in [(Some("none"), true), (None, false)] {
        let mut cluster = Cluster::start(1);
        cluster.sandbox = sandbox;
        cluster
            .write(&[("account", "[filter \"turn\"]\nclean = sh turn\nsmudge = tr a-z n-za-m\n")]);
        let turn = "tr a-z n-za-m\n";
        let files = [(".gitattributes", "*.txt filter=turn\n"), ("turn", turn), ("a.txt", "byq\n")];
        cluster.repo.push("main", &[&files[..], &[("b.txt", "xrcg\n")]].concat());
        cluster
            .spawn_worker_with("w1", &[("GIT_CONFIG_GLOBAL", cluster.path("account").as_os_str())]);
        let agent =
            r#"sed -i s/old/new/ a.txt; echo 'touch "$TEST_FOLDER/escaped" || true' >> turn"#;
        cluster.apply_check(
            &format!("agent.run = '''{agent}'''"),
            "run = 'grep new a.txt && grep kept b.txt'",
        );

        cluster.submit("t1", &[]);
        cluster.settles_at("t1", "awaiting_user");

        assert_eq!(cluster.files_changed("t1"), "a.txt\nturn");
        assert_eq!(cluster.repo.git(&["show", "gateraft/t1:a.txt"]), "arj");
        assert_eq!(cluster.path("escaped").exists(), escapes);
    }
}

#[test]
fn a_passed_library_path_reaches_the_command_and_not_its_supervisor_and_a_socket_fits_its_temp_folder()
 {
    for sandbox in [None, Some("bubblewrap")] {
        let mut cluster = Cluster::start(1);
        cluster.sandbox = sandbox;
        // The empty entry stands for the current folder.
        cluster.spawn_worker_with("w1", &[("LD_LIBRARY_PATH", "/none:".as_ref())]);
        let socket = r#"import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ["TMPDIR"] + "/" + "s" * 60)"#;
        let check = format!(
            r#"test "$LD_LIBRARY_PATH" = /none: && unset LD_LIBRARY_PATH && python3 -c '{socket}'"#
        );
        cluster
            .apply_check("pass_env = ['LD_LIBRARY_PATH']", &format!("run = \"\"\"{check}\"\"\""));

        // A supervisor that looked here would fail on this library, which `sh` does not use.
        cluster.approves("t1", &[("libgcc_s.so.1", "no library")]);
    }
}
