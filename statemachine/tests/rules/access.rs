//! Access tokens.

use gateraft_statemachine::*;

use crate::story::*;

/// The name of each token that is not revoked, with the last digit of its hash.
fn live(story: &Story) -> Vec<String> {
    let live = story.state.access_tokens().filter(|token| !token.revoked);
    live.map(|token| format!("{} {}", token.grant.name, &token.grant.hash.as_str()[63..])).collect()
}

#[test]
fn a_cluster_of_format_1_that_has_tokens_always_has_an_operator() {
    let mut story = Story::in_format(1);
    let create = |name, role, secret| ClientCommand::CreateToken(grant(name, role, secret));

    assert_eq!(story.request(create("w1", Role::Worker, 1)), Err(Rejection::NoOperatorLeft));
    story.request(create("ada", Role::Operator, 2)).unwrap();
    story.request(create("w1", Role::Worker, 1)).unwrap();
    assert_eq!(
        story.request(ClientCommand::RevokeToken { name: id("ada") }),
        Err(Rejection::NoOperatorLeft)
    );
    assert_eq!(
        story.request(create("ada", Role::Viewer, 3)),
        Err(Rejection::TokenExists(id("ada")))
    );

    assert_eq!(live(&story), ["w1 1", "ada 2"]);
}

#[test]
fn the_first_token_may_have_any_role_and_only_the_account_may_revoke_the_last_operator() {
    let mut story = Story::new();
    for grant in [grant("metrics", Role::Viewer, 1), grant("ada", Role::Operator, 2)] {
        story.request(ClientCommand::CreateToken(grant)).unwrap();
    }
    let request = ClientCommand::RevokeToken { name: id("ada") };

    assert_eq!(story.request(request.clone()), Err(Rejection::NoOperatorLeft));
    story.run(Command::Client { id: id("own"), by: None, request }).unwrap();

    assert_eq!(live(&story), ["metrics 1"]);
}

#[test]
fn a_seeded_token_replaces_the_one_with_its_name_which_cannot_be_seeded_again() {
    let mut story = Story::new();

    for secret in [1, 2, 1] {
        story.run(Command::SeedToken(grant("operator", Role::Operator, secret))).unwrap();
    }

    assert_eq!(live(&story), ["operator 2"]);
}

#[test]
fn each_change_of_a_token_is_counted_and_a_revoked_operator_is_not_one_that_stays() {
    let mut story = Story::new();
    for (name, secret) in [("ada", 1), ("bo", 2)] {
        story.request(ClientCommand::CreateToken(grant(name, Role::Operator, secret))).unwrap();
    }
    let mut revoke = |name| story.request(ClientCommand::RevokeToken { name: id(name) });

    assert_eq!([revoke("bo"), revoke("ada")], [Ok(Reply::Done), Err(Rejection::NoOperatorLeft)]);
    assert_eq!(story.state.token_changes(), 3);
}
