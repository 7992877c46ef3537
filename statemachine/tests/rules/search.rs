//! Searching tasks.

use gateraft_statemachine::*;

use crate::story::*;

/// Searches, and describes each status by its count and its page. A `+` says that more pages follow.
fn find(story: &Story, text: &str, after: Option<&str>) -> Vec<String> {
    let after = after.map(|task| (story.task(task).updated(), id(task)));
    let search = Search { text: text.into(), status: None, after, page_size: 2 };
    let describe = |Matches { status, count, page, has_more }| {
        let ids: Vec<_> = page.iter().map(|task| task.key.task.as_str()).collect();
        format!("{status} {count}: {}{}", ids.join(" "), if has_more { "+" } else { "" })
    };
    story.state.search(&key("t1").project, &search).unwrap().into_iter().map(describe).collect()
}

#[test]
fn a_search_reads_packed_titles_too_and_pages_from_the_newest() {
    let mut story = Story::new();
    for (task, title) in
        [("t1", "Café VAT"), ("t2", "t1"), ("t3", "VAT in the CAFÉ"), ("t4", "Tea")]
    {
        story.day += 1;
        story.submit(task, TaskSpec { title: title.into(), ..spec() }).unwrap();
    }
    assert_eq!(find(&story, "", None), ["todo 4: t4 t3+"]);
    assert_eq!(find(&story, "", Some("t3")), ["todo 4: t2 t1"]);

    for task in ["t2", "t1"] {
        story.day += 1;
        story.request(ClientCommand::Cancel { task: key(task) }).unwrap();
    }
    assert_eq!(find(&story, " vat  café", None), ["todo 1: t3", "cancelled 1: t1"]);
    assert_eq!(find(&story, "T1", None), ["cancelled 2: t1 t2"]);
    assert!(find(&story, "café tea", None).is_empty());
    story.submit("SHOP-7", spec()).unwrap();
    assert_eq!(find(&story, "Shop-7", None), ["todo 1: SHOP-7"]);
}
