//! What an agent says, and what it is told.

use super::*;

#[test]
fn a_question_is_shown_first_halts_nobody_and_its_answer_goes_on_from_the_draft() {
    let cluster = Cluster::small();
    let script = r#"
        grep -q 'Answer: Up' "$GATERAFT_PROMPT_FILE" && { add rest; exit; }
        [ $GATERAFT_TASK = t4 ] && { add first; echo 'QUESTION: Which file next'; exit; }
        [ $GATERAFT_TASK = t1 ] || { echo 'Which file do you mean?'; exit; }
        add first; report 0.01 '"question": "Round up or down?"'"#;
    apply_agent(&cluster, script);
    for id in ["t1", "t2", "t3", "t4"] {
        cluster.submit(id, &[]);
        cluster.blocks(id, "question", if id == "t1" { "Round up or down?" } else { "Which file" });
    }
    let shown = cluster.run(&["task", "show", "shop", "t1"]).ok();
    assert!(shown.starts_with("The agent asks:\n  Round up or down?"), "{shown}");
    assert!(events(&cluster.task("t1"), "blocked")[0].contains("Round up or down?"));

    cluster.run(&["task", "answer", "shop", "t1", "--text", "Up."]).ok();

    cluster.settles_at("t1", "awaiting_user");
    assert_eq!(file_of(&cluster, "t1", "t1"), "first\nrest");
    assert!(last_prompt(&cluster, "t1").contains("Question: Round up or down?\nAnswer: Up."));
    cluster.run(&["task", "answer", "shop", "t1", "--text", "Down."]).refused_with("question");
}

#[test]
fn a_correction_is_told_the_checks_its_own_work_the_earlier_rounds_and_the_tasks_before_it() {
    let cluster = Cluster::small();
    let script = r#"
        add line; n=$(wc -l < $GATERAFT_TASK); report 0.01 "\"summary\": \"$GATERAFT_TASK has $n lines.\""
        "$GATERAFT_CHECKS" > /dev/null; note "checks $?""#;
    let check =
        r#"run = 'test ! -e t2 || { echo "only $(wc -l < t2) of 3"; test $(wc -l < t2) = 3; }'"#;
    cluster.apply_check(&agent(script), check);
    cluster.submit("t1", &[]);
    cluster.submit("t2", &["--after", "t1"]);
    cluster.settles_at("t1", "awaiting_user");
    cluster.merge("t1", "done");

    let task = cluster.settles_at("t2", "awaiting_user");

    let prompt = last_prompt(&cluster, "t2");
    for told in [
        "only 2 of 3",
        "only 1 of 3",
        "t2 has 2 lines.",
        "t1 has 1 lines.",
        "test ! -e t2",
        "these files:\n\n    t2\n",
        "Do not weaken the tests",
    ] {
        assert!(prompt.contains(told), "{told}\n{prompt}");
    }
    let own_checks =
        Vec::from_iter(cluster.notes().into_iter().filter(|it| it.starts_with("checks")));
    assert_eq!(own_checks, ["checks 0", "checks 1", "checks 1", "checks 0"]);
    let summaries = items(&task["attempts"]).filter_map(|it| it["summary"].as_str());
    assert!(summaries.eq(["t2 has 1 lines.", "t2 has 2 lines.", "t2 has 3 lines."]));
    cluster.merge("t2", "done");
    let message = cluster.repo.git(&["log", "-1", "--format=%B", "main"]);
    assert_eq!(message, "Add a thing\n\nt2 has 3 lines.\n\nGateraft-Task: shop/t2");
}

#[test]
fn the_agents_own_checks_never_pass_by_running_nothing() {
    let cluster = Cluster::small();
    let script = r#"for name in qa check qa/check other; do "$GATERAFT_CHECKS" $name; note $?; done; add all"#;
    cluster.apply_check(&agent(script), "run = 'test -e t1'");
    cluster.submit("t1", &[]);

    cluster.settles_at("t1", "awaiting_user");

    assert_eq!(cluster.notes(), ["t1", "1", "1", "1", "2"]);
}

#[test]
fn a_question_shows_no_value_that_was_passed_to_the_agent() {
    let mut cluster = Cluster::start(1);
    cluster.spawn_worker_with("w1", &[("SHOP_KEY", "swordfish-and-marlin".as_ref())]);
    let script = r#"
        case $GATERAFT_TASK in
            split) key='swordfish\u001b[m-and-marlin' ;;
            *) key=$(printf %s "$SHOP_KEY" | base64) ;;
        esac
        printf '{"question": "Is it %s?"}' "$key" > "$GATERAFT_REPORT""#;
    cluster.apply_check(&format!("{}pass_env = ['SHOP_KEY']", agent(script)), "run = 'true'");
    for (id, shown) in [("split", "Is it "), ("encoded", "they hold a secret")] {
        cluster.submit(id, &[]);
        let task = cluster.blocks(id, "question", shown).to_string();
        assert!(!task.contains("swordfish") && !task.contains("c3dvcmRm"), "{task}");
    }
}

#[test]
fn an_agent_that_finds_its_draft_complete_may_end_with_an_offer() {
    let cluster = Cluster::small();
    apply_agent(
        &cluster,
        "has all && { echo 'It is done. Shall I add docs?'; exit; }; add all; exit 1",
    );
    cluster.submit("t1", &[]);
    cluster.settles_at("t1", "blocked");

    unblock(&cluster, "t1", &[]);

    cluster.settles_at("t1", "awaiting_user");
}
