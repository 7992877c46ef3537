//! Short runs of `gateraft bench`. They check that it works, and judge no speed.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

fn bench(cluster: &Cluster, flags: &str) -> Value {
    cluster.json(&Vec::from_iter(["bench"].into_iter().chain(flags.split(' '))))
}

#[test]
fn it_takes_tasks_through_replicas_of_its_own_and_leaves_nothing_behind() {
    let cluster = Cluster::prepare(1, LEASE);
    std::fs::create_dir(cluster.path("disk")).unwrap();

    let report =
        bench(&cluster, "--tasks 200 --in-flight 50 --workers 2 --retention 1s --dir disk");
    let failover = bench(&cluster, "failover --trials 2 --dir disk");

    assert!(report["tasks"].as_u64() >= Some(200), "{report}");
    assert_eq!(report["task"]["count"], report["tasks"]);
    assert!(report["peak_memory_bytes"].as_u64() > report["empty_memory_bytes"].as_u64());
    assert_eq!(failover["failover"]["count"], 2);
    assert_eq!(std::fs::read_dir(cluster.path("disk")).unwrap().count(), 0);
}

#[test]
fn it_measures_an_existing_cluster_unless_that_is_in_service_and_cleans_up_when_interrupted() {
    let mut cluster = Cluster::secured(1);
    let tokens = cluster.json(&["token", "list"]);
    let workers = |cluster: &Cluster| cluster.json(&["cluster", "status"])["workers"].take();

    assert_eq!(bench(&cluster, "--existing --tasks 20 --in-flight 1 --workers 1")["tasks"], 20);
    cluster.spawn("bench", &["bench", "--existing", "--in-flight", "5", "--workers", "1"]);
    until("its worker", || workers(&cluster)[0]["connected"] == true);
    cluster.processes["bench"].signal(Signal::INT);

    assert!(cluster.exit_error("bench").contains("interrupted"));
    assert_eq!(workers(&cluster), json!([]));
    assert_eq!(cluster.json(&["token", "list"]), tokens);
    cluster.apply_shop("true", "true", "true");
    cluster.run(&["bench", "--existing"]).refused_with("not in service");
    cluster.run(&["bench", "--endpoints", &cluster.address("n1")]).refused_with("--existing");
}
