//! Whom the base's history names.

use super::*;

#[test]
fn a_corrected_and_squashed_branch_keeps_its_authors_and_sign_offs() {
    let cluster = Cluster::small();
    cluster.apply_check(&agent("add mended"), "run = 'test -e $GATERAFT_TASK || test -e t2'");
    for (id, file, bots) in [("t1", "a", true), ("t2", "t2", false)] {
        git(&cluster.repo.checkout, &["fetch", "../shop.git", "main"]);
        git(&cluster.repo.checkout, &["reset", "--hard", "FETCH_HEAD"]);
        for name in ["Zoë", "Bo"] {
            fs::write(cluster.repo.checkout.join(file), name).unwrap();
            let author = format!("{name} <{}@example.invalid>", name.len());
            let message = format!("Work of {name}\n\nSigned-off-by: {author}");
            git(&cluster.repo.checkout, &["add", "."]);
            git(&cluster.repo.checkout, &["commit", "--author", &author, "--message", &message]);
        }
        git(&cluster.repo.checkout, &["push", "../shop.git", &format!("HEAD:refs/heads/{id}")]);
        let [first, last] =
            ["HEAD^", "HEAD"].map(|it| git(&cluster.repo.checkout, &["rev-parse", it]));
        cluster.submit(id, &["--branch", id]);
        cluster.settles_at(id, "awaiting_user");
        cluster.merge(id, "done");

        let commit = cluster.repo.git(&["log", "-1", "--format=%an%n%(trailers)", "main"]);
        let expected = [
            "Bo",
            "Co-authored-by: Zoë <4@example.invalid>",
            "Co-authored-by: dev-main[bot] <dev-main@gateraft.invalid>",
            "Signed-off-by: Zoë <4@example.invalid>",
            "Signed-off-by: Bo <2@example.invalid>",
            &format!("Gateraft-Source: {first}"),
            &format!("Gateraft-Source: {last}"),
            &format!("Gateraft-Task: shop/{id}"),
        ];
        let expected = expected.into_iter().filter(|line| bots || !line.contains("[bot]"));
        assert!(commit.lines().eq(expected), "{commit}");
    }
}
