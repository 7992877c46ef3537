//! What can happen only on GitHub, or can be brought about only on the stand-in.

use super::shop::*;

#[test]
fn reviews_count_in_the_order_of_their_submission_and_an_apps_review_does_not_count() {
    let shop = Shop::start();
    shop.publish("t1");
    let review = |id, user, review| shop.forge.review_with_id(id, user, 1, review);
    shop.between_polls(|| {
        review(12, "some[bot]", Review::request_changes("Beep."));
        review(14, "bo", Review::request_changes("Never mind."));
        review(9, "bo", Review::approve());
        review(16, "ada", Review::request_changes("More."));
    });

    let second = shop.await_status("t1", "awaiting_user", 4);

    let asked = "a person asked for changes: ada, in a review:\n\nMore.";
    assert_eq!(events(&second, "sent_back"), [asked]);
    review(10, "bo", Review::request_changes("An old draft."));
    shop.await_status("t1", "awaiting_user", 6);
    shop.await_poll(1);
    assert_eq!((shop.cluster.notes().len(), shop.opening_calls()), (3, 1));
}

#[test]
fn a_merge_whose_base_is_gone_blocks_and_frees_the_line() {
    let shop = Shop::start();
    shop.publish("t1");
    shop.publish("t2");
    shop.cluster.repo.git(&["update-ref", "refs/heads/trunk", "main"]);
    shop.cluster.repo.git(&["symbolic-ref", "HEAD", "refs/heads/trunk"]);
    shop.cluster.repo.git(&["update-ref", "-d", "refs/heads/main"]);

    shop.cluster.merge("t1", "blocked");

    shop.cluster.repo.git(&["update-ref", "refs/heads/main", "trunk"]);
    shop.cluster.merge("t2", "done");
}
