//! Running a reviewer, in a copy of the commit from which it can take no instruction or setting.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use gateraft_proto::v1::agent_tool::Program;
use gateraft_proto::v1::{Check, GateStep, Review, check};

use super::agent_run::Errand;
use super::bench::LocalBench;
use super::command::Script;
use super::named_files::{for_each_named, remove};
use crate::agents::prompt;
use crate::{AgentRun, Job, Liaison, Paths};

/// More than a model reads at once. A reviewer never gets only a part of the diff.
const DIFF_BYTES: usize = 1024 * 1024;

/// What agents load unasked, at any depth.
const AGENT_FILES: &str = "CLAUDE.md CLAUDE.local.md .claude .mcp.json AGENT.md AGENTS.md \
    AGENTS.override.md .agents .codex .aider* .env GEMINI.md .gemini .geminiignore QWEN.md .qwen \
    .cursor .cursorrules .cursorignore .windsurfrules .clinerules .goosehints .rules .opencode \
    opencode.json* copilot-instructions.md *.instructions.md";

impl LocalBench {
    pub(super) async fn review(
        &mut self,
        step: &GateStep,
        check: &Check,
        liaison: &Liaison<'_>,
    ) -> Result<AgentRun> {
        let Some(check::Kind::Review(Review { agent: Some(tool), instructions })) = &check.kind
        else {
            bail!("the check names no reviewer");
        };
        let diff = self.diff_to_review(check).await?;
        let copy = self.copy_of_change().await?;
        for_each_named(&copy.worktree.path, AGENT_FILES, remove).await?;
        let checkout = copy.worktree.path.clone();
        let mut script = Script::new("", &copy.worktree, check.access.as_ref());
        script
            .variables
            .extend(step.gate.iter().map(|gate| ("GATERAFT_GATE", gate.name.clone().into())));
        match tool.program {
            // No flag keeps these from loading settings from the folder that they start in.
            Some(Program::Preset(_)) => script.folder = self.folder.fresh("empty")?,
            // The command may be a script of the repository. Its session is in the change.
            Some(Program::Acp(_)) => script.folder = self.copy_of_base(&[]).await?.path,
            _ => {}
        }
        script.reach.write.push(script.folder.clone());
        let errand = Errand {
            tool,
            access: check.access.as_ref(),
            prompt: prompt::to_review(step, instructions, Path::new(&checkout), &diff),
            checkout,
            script,
            time_limit: Duration::from_millis(check.timeout_ms()),
        };
        self.send_agent(Job::Review(step, check), errand, liaison).await
    }

    /// It is made in the clone, where the change's `.gitattributes` cannot hide a file.
    async fn diff_to_review(&self, check: &Check) -> Result<String> {
        let (worktree, paths) = (self.worktree()?, Paths::new(&check.paths)?);
        let (base, commit) = (&worktree.base_commit, &worktree.commit);
        let mut files = Vec::new();
        if !check.paths.is_empty() {
            files = self.clone.changed_paths(base, commit).await?;
            files.retain(|path| paths.contains(&path.to_string_lossy()));
        }
        let diff = self.clone.git("diff-tree").await?.envs([("GIT_LITERAL_PATHSPECS", "1")]);
        let diff =
            diff.args(["--patch", "--find-renames", "--irreversible-delete", base, commit, "--"]);
        let diff = diff.args(files).text().await?;
        ensure!(
            diff.len() <= DIFF_BYTES,
            "the diff is over the limit of 1 MiB for a reviewer; `paths` can leave generated \
             files out"
        );
        Ok(diff)
    }
}
