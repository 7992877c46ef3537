//! What `doctor` says of a forge, and a repository that gets a new name.

use super::*;

fn doctor(shop: &Shop) -> String {
    let Output { stdout, stderr, .. } = shop.cluster.run(&["doctor"]);
    stdout + &stderr
}

#[test]
fn doctor_tries_the_tokens_rights_and_reads_the_protection_without_changing_anything() {
    let shop = Shop::start();
    shop.apply(AGENT, INTAKE);

    let sound =
        eventually("the worker", || Some(doctor(&shop)).filter(|it| it.contains("shop on w1")));
    shop.forge.create_label("gateraft");
    shop.forge.protect(Some(Protection {
        required_statuses: vec!["gateraft/qa".into()],
        ..Protection::default()
    }));
    let loose = doctor(&shop);
    shop.forge.set_access("bot", Access::Read);
    let reading = doctor(&shop);

    assert!(
        sound.contains("the token may write: ")
            && sound.contains("main requires the gates' statuses"),
        "{sound}"
    );
    assert!(sound.contains("has no label gateraft") && !loose.contains("has no label"), "{loose}");
    assert!(loose.contains("main does not require gateraft/secops"), "{loose}");
    assert!(reading.contains("the token's account may only read acme/shop"), "{reading}");
    let calls = shop.api().calls().0;
    assert!(calls.iter().filter(|it| it.is_write()).all(|it| it.status == Some(422)), "{calls:?}");
}

#[test]
fn work_goes_on_after_the_repository_is_renamed() {
    let shop = Shop::start();
    shop.publish("t1");

    shop.forge.rename_repository("mall");

    shop.publish("t2");
    shop.cluster.run(&["task", "merge", "shop", "--all", "--wait", "--timeout", "90s"]).ok();
    assert!([1, 2].iter().all(|it| matches!(shop.pull(*it).state, PullState::Merged(_))));
}
