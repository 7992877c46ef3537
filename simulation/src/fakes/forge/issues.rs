//! The forge's issues. Their times are whole seconds, as a real forge's are.

use gateraft_worker::forge::{EventKind, Issue, IssueEvent};

use super::{ForgeKind, OURS};
use crate::world::World;

/// The label that makes an issue a task.
pub const LABEL: &str = "agent";

pub struct SimIssue {
    pub shown: Issue,
    pub(super) events: Vec<IssueEvent>,
    pub edited_at: Option<i64>,
}

impl SimIssue {
    pub fn is_labelled_and_open(&self) -> bool {
        self.shown.is_open && !self.shown.labels.is_empty()
    }

    /// The texts of gateraft's comments.
    pub fn our_comments(&self) -> Vec<&str> {
        let ours = self.events.iter().filter(|event| event.by == OURS);
        ours.filter_map(|event| match &event.kind {
            EventKind::Comment { body, .. } => Some(&**body),
            _ => None,
        })
        .collect()
    }
}

impl World {
    pub fn forge_time(&self) -> i64 {
        (self.now / 1000) as i64
    }

    pub fn open_issue(&mut self, author: &str) -> u64 {
        let number = self.forge.new_id();
        let shown = Issue {
            number,
            url: format!("https://forge.example/issues/{number}"),
            title: "An issue".into(),
            body: format!("Text {number}"),
            author: author.into(),
            is_open: true,
            labels: Vec::new(),
            updated: self.forge_time(),
        };
        self.forge.issues.insert(number, SimIssue { shown, events: Vec::new(), edited_at: None });
        number
    }

    /// Gives the label, after taking it off if it is there.
    pub fn label_issue(&mut self, number: u64, by: &str) {
        self.log(format_args!("{by} labels issue {number}"));
        self.add_event(number, by, EventKind::Labelled(LABEL.into())).shown.labels =
            vec![LABEL.into()];
        self.saw_label(number, by);
    }

    pub fn unlabel_issue(&mut self, number: u64, by: &str) {
        self.log(format_args!("{by} unlabels issue {number}"));
        self.add_event(number, by, EventKind::Other).shown.labels.clear();
    }

    /// Has its author edit its text. Where the forge does not tell of edits, nothing could show one in the
    /// second of a label, so there is none.
    pub fn edit_issue(&mut self, number: u64) {
        let is_new_label = |it: &IssueEvent| {
            matches!(it.kind, EventKind::Labelled(_)) && it.at == self.forge_time()
        };
        if !self.forge_params().tells_edits
            && self.forge.issues[&number].events.iter().any(is_new_label)
        {
            return;
        }
        self.log(format_args!("issue {number} is edited"));
        let (id, now) = (self.forge.new_id(), self.forge_time());
        let issue = self.touch(number);
        (issue.shown.body, issue.edited_at) = (format!("Text {id}"), Some(now));
        self.saw_issue_edited(number);
    }

    pub fn rename_issue(&mut self, number: u64, by: &str) {
        self.log(format_args!("{by} renames issue {number}"));
        let title = format!("Title {}", self.forge.new_id());
        self.add_event(number, by, EventKind::Renamed).shown.title = title;
    }

    pub fn close_issue(&mut self, number: u64, by: &str) {
        self.log(format_args!("{by} closes issue {number}"));
        self.saw_issue_closed(number, by);
        self.add_event(number, by, EventKind::Other).shown.is_open = false;
    }

    pub fn reply_to_issue(&mut self, number: u64, by: &str) {
        let id = self.forge.new_id();
        let body = format!("Reply {id}");
        self.log(format_args!("{by} writes {body:?} on issue {number}"));
        self.saw_reply(number, by, &body);
        self.add_event(number, by, EventKind::Comment { id, body });
    }

    pub(super) fn add_our_comment(&mut self, visit: u64, number: u64, body: String) {
        self.saw_our_comment(visit, number, &body);
        let id = self.forge.new_id();
        self.add_event(number, OURS, EventKind::Comment { id, body });
    }

    /// Gives a comment another text, or deletes it.
    pub(super) fn change_comment(&mut self, visit: u64, id: u64, body: Option<String>) {
        let is_it =
            |it: &IssueEvent| matches!(it.kind, EventKind::Comment { id: own, .. } if own == id);
        let mut issues = self.forge.issues.iter();
        let found =
            issues.find_map(|(number, it)| Some((*number, it.events.iter().position(is_it)?)));
        let Some((number, position)) = found else { return };
        match body {
            Some(body) => {
                self.saw_our_comment(visit, number, &body);
                self.touch(number).events[position].kind = EventKind::Comment { id, body };
            }
            None => {
                self.coverage.count("issue: a second comment was deleted");
                self.touch(number).events.remove(position);
            }
        }
    }

    fn add_event(&mut self, number: u64, by: &str, kind: EventKind) -> &mut SimIssue {
        let is_by_app = by == OURS && self.forge_params().kind != ForgeKind::FastForward;
        let event = IssueEvent { by: by.into(), is_by_app, at: self.forge_time(), kind };
        let issue = self.touch(number);
        issue.events.push(event);
        issue
    }

    fn touch(&mut self, number: u64) -> &mut SimIssue {
        let now = self.forge_time();
        let issue = self.forge.issues.get_mut(&number).expect("the issue exists");
        issue.shown.updated = now;
        issue
    }
}
