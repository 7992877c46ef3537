//! Reads a backlog for `task import`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gateraft_node::IMPORT_BYTES;
use gateraft_proto::v1::{ImportMode, ImportTasksRequest, NewTask};
use serde::Deserialize;

use super::{KeyError, budget, key_error, read_text};

/// How to write a backlog, for someone who has none yet.
const FORM: &str = "write a table like this for each task:\n\
    [[task]]\nid = \"vat\"\ntitle = \"Add VAT\"\nprompt = \"The rate is 20%.\"";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Backlog {
    project: Option<String>,
    #[serde(default)]
    task: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    id: String,
    title: String,
    prompt: Option<String>,
    prompt_file: Option<PathBuf>,
    branch: Option<String>,
    module: Option<String>,
    #[serde(default)]
    after: Vec<String>,
    #[serde(default)]
    merge: bool,
    #[serde(default)]
    priority: i32,
    budget_usd: Option<toml::Value>,
}

/// Reads a backlog. `given` is the project that the command line names. `fallback` is asked for one if
/// neither that nor the file does.
pub fn load(
    path: &Path,
    given: Option<String>,
    fallback: impl FnOnce() -> Result<String>,
) -> Result<ImportTasksRequest> {
    let is_missing = path != Path::new("-") && matches!(path.try_exists(), Ok(false));
    ensure!(!is_missing, "there is no file {}; to make a backlog, {FORM}", path.display());
    super::load(path, |backlog: Backlog, folder| {
        if backlog.task.is_empty() {
            return key_error("task", format!("is missing; {FORM}"));
        }
        let project = match (given, backlog.project.clone()) {
            (Some(given), Some(own)) if given != own => {
                key_error("project", format!("is {own:?}, and the command names {given:?}"))
            }
            (Some(project), _) | (_, Some(project)) => Ok(project),
            (None, None) => {
                fallback().or_else(|why| key_error("project", format!("is missing; {why:#}")))
            }
        }?;
        backlog.into_request(project, folder)
    })
}

impl Backlog {
    fn into_request(self, project: String, folder: &Path) -> Result<ImportTasksRequest, KeyError> {
        let mut prompt_bytes = 0;
        let tasks = self.task.into_iter().enumerate().map(|(index, task)| {
            let Task {
                id,
                title,
                prompt,
                prompt_file,
                branch,
                module,
                after,
                merge,
                priority,
                budget_usd,
            } = task;
            let budget = budget(&format!("task.{index}.budget_usd"), budget_usd)?;
            let key = format!("task.{index}.prompt_file");
            let prompt = match (prompt, prompt_file) {
                (Some(_), Some(_)) => key_error(key, "cannot stand beside `prompt`"),
                (_, Some(file)) => read_text(&folder.join(file))
                    .or_else(|error| key_error(key, format!("{error:#}"))),
                (prompt, None) => Ok(prompt.unwrap_or_default()),
            }?;
            // The whole check comes after the last file, and each can be larger than the limit.
            prompt_bytes += prompt.len();
            if prompt_bytes > IMPORT_BYTES {
                let cause =
                    format!("takes the backlog's text over the limit of {IMPORT_BYTES} bytes");
                return key_error(format!("task.{index}"), cause);
            }
            Ok(NewTask { id, title, prompt, branch, module, after, merge, priority, budget })
        });
        let tasks = tasks.collect::<Result<_, KeyError>>()?;
        let request = ImportTasksRequest {
            request_id: String::new(),
            project,
            tasks,
            mode: ImportMode::Update.into(),
        };
        gateraft_node::check_backlog(request.clone()).map(|()| request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKLOG: &str = r#"project = "shop"
[[task]]
id = "a"
title = "Café"
prompt_file = "a.md"
[[task]]
id = "b"
title = "Second"
prompt = """
One
Two"""
after = ["a"]
"#;

    fn load_text(text: &str, prompt: &str) -> Result<ImportTasksRequest> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.md"), prompt).unwrap();
        std::fs::write(folder.path().join("backlog.toml"), text).unwrap();
        load(&folder.path().join("backlog.toml"), None, || anyhow::bail!("name it"))
    }

    #[test]
    fn files_saved_on_windows_give_the_same_backlog() {
        let clean = load_text(BACKLOG, "é\nx").unwrap();
        let windows = format!("\u{feff}{}", BACKLOG.replace('\n', "\r\n"));
        assert_eq!(load_text(&windows, "\u{feff}é\r\nx").unwrap(), clean);
        assert_eq!([&clean.tasks[0].prompt, &clean.tasks[1].prompt], ["é\nx", "One\nTwo"]);
    }

    #[test]
    fn no_prompt_file_is_read_once_the_limit_is_passed() {
        let task =
            |n, file| format!("[[task]]\nid = 't{n}'\ntitle = 'T'\nprompt_file = '{file}'\n");
        let tasks: String = (0..11).map(|n| task(n, "a.md")).chain([task(11, "missing")]).collect();
        let error = load_text(&format!("project = 'shop'\n{tasks}"), &"x".repeat(200_000));
        let error = error.unwrap_err().to_string();
        assert!(
            error.contains("line 42: task: takes the backlog's text over the limit"),
            "{error}"
        );
    }

    #[test]
    fn a_missing_or_empty_backlog_gets_an_example_that_works() {
        let missing = load(Path::new("no-such-backlog.toml"), None, || anyhow::bail!("name it"));

        for error in [missing, load_text("", "")].map(|it| it.unwrap_err().to_string()) {
            let (_, example) = error.split_once("for each task:\n").expect(&error);
            assert_eq!(load_text(&format!("project = 'a'\n{example}"), "").unwrap().tasks.len(), 1);
        }
    }

    #[test]
    fn each_mistake_gets_its_line_and_cause() {
        for (right, wrong, expected) in [
            ("project = \"shop\"", "", "line 1: project: is missing"),
            ("a.md", "b.md", "line 5: task.prompt_file: cannot read"),
            ("id = \"b\"", "id = \"a\"", "line 7: task.id: \"a\" is used twice"),
            ("id = \"b\"", "id = \"b c\"", "line 7: task.id: \"b c\" must start"),
            ("\"Second\"", "\" \"", "line 8: task.title: must not be empty"),
            ("[\"a\"]", "\"a\"", "line 12: invalid type: string \"a\", expected a sequence, such"),
            ("after = [\"a\"]", "priority = 1001", "line 12: task.priority: must be from -1000"),
            ("after = [\"a\"]", "priority = 'high'", "line 12: invalid type: string \"high\""),
            ("after = [\"a\"]", "budget_usd = 0", "line 12: task.budget_usd: expected an amount"),
            ("after", "needs", "line 12: unknown field `needs`"),
        ] {
            let error = load_text(&BACKLOG.replace(right, wrong), "").unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
