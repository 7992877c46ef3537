//! What an import has done, or would do.

use gateraft_proto::v1::{ImportTasksResponse, ImportedTask};
use serde_json::{Value, json};

/// The cluster's answer to an import, with what is needed to print it.
pub struct ImportOutcome {
    pub project: String,
    /// How many tasks the backlog has.
    pub count: usize,
    pub answer: ImportTasksResponse,
    pub is_dry_run: bool,
}

impl ImportOutcome {
    fn with(&self, outcome: &str) -> Vec<&ImportedTask> {
        self.answer.tasks.iter().filter(|task| task.outcome == outcome).collect()
    }

    fn unchanged(&self) -> usize {
        self.count
            - self.answer.added as usize
            - self.with("updated").len()
            - self.with("left_alone").len()
    }

    pub fn to_json(&self) -> Value {
        let task = |it: &ImportedTask| json!({"id": it.id, "outcome": it.outcome, "fields": it.fields, "status": it.status});
        json!({
            "project": self.project,
            "dry_run": self.is_dry_run,
            "added": self.answer.added,
            "updated": self.with("updated").len(),
            "left_alone": self.with("left_alone").len(),
            "unchanged": self.unchanged(),
            "tasks": Value::from_iter(self.answer.tasks.iter().map(task)),
        })
    }

    pub fn to_text(&self) -> String {
        let (project, added) = (&self.project, self.answer.added);
        let (updated, left_alone) = (self.with("updated"), self.with("left_alone"));
        let (verb, update) =
            if self.is_dry_run { ("to add", "to update") } else { ("added", "updated") };
        let counts = [
            (update, updated.len()),
            ("left alone", left_alone.len()),
            ("there already or landed", self.unchanged()),
        ];
        let counts = counts
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(what, count)| format!("; {what}: {count}"));
        let mut lines =
            vec![format!("tasks {verb} to {project}: {added}{}", String::from_iter(counts))];
        if self.is_dry_run {
            lines.extend(self.with("added").iter().map(|task| format!("  to add: {}", task.id)));
        }
        lines.extend(
            updated
                .iter()
                .map(|task| format!("  {update}: {} ({})", task.id, task.fields.join(", "))),
        );
        lines.extend(left_alone.iter().map(|task| {
            let cure = match task.status() {
                "done" => "for another change, give it a new id".into(),
                "cancelled" => {
                    format!("see `gateraft task edit {project} {0}` and `task reopen`", task.id)
                }
                _ => format!(
                    "it has started, so use `gateraft task edit {project} {}{}`",
                    task.id,
                    flags_for(&task.fields)
                ),
            };
            format!(
                "  left alone: {}, which is {} and differs in {}; {cure}",
                task.id,
                task.status(),
                task.fields.join(", ")
            )
        }));
        if self.is_dry_run {
            lines.push(
                "Nothing was changed. To do this, give the same command without --dry-run.".into(),
            );
        }
        lines.join("\n")
    }
}

/// The flags of `task edit` that change these keys of a task that has started.
fn flags_for(fields: &[String]) -> String {
    let flag = |field: &String| match &**field {
        "title" => " --title TEXT",
        "prompt" => " --prompt TEXT",
        "after" => " --after ID",
        "priority" => " --priority N",
        "budget_usd" => " --budget-usd N",
        _ => "",
    };
    let restarts = fields.iter().any(|field| matches!(&**field, "prompt" | "after"));
    String::from_iter(fields.iter().map(flag).chain(restarts.then_some(" --restart")))
}
