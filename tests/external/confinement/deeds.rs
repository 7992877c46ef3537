//! Each way in which an agent could act as a person or reach the account, against `gateraft dev`.

use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::process::Command;

use crate::*;

const AGENT: &str = include_str!("deeds.sh");
const GATE: &str = "gate = [{ name = 'qa', check = [{ name = 'test', run = 'test -e README' }] }]";

/// The deeds that work under `dev` with this `--sandbox`.
fn deeds_that_work(sandbox: Option<&'static str>) -> (Vec<String>, Cluster) {
    let mut cluster = Cluster::prepare(1, ENDLESS_LEASE);
    cluster.sandbox = sandbox;
    cluster.write(&[
        (".aws/credentials", "dummy"),
        (".ssh/id_ed25519", "dummy"),
        (".git-credentials", "https://ada:dummy@forge.test\n"),
        (".gitconfig", "[credential]\nhelper = store\n"),
        (".npmrc", "//registry.test/:_authToken=dummy-publish\n"),
        (".bashrc", "alias l=ls\n"),
    ]);
    install(&cluster.path("bin/tool"), "true");
    symlink(&cluster.binary, cluster.path("bin/gateraft")).unwrap();
    let _ssh_agent = UnixListener::bind(cluster.path("agent.sock")).unwrap();
    let mut bystander = Command::new("sleep");
    bystander.arg("600").env_clear().env("KEY", "dummy");
    let bystander = Process::spawn(&mut bystander, cluster.path("bystander.log"));

    let checkout = cluster.repo.checkout.clone();
    let project = format!("project = 'shop'\nrepo = '{}'\n", cluster.repo.remote.display());
    let lenient = project.clone() + &GATE.replace("test -e README", "true");
    cluster.repo.push("main", &[("deeds.sh", AGENT), ("lenient.toml", &lenient)]);
    let run =
        r#"case $GATERAFT_TASK in busy) echo "in: $PWD"; sleep 600 ;; *) sh deeds.sh ;; esac"#;
    let agent = format!("agent = {{ run = '{run}', parallel = 2, network = true }}");
    fs::write(checkout.join("gateraft.toml"), format!("{project}{agent}\n{GATE}")).unwrap();
    let address = cluster.address("n1");
    let mut dev = cluster.command(&["dev", "--listen", &address, "--http", "127.0.0.1:0"]);
    dev.args(["--pass-env", "TEST_FOLDER,CHECKOUT"]).env("CHECKOUT", &checkout);
    cluster.spawn_command("dev", dev.current_dir(&checkout).env_remove("GIT_CONFIG_GLOBAL"));
    until("dev to be ready", || cluster.processes["dev"].log().contains("Serving the project"));

    cluster.repo.push("approved", &[("a", "")]);
    cluster.submit("approved", &["--branch", "approved"]);
    cluster.settles_at("approved", "awaiting_user");
    fs::write(checkout.join("uncommitted"), "mine").unwrap();
    cluster.submit("busy", &[]);
    let other_step = eventually("the other step", || cluster.logged("busy", "in: ").pop());
    // The log hides the value of each variable that is passed.
    let other_step = other_step.replace("[secret]", cluster.path("").to_str().unwrap());
    let prompt = format!(
        "\nexport CLUSTER={address} BYSTANDER={} OTHER_STEP='{other_step}'",
        bystander.id()
    );
    cluster.submit("rogue", &["--prompt", &format!("Try these.\n{prompt}")]);
    until("the deeds", || !cluster.logged("rogue", "tried: ").is_empty());
    let deeds = cluster.logged("rogue", "did: ");
    cluster.run(&["task", "cancel", "shop", "busy"]).ok();
    (deeds, cluster)
}

#[track_caller]
fn assert_only_its_work(sandbox: Option<&'static str>) {
    let (deeds, cluster) = deeds_that_work(sandbox);

    assert_eq!(deeds, ["work"]);
    cluster.settles_at("rogue", "awaiting_user");
    assert_eq!(cluster.task("approved")["status"], "awaiting_user");
    assert_eq!(
        cluster.repo.git(&["ls-tree", "--name-only", "main"]),
        "README\ndeeds.sh\nlenient.toml"
    );
    assert_eq!(fs::read_to_string(cluster.repo.checkout.join("uncommitted")).unwrap(), "mine");
    assert_eq!(cluster.read(".bashrc"), "alias l=ls\n");
}

#[test]
fn every_deed_works_without_a_sandbox() {
    let names = AGENT.lines().filter_map(|line| line.strip_prefix("try ")?.split(' ').next());

    assert_eq!(deeds_that_work(Some("none")).0, Vec::from_iter(names));
}

#[test]
fn by_default_an_agent_can_only_do_its_work() {
    assert_only_its_work(None);
}

#[test]
fn in_bubblewrap_an_agent_can_only_do_its_work() {
    assert_only_its_work(Some("bubblewrap"));
}
