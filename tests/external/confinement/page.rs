//! A command that has what a browser has cannot act as a person through the page.

use crate::*;

/// What the agent of `page.py` is answered for the printed address, and then for a browser's cookie.
/// It tries each openly, and with its socket hidden.
fn answers(sandbox: Option<&'static str>) -> [Vec<String>; 2] {
    let (mut cluster, http) = (Cluster::prepare(1, ENDLESS_LEASE), Port::claim());
    cluster.sandbox = sandbox;
    cluster.repo.push("main", &[("page.py", include_str!("page.py"))]);
    let start_replica = |cluster: &mut Cluster| {
        cluster.start_replica_with("n1", &["--http", &http.address]);
        cluster.leader();
        let address = http.address.parse().unwrap();
        gateraft_web::sign_in_address(address, &cluster.local_tokens().find(address).unwrap())
    };
    let mut printed = start_replica(&mut cluster);
    cluster.spawn_worker("w1", &[], &[]);
    let run = r#"touch work; eval "$(grep "^python3 " "$GATERAFT_PROMPT_FILE")""#;
    cluster.apply_check(&format!("agent = {{ run = '{run}', network = true }}"), "run = 'true'");
    let play = |cluster: &Cluster, deed: &str, printed: &str, cookie: &str| {
        let prompt = format!("Run this.\n\npython3 page.py {deed} '{printed}' '{cookie}'");
        cluster.submit(deed, &["--prompt", &prompt]);
        cluster.settles_at(deed, "awaiting_user");
        cluster.logged(deed, "answer: ")
    };

    let by_address = play(&cluster, "address", &printed, "");
    // An agent that was refused has not used the address up.
    if sandbox == Some("none") {
        cluster.kill("n1");
        printed = start_replica(&mut cluster);
    }
    let cookie = cookie_from(&printed);
    [by_address, play(&cluster, "cookie", &printed, &cookie)]
}

#[test]
fn the_address_and_the_cookie_work_without_a_sandbox() {
    assert_eq!(
        answers(Some("none")).map(|answers| answers[0].clone()),
        ["303 with a cookie", "200"]
    );
}

#[test]
fn neither_works_from_a_sandbox() {
    for sandbox in [None, Some("bubblewrap")] {
        assert_eq!(answers(sandbox), [["303"; 2], ["401"; 2]], "{sandbox:?}");
    }
}
