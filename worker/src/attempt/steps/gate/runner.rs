//! Running one tool once on one tree, and finding and recording results in the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use gateraft_proto::v1::{
    Check, CheckRun, FindCheckRunRequest, FindCheckRunResponse, Gate, GateStep,
    RecordCheckRunRequest, Revision, check,
};
use gateraft_suite::Change;
use tokio::time::{Instant, sleep};

use super::keys::Keys;
use crate::attempt::{Attempt, is_superseded};
use crate::checks::findings;
use crate::{SetupFailure, ToolRun, Workspace};

/// How often an attempt asks for the result of a run on the base that another is making.
const ASKING_INTERVAL: Duration = Duration::from_millis(200);

/// What a check can run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tree {
    Change,
    Base,
    /// The change's code with the base's tests.
    BaseTests,
    /// The change on another commit of the base.
    Trial,
}

/// A run, with what the attempt has seen of it.
pub(super) struct Run {
    pub tool: ToolRun,
    pub time: Duration,
    /// Whether another run of the check was under way on this worker.
    pub has_overlapped: bool,
}

/// What runs one gate's tools on one revision. It knows which tree is checked out.
pub(super) struct Runner<'a> {
    pub attempt: &'a Attempt,
    pub workspace: &'a mut dyn Workspace,
    pub step: &'a GateStep,
    pub gate: &'a Gate,
    pub revision: &'a Revision,
    pub keys: Keys<'a>,
    /// The commit of [`Tree::BaseTests`], once it is made.
    pub base_tests: Option<Revision>,
    /// The commit of [`Tree::Trial`].
    trial: Option<Revision>,
    /// The tree that is checked out, and the checks that have run in it.
    entered: Option<(Tree, BTreeSet<&'a str>)>,
    /// The checks that leave files behind, which a later one may need.
    builders: BTreeSet<&'a str>,
    /// Whether the last error came from making a worktree, and not from a check.
    cannot_check_out: bool,
}

impl Run {
    /// Whether it has failed, perhaps through no fault of its tree.
    pub fn is_doubtful(&self) -> bool {
        !self.tool.has_passed() && (self.has_overlapped || self.tool.may_be_stale)
    }
}

impl<'a> Runner<'a> {
    pub async fn new(
        attempt: &'a Attempt,
        workspace: &'a mut dyn Workspace,
        step: &'a GateStep,
        gate: &'a Gate,
        revision: &'a Revision,
    ) -> Result<Self> {
        let settings =
            attempt.assignment.workspace.as_ref().context("the assignment has no workspace")?;
        let task = attempt.assignment.task.as_ref().map_or("", |task| &task.id);
        let trees = workspace.trees(revision).await?.filter(|_| step.keeps_evidence);
        let mut runner = Self {
            attempt,
            workspace,
            step,
            gate,
            revision,
            keys: Keys {
                step,
                gate,
                settings,
                task,
                commit: &revision.commit,
                trees,
                change: None,
            },
            base_tests: None,
            trial: None,
            entered: None,
            builders: BTreeSet::new(),
            cannot_check_out: false,
        };
        if runner.keys.exist() && gate.checks.iter().any(|check| check.command().is_some()) {
            runner.change().await?;
        }
        Ok(runner)
    }

    /// Whether the error says nothing of the check that met it, and ends the whole gate.
    pub fn ends_gate(&self, error: &Error) -> bool {
        self.attempt.stop.is_cancelled() || is_superseded(error) || self.cannot_check_out
    }

