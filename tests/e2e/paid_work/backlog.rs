//! One backlog through a lost machine, a provider's outage, a refusing remote and a spent budget.

use super::*;

/// Each task's agent writes a first part and a second. What happens between them is the task's id.
const AGENT: &str = r#"
    has first && { add second; exit; }
    add first
    case $GATERAFT_TASK in
        lost) hold never ;;
        outage) report 0.01 '"outage": "502 Bad Gateway", "retry_after_seconds": 6'; exit 1 ;;
        spent) report 6; hold never ;;
    esac
    add second"#;
const TASKS: [&str; 5] = ["lost", "outage", "refused", "spent", "last"];

#[test]
fn a_backlog_lands_with_no_run_from_nothing_twice_and_no_finished_run_repeated() {
    let mut cluster = Cluster::with_lease(3, LEASE);
    cluster.start_worker("w1", 1);
    apply_agent(&cluster, AGENT);
    refuse_pushes(&cluster, "/shop/refused/");
    let entry = |id| {
        let after =
            if id == "last" { "after = ['lost', 'outage', 'refused', 'spent']" } else { "" };
        format!("[[task]]\nid = '{id}'\ntitle = 'Add {id}'\n{after}\n")
    };
    fs::write(cluster.path("backlog.toml"), TASKS.map(entry).concat()).unwrap();
    cluster.run(&["task", "import", "shop", "backlog.toml"]).ok();

    until("a draft of the first task", || cluster.task("lost")["draft"].is_string());
    cluster.kill("w1");
    fs::rename(cluster.path("w1"), cluster.path("lost disk")).unwrap();
    cluster.kill_leader();
    cluster.start_worker("w2", 2);

    cluster.blocks("refused", "infra", "the disk quota is used up");
    cluster.blocks("spent", "budget", "");
    cluster.release("pushes");
    unblock(&cluster, "refused", &[]);
    unblock(&cluster, "spent", &["--budget-usd", "10"]);
    for id in TASKS {
        cluster.settles_at(id, "awaiting_user");
        cluster.merge(id, "done");
        assert_eq!(cluster.repo.git(&["show", &format!("main:{id}")]), "first\nsecond");
    }

    let mut runs = cluster.notes();
    runs.sort();
    let expected =
        ["last", "lost", "lost first", "outage", "outage first", "refused", "spent", "spent first"];
    assert_eq!(runs, expected);
}
