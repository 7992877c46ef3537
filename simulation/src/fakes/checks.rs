//! Fake checks. What one says follows from the content of the commit, apart from a flaky test and a
//! tool that crashes.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use gateraft_proto::v1::{Check, Finding, Revision, assignment};
use gateraft_suite::{Change, ChangedFile, Content, Outcome, Restore, Test, TestRun};
use gateraft_worker::{RunChecks, ToolRun, Trees};

use super::workspace::{SimWorkspace, reach_remote};
use crate::checker::briefing;
use crate::scenarios::Subject;
use crate::world::{World, world};

/// A number below 100 that is fixed for these words.
pub(super) fn lot(words: [&str; 2]) -> u64 {
    let mut hasher = DefaultHasher::new();
    words.hash(&mut hasher);
    hasher.finish() % 100
}

/// Whether the commit holds something that must become a concern.
pub fn weakens_tests(world: &World, commit: &str) -> bool {
    world.scenario.is_none() && lot([world.remote.change_of(commit), "weakens"]) < share(world, 25)
}

/// The share of changes, in per cent, that have a fault which `usual` have unless the lines are to be long, or a
/// forge is to see them.
fn share(world: &World, usual: u64) -> u64 {
    if world.params.has_long_lines || world.has_forge() { usual / 4 } else { usual }
}

/// Whether two changes fail a check together. `commits` are those since the last push by hand.
fn has_clash(world: &World, commits: &[&str], by_hand: &str) -> bool {
    let changes = Vec::from_iter(commits.iter().map(|commit| world.remote.change_of(commit)));
    match (&world.scenario, &world.remote.clash) {
        (Some(_), pair) => {
            let older = world.remote.base.iter().take_while(|it| *it != by_hand);
            let all = Vec::from_iter(older.map(|it| world.remote.change_of(it)).chain(changes));
            pair.as_ref().is_some_and(|pair| pair.iter().all(|it| all.contains(&&**it)))
        }
        (None, _) => changes.iter().enumerate().any(|(position, later)| {
            changes[position + 1..].iter().take(3).any(|earlier| lot([later, earlier]) < 7)
        }),
    }
}

impl SimWorkspace {
    /// The tests that fail in the gate's check, or what its reviewer objects to.
    fn failures(&self, gate: &str, is_review: bool) -> Result<Vec<&'static str>> {
        let mut world = world();
        // A broken tool stays broken for a commit, so that some tasks use up their tries.
        let is_broken = world.scenario.is_none() && self.commit[..10].ends_with("17");
        ensure!(!is_broken && !world.fails_by_chance(0.03), "the tool crashed");
        let mut commits = Vec::from_iter(world.remote.history(&self.commit));
        let by_hand = commits.pop().unwrap_or_default();
        let patches = || commits.iter().map(|commit| world.remote.patch_of(commit));
        let is_faulty = match world.scenario.as_ref().map(|scenario| scenario.subject) {
            Some(subject) => subject == Subject::Correct && self.commit[..10].parse() == Ok(1),
            // A reviewer reads one patch, and a test runs all that the tree has.
            None => patches().take(if is_review { 1 } else { usize::MAX }).any(|patch| {
                lot([&format!("{patch} {}", world.params.budget_micros), gate]) < share(&world, 25)
            }),
        };
        let mends = commits.iter().any(|it| lot([world.remote.change_of(it), "mends"]) < 20);
        let (is_red, clashes) =
            (world.remote.red.contains(by_hand) && !mends, has_clash(&world, &commits, by_hand));
        let is_flaky = world.fails_by_chance(0.05);
        let all = [
            (is_faulty, "own"),
            (clashes && !is_review, "clash"),
            (is_red && !is_review, "red"),
            (is_flaky && !is_review, "flaky"),
        ];
        let failures =
            Vec::from_iter(all.into_iter().filter(|(fails, _)| *fails).map(|(_, name)| name));
        let notes = match &self.assignment.step {
            Some(assignment::Step::Gate(step)) => {
                briefing(&step.prompt, step.notes.iter().map(String::as_str))
            }
            _ => String::new(),
        };
        let content = world.content_for(gate, &self.commit, &notes);
        world.saw_check_run(self.attempt_id, content, failures.is_empty());
        Ok(failures)
    }

    pub(super) fn reviewer_approves(&self, gate: &str) -> Result<bool> {
        Ok(self.failures(gate, true)?.is_empty())
    }
}

#[async_trait]
impl RunChecks for SimWorkspace {
    async fn changed_paths(&mut self, _: &Revision) -> Result<Vec<String>> {
        Ok(vec!["shop".into()])
    }

    /// A person's commits hold no secret here.
    async fn secrets_in_history(&mut self, _: &Revision) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    async fn trees(&mut self, revision: &Revision) -> Result<Option<Trees>> {
        self.fetch(revision).await?;
        let [change, base] =
            [&revision.commit, &revision.base_commit].map(|it| world().remote.tree_of(it));
        Ok(Some(Trees { change, base }))
    }

    async fn patch(&mut self, revision: &Revision, _: &Check) -> Result<String> {
        Ok(world().remote.patch_of(&revision.commit).into())
    }

    async fn read_change(&mut self, revision: &Revision, commands: &[String]) -> Result<Change> {
        let after = Some(Content { id: revision.commit.clone(), bytes: None });
        let config = ChangedFile { path: "gateraft.toml".into(), before: None, after };
        let commits = world().remote.commits_on(&revision.base_commit, &revision.commit);
        let files =
            Vec::from_iter(commits.iter().any(|it| weakens_tests(&world(), it)).then_some(config));
        Ok(Change::new(files, commands, &mut |_| None))
    }

    async fn commit_with(&mut self, _: &Revision, _: Vec<(String, Restore)>) -> Result<Revision> {
        bail!("no simulated change touches a test")
    }

    async fn check_out_commit(&mut self, revision: &Revision) -> Result<()> {
        (self.commit, self.base_commit) = (revision.commit.clone(), revision.base_commit.clone());
        Ok(())
    }

    async fn run_check(&mut self, _: &Revision, gate: &str, check: &Check) -> Result<ToolRun> {
        self.run_command().await?;
        let failures = self.failures(gate, false)?;
        let finding =
            Finding { check: check.name.clone(), message: "it fails".into(), ..Default::default() };
        let failed =
            |name: &&str| (name.to_string(), Test { outcome: Outcome::Failed, file: None });
        Ok(ToolRun {
            findings: Vec::from_iter((!failures.is_empty()).then_some(finding)),
            tests: TestRun { tests: failures.iter().map(failed).collect(), counts: None },
            ..ToolRun::default()
        })
    }

    async fn base_tip(&mut self) -> Result<String> {
        reach_remote().await?;
        Ok(world().remote.tip())
    }
}
