//! What needs root, or another project's program: a really full disk, and webhooks' signatures.

use crate::*;

/// A small disk, until it is dropped.
struct Mounted(PathBuf);

impl Mounted {
    fn at(folder: PathBuf) -> Self {
        fs::create_dir(&folder).unwrap();
        let disk = Self(folder);
        disk.mount("size=2m,mode=700");
        disk
    }

    fn mount(&self, options: &str) {
        Output::of(
            Command::new("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(&self.0),
        )
        .ok();
    }

    fn fill(&self) {
        fs::write(self.0.join("filler"), vec![1; 3 << 20]).unwrap_err();
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}

#[test]
fn the_doctor_names_a_workers_full_disk_and_no_other_cure() {
    let mut cluster = Cluster::start(1);
    let disk = Mounted::at(cluster.path("w1"));
    cluster.start_worker("w1", 1);
    cluster.apply_shop("true", "true", "true");
    disk.fill();

    let report = cluster.run(&["doctor"]).stdout;

    let cures = Vec::from_iter(report.lines().filter(|line| line.contains("Cure:")));
    assert!(cures.len() == 2 && cures.iter().all(|it| it.contains("make room")), "{report}");
}

#[test]
fn a_replica_on_a_full_disk_stops_and_comes_back_once_there_is_room() {
    let mut cluster = Cluster::prepare(3, LEASE);
    let disk = Mounted::at(cluster.path("n1"));
    cluster.replicas().iter().for_each(|name| cluster.start_replica(name));
    cluster.apply_shop("true", "true", "true");

    cluster.fill_disk_of("n1", "No space left on device");

    // A service manager starts it again before anybody has made room.
    disk.fill();
    for _ in 0..2 {
        cluster.start_replica("n1");
        let error = cluster.exit_error("n1");
        assert!(error.contains("its disk is full") && !error.contains("damaged"), "{error}");
    }

    disk.mount("remount,size=100m");
    cluster.start_replica("n1");
    cluster.assert_consistent_with(20);
}

#[test]
fn the_standard_webhooks_package_accepts_a_signature_and_refuses_a_changed_body() {
    let (cluster, receiver) = (Cluster::start(1), Receiver::start());
    let secret = cluster.json(&["webhook", "set", "tracker", &receiver.url])["secret"].take();
    let request = eventually("an event", || receiver.requests().pop());
    let script = "import json, sys, standardwebhooks
request = json.loads(sys.argv[2])
print(standardwebhooks.Webhook(sys.argv[1]).verify(request['body'], request['headers'])['type'])";
    let verify = |request: String| {
        Output::of(Command::new(python()).args(["-c", script, text(&secret), &request]))
    };

    assert_eq!(verify(request.to_string()).ok(), "webhook.set\n");
    verify(request.to_string().replace("tracker", "tracked")).refused_with("No matching signature");
}

#[test]
fn promtool_reads_the_metrics_and_every_one_that_an_alert_uses_is_there() {
    let (mut cluster, http) = (Cluster::prepare(1, LEASE), Port::claim());
    cluster.start_replica_with("n1", &["--http", &http.address]);
    cluster.run(&["webhook", "set", "tracker", &format!("http://{}", http.address)]).ok();
    let page = get(&http.address, "/metrics").unwrap().1;
    fs::write(cluster.path("page"), &page).unwrap();

    let checked = Output::of(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(fs::File::open(cluster.path("page")).unwrap()),
    );

    // It reads an older format, and so remarks on the names of OpenMetrics' counters.
    assert!(checked.stderr.lines().all(|line| line.contains("_total")), "{checked:?}");
    let rules = read("deploy/prometheus/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for metric in words.filter(|word| word.starts_with("gateraft_")) {
        assert!(page.lines().any(|line| line.split([' ', '{']).next() == Some(metric)), "{metric}");
    }
}