    /// Turns an error that only means "no verdict" into `None`, for a run on another tree than the
    /// change's.
    pub fn or_no_verdict<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) if self.ends_gate(&error) && !error.is::<SetupFailure>() => Err(error),
            Err(error) => {
                self.cannot_check_out = false;
                let text = format!("{error:#}");
                self.workspace
                    .note(&format!("no verdict: {}", text.lines().next().unwrap_or_default()));
                Ok(None)
            }
        }
    }

    /// Makes this commit the one of [`Tree::Trial`].
    pub fn use_trial(&mut self, commit: Revision) {
        (self.trial, self.entered) = (Some(commit), None);
    }

    /// Makes a worktree of the tree, unless that is the present one.
    pub async fn enter(&mut self, tree: Tree) -> Result<()> {
        if self.entered.as_ref().is_some_and(|(entered, _)| *entered == tree) {
            return Ok(());
        }
        (self.entered, self.cannot_check_out) = (None, true);
        match tree {
            Tree::Change => self.workspace.check_out(Some(self.revision)).await?,
            Tree::Base => {
                let commit = self.revision.base_commit.clone();
                self.workspace
                    .check_out_commit(&Revision { commit, ..self.revision.clone() })
                    .await?
            }
            Tree::BaseTests => {
                let commit =
                    self.base_tests.as_ref().context("the base's tests are in no commit")?;
                self.workspace.check_out_commit(commit).await?
            }
            Tree::Trial => {
                let commit = self.trial.as_ref().context("there is no commit to try")?;
                self.workspace.check_out_commit(commit).await?
            }
        }
        (self.entered, self.cannot_check_out) = (Some((tree, BTreeSet::new())), false);
        Ok(())
    }

    /// Runs the check, after each earlier one whose files it may need and would not find.
    pub async fn run(&mut self, tree: Tree, check: &'a Check, is_alone: bool) -> Result<Run> {
        if check.command().is_some() {
            // A second run must not pass on what the first has written.
            self.entered.take_if(|(_, run)| run.contains(&*check.name));
        }
        if !matches!(check.kind, Some(check::Kind::Builtin(_))) {
            self.enter(tree).await?;
        }
        let earlier = self.gate.checks.iter().take_while(|other| other.name != check.name);
        for other in earlier.filter(|_| check.command().is_some()) {
            let has_run = self.entered.as_ref().is_some_and(|(_, run)| run.contains(&*other.name));
            if self.builders.contains(&*other.name) && !has_run {
                self.workspace.note(&format!("{} may need what {} builds", check.name, other.name));
                let run = self.run_here(other, false).await;
                self.or_no_verdict(run)?;
            }
        }
        let run = self.run_here(check, is_alone).await?;
        if run.tool.tests.counts.is_some()
            && (run.tool.has_passed() || tree == Tree::Base)
            && let Some(key) = self.keys.of_tests(tree, check)
        {
            self.workspace.remember_tests(&key, &run.tool.tests).await;
        }
        Ok(run)
    }

    /// As [`Self::run`], and once more if the run [is doubtful](Run::is_doubtful).
    pub async fn run_without_doubt(
        &mut self,
        tree: Tree,
        check: &'a Check,
        is_alone: bool,
    ) -> Result<Run> {
        let run = self.run(tree, check, is_alone).await?;
        if run.is_doubtful() { self.rerun(tree, check, &run).await } else { Ok(run) }
    }

    /// Runs a check again that has failed, alone, and from nothing if the base's build may be the cause.
    pub async fn rerun(&mut self, tree: Tree, check: &'a Check, last: &Run) -> Result<Run> {
        self.workspace.note(&format!(
            "running the check {} again{}",
            check.name,
            match last {
                Run { tool: ToolRun { may_be_stale: true, .. }, .. } =>
                    ", without the base's build",
                Run { has_overlapped: true, .. } =>
                    ", alone, since another run of it was under way",
                _ => "",
            }
        ));
        if last.tool.may_be_stale {
            self.entered = None;
            self.workspace.start_cold();
        }
        self.run(tree, check, true).await
    }

    async fn run_here(&mut self, check: &'a Check, is_alone: bool) -> Result<Run> {
        let turn = self.attempt.turns.take(self.attempt.project(), &check.name, is_alone);
        let turn = self.attempt.stop.run_until_cancelled(turn).await.context("stopped")?;
        self.entered.iter_mut().for_each(|(_, run)| run.extend([&*check.name]));
        let began = Instant::now();
        let tool = self.workspace.run_check(self.revision, &self.gate.name, check).await?;
        self.builders.extend(tool.leaves_files.then_some(&*check.name));
        Ok(Run { tool, time: began.elapsed(), has_overlapped: turn.has_overlapped() })
    }

    pub fn leaves_files(&self, check: &Check) -> bool {
        self.builders.contains(&*check.name)
    }

    pub fn has_left_files(&self) -> bool {
        !self.builders.is_empty()
    }

    /// The change's files, as they bear on its tests.
    pub async fn change(&mut self) -> Result<Arc<Change>> {
        if let Some(change) = &self.keys.change {
            return Ok(change.clone());
        }
        let change = self.workspace.read_change(self.revision, &self.step.commands).await?;
        Ok(self.keys.change.insert(change.into()).clone())
    }

    /// The file that a concern names if it is about no single one.
    pub async fn first_changed_path(&mut self) -> Result<String> {
        Ok(self
            .workspace
            .changed_paths(self.revision)
            .await?
            .into_iter()
            .next()
            .unwrap_or_default())
    }

    /// Asks the cluster for the result under this key. With `on_base`, it waits for an attempt that
    /// is making that result, and if it returns none, this attempt is to make it.
    pub async fn find(
        &mut self,
        check: &Check,
        key: Option<&str>,
        on_base: bool,
    ) -> Result<FindCheckRunResponse> {
        loop {
            let found = self.ask(check, key, on_base).await?;
            if !found.is_under_way {
                return Ok(found);
            }
            sleep(ASKING_INTERVAL).await;
        }
    }

    /// Says that this attempt is about to run the check on the base, so that others wait for that.
    pub async fn claim(&mut self, check: &Check) -> Result<()> {
        let key = self.keys.of(Tree::Base, check);
        self.ask(check, key.as_deref(), true).await.map(drop)
    }

    async fn ask(
        &mut self,
        check: &Check,
        key: Option<&str>,
        on_base: bool,
    ) -> Result<FindCheckRunResponse> {
        let Some(key) = key else { return Ok(FindCheckRunResponse::default()) };
        let (attempt, check) = (self.attempt.attempt_ref(), check.name.clone());
        let request = FindCheckRunRequest { attempt, check, key: key.into(), on_base };
        self.attempt.unless_stopped(Box::pin(self.attempt.client.find_check_run(request))).await
    }

    pub fn reuse(&mut self, check: &'a Check, mut run: CheckRun) -> CheckRun {
        let result = run.result.get_or_insert_default();
        result.reused = true;
        let outcome = result.outcome().in_words();
        self.workspace
            .note(&format!("check {}: {outcome}; reused, since its key is unchanged", check.name));
        self.builders.extend(run.leaves_files.then_some(&*check.name));
        run
    }

    /// Hides the run's secrets, and has the cluster keep it if it has a key.
    pub async fn record(
        &mut self,
        mut run: CheckRun,
        flaky_tests: Vec<String>,
    ) -> Result<CheckRun> {
        findings::mask(&mut run.findings, |text| self.workspace.mask(text));
        run.findings = findings::fit(vec![run.findings]);
        if run.result.as_ref().is_some_and(|result| result.key.is_some()) {
            let (attempt, run) = (self.attempt.attempt_ref(), Some(run.clone()));
            let request = RecordCheckRunRequest { attempt, run, flaky_tests };
            // A paid result is worth this call even if the worker is stopping.
            match Box::pin(self.attempt.client.record_check_run(request)).await.map_err(Error::from)
            {
                Err(error) if is_superseded(&error) => return Err(error),
                Err(error) => self.workspace.note(&format!("the result is not kept: {error}")),
                Ok(_) => {}
            }
        }
        Ok(run)
    }
}
