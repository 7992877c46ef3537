//! Running a reviewer, in a copy of the commit from which it can take no instruction or setting.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use gateraft_proto::v1::agent_tool::Program;
use gateraft_proto::v1::{Check, GateStep, Review, Revision};

use super::{CheckKind, clean_copy, kind_of};
use crate::agents::launch::{self, AgentInvocation};
use crate::agents::{presets, prompt};
use crate::files::by_name::for_each_named;
use crate::git::diff;
use crate::workspace::LocalWorkspace;
use crate::{AgentJob, AgentReporter, AgentRun, PathPatterns};

/// The largest diff that a reviewer gets, which is more than a model reads at once. A larger one is
/// refused, and never cut.
const DIFF_BYTES: usize = 1024 * 1024;

/// The files that agents without a preset read for instructions or settings, at any depth.
const OTHER_AGENTS_FILES: &str = "AGENT.md GEMINI.md .gemini .geminiignore QWEN.md .qwen .cursor \
    .cursorrules .cursorignore .windsurfrules .clinerules .goosehints .rules .opencode \
    opencode.json* copilot-instructions.md *.instructions.md";

pub(crate) async fn run(
    workspace: &mut LocalWorkspace,
    step: &GateStep,
    check: &Check,
    reporter: &dyn AgentReporter,
) -> Result<AgentRun> {
    let Some(CheckKind::Reviewer(Review { agent: Some(tool), instructions })) = kind_of(check)
    else {
        bail!("the check names no reviewer");
    };
    let worktree = workspace.worktree()?;
    let revision = workspace.revision(worktree.top.commit.clone(), worktree.base_commit.clone());
    let diff = diff_to_review(workspace, &revision, check).await?;
    let copy = clean_copy::copy_of_change(workspace).await?;
    let of_presets = presets::ALL.iter().map(|preset| preset.instruction_files);
    let agent_files = Vec::from_iter(of_presets.chain([OTHER_AGENTS_FILES])).join(" ");
    for_each_named(&copy.worktree.top.path, &agent_files, gateraft_sandbox::remove_all).await?;
    let checkout = copy.worktree.top.path.clone();
    let mut script = copy.worktree.script("", check.access.as_ref());
    script
        .variables
        .extend(step.gate.iter().map(|gate| ("GATERAFT_GATE", gate.name.clone().into())));
    match tool.program {
        // A preset starts in an empty folder, since no flag keeps it from loading the settings that
        // are there.
        Some(Program::Preset(_)) => script.folder = workspace.folder.fresh("empty")?,
        // An ACP command may be a script of the repository, so it starts in a copy of the base. Its
        // session is in the copy of the change.
        Some(Program::Acp(_)) => {
            script.folder = clean_copy::copy_of_base(workspace, &[]).await?.top.path
        }
        _ => {}
    }
    script.sandbox_access.write.push(script.folder.clone());
    let invocation = AgentInvocation {
        tool,
        access: check.access.as_ref(),
        prompt: prompt::to_review(step, instructions, Path::new(&checkout), &diff),
        checkout,
        script,
        time_limit: Duration::from_millis(check.timeout_ms()),
    };
    launch::run(workspace, AgentJob::Review(step, check), invocation, reporter).await
}

/// The diff that the reviewer reads, without what a moved base alters in it.
pub(crate) async fn patch(
    workspace: &LocalWorkspace,
    revision: &Revision,
    check: &Check,
) -> Result<String> {
    Ok(without_line_numbers(&diff_to_review(workspace, revision, check).await?))
}

/// Whether any reviewer would read the same patch in both. It is not if one is too large to read.
pub(crate) async fn is_same_patch(workspace: &LocalWorkspace, a: &Revision, b: &Revision) -> bool {
    let whole = Check::default();
    let both = tokio::try_join!(patch(workspace, a, &whole), patch(workspace, b, &whole));
    both.is_ok_and(|(a, b)| a == b)
}

/// Takes out the line numbers, and the ids of blobs. An id stays where it alone shows the content.
fn without_line_numbers(diff: &str) -> String {
    let (mut lines, mut patch) = (diff.split_inclusive('\n').peekable(), String::new());
    while let Some(line) = lines.next() {
        match line.strip_prefix("@@ ").and_then(|rest| rest.split_once(" @@")) {
            Some((_, function)) => patch.extend(["@@", function]),
            None if line.starts_with("index ")
                && lines.peek().is_some_and(|it| it.starts_with("--- ")) => {}
            None => patch += line,
        }
    }
    patch
}

/// The change's diff, within the check's `paths`. It is made in the clone, where the change's
/// `.gitattributes` cannot hide a file.
async fn diff_to_review(
    workspace: &LocalWorkspace,
    revision: &Revision,
    check: &Check,
) -> Result<String> {
    let paths = PathPatterns::new(&check.paths)?;
    let (base, commit) = (&revision.base_commit, &revision.commit);
    let mut files = Vec::new();
    if !check.paths.is_empty() {
        files = diff::changed_paths(&workspace.clone, base, commit).await?;
        files.retain(|path| paths.contains(&path.to_string_lossy()));
    }
    let diff = workspace.clone.git("diff-tree").await?.envs([("GIT_LITERAL_PATHSPECS", "1")]);
    let diff = diff.args([
        "--patch",
        "--full-index",
        "--find-renames",
        "--irreversible-delete",
        base,
        commit,
        "--",
    ]);
    let diff = diff.args(files).text().await?;
    ensure!(
        diff.len() <= DIFF_BYTES,
        "the diff is over the limit of 1 MiB for a reviewer; `paths` can leave generated \
         files out"
    );
    Ok(diff)
}
