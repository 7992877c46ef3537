//! What a worker must have to be given a step, or a job such as a poll.

use std::sync::LazyLock;

use crate::{
    Abilities, Capabilities, Feature, GateName, Project, ProjectConfig, State, StepKind, Task,
};

// The capabilities that depend on no setting. Admission works out those of agents and gates.
static REBASE: LazyLock<Capabilities> = LazyLock::new(|| Capabilities::named(["step.rebase"]));
static MERGE: LazyLock<Capabilities> = LazyLock::new(|| Capabilities::named(["step.merge"]));
static GITHUB: LazyLock<Capabilities> = LazyLock::new(|| Capabilities::named(["github"]));
static FORGES: LazyLock<Capabilities> = LazyLock::new(|| Capabilities::named(["github", "forges"]));

impl ProjectConfig {
    /// Whether a gate has a check for secrets.
    fn checks_secrets(&self) -> bool {
        let mut needed = self.gates.iter().flat_map(|gate| gate.capabilities.iter());
        needed.any(|it| matches!(it.as_str(), "builtin.secrets" | "preset.gitleaks"))
    }
}

impl State {
    /// What a worker must have to be given the task's step. That includes the project's present
    /// labels, so that a new label also keeps the source of older tasks off a worker.
    pub fn needs_of_step(&self, task: &Task) -> Abilities {
        let mut needs = self.with_present_labels(task, self.needs_by_own_config(task));
        let step = task.step().map(|step| &step.kind);
        let checks_secrets = step.is_some_and(|kind| *kind != StepKind::Publish)
            && self.has(Feature::SecretsBeforePush)
            && self.config_of_step(task).checks_secrets();
        let has_draft = step.is_some_and(StepKind::is_dev) && task.draft().is_some();
        let may_stack = step.is_some_and(|kind| kind.is_dev() || *kind == StepKind::Rebase)
            && !task.spec.after.is_empty()
            && self.projects[&task.key.project].current().stack;
        let turn = self.line_of(task).and_then(|line| line.turn.as_ref());
        let lands_candidate = turn.is_some_and(|turn| turn.task == task.key && turn.links > 0);
        for (is_needed, name) in [
            (checks_secrets, "secrets_before_push"),
            (has_draft, "drafts"),
            (may_stack, "stacks"),
            (lands_candidate, "merge_queue"),
        ] {
            if is_needed {
                needs = needs.and(&Capabilities::named([name]));
            }
        }
        needs
    }

    /// What a worker must have to run the checks of one of the task's gates.
    pub(crate) fn needs_of_gate(&self, task: &Task, name: &GateName) -> Abilities {
        let config = self.config_of(task);
        let needs = config.gate(name).map(|gate| Abilities {
            labels: &config.labels | &gate.labels,
            capabilities: gate.capabilities.clone(),
        });
        self.with_present_labels(task, needs.unwrap_or_default())
    }

    /// Whether some step of a candidate with the task could be run only by workers that know of no
    /// candidates. The task then merges alone, which they can do.
    pub(crate) fn has_only_older_workers_for(&self, task: &Task) -> bool {
        let gates = self.config_of(task).gates.iter().map(|it| self.needs_of_gate(task, &it.name));
        let merge = self.with_present_labels(task, self.needs_for_remote(task, &MERGE));
        gates.chain([merge]).any(|needs| {
            let mut able = self.workers().filter(|worker| worker.has(&needs)).peekable();
            able.peek().is_some()
                && able.all(|it| !it.capabilities().include(Capabilities::for_merge_queue()))
        })
    }

    /// How many slots are free for the first gate of a candidate with the task.
    pub(crate) fn slots_for_candidates(&self, task: &Task) -> usize {
        let needs = self
            .needs_of_gate(task, &self.config_of(task).gates[0].name)
            .and(Capabilities::for_merge_queue());
        let able = self.free_workers().filter(|(abilities, _)| abilities.include(&needs));
        able.flat_map(|(_, workers)| workers).map(|(slots, _)| slots.0).sum()
    }

    /// What a worker must have to see whether a doubtful push of the project has landed.
    pub fn needs_of_look_at_push(&self, project: &Project) -> Abilities {
        Abilities {
            capabilities: Capabilities::for_merge_queue().clone(),
            ..self.needs_of_look_at_base(project)
        }
    }

    /// What a worker must have to poll the task's pull request.
    pub fn needs_of_poll(&self, task: &Task) -> Abilities {
        self.with_present_labels(task, self.needs_for_remote(task, &Capabilities::default()))
    }

    /// What a worker must have to read the issues of the project's present repository.
    pub fn needs_of_intake(&self, project: &Project) -> Abilities {
        let config = project.current();
        let labels = config.labels.iter().chain(config.forge.iter().flat_map(|it| &it.labels));
        Abilities { labels: labels.cloned().collect(), capabilities: FORGES.clone() }
    }

    /// The capabilities that any work with a forge needs. A worker of format 1 would merge without the
    /// later safeguards.
    pub fn forge_capabilities(&self) -> &'static Capabilities {
        if self.has(Feature::Forges) { &FORGES } else { &GITHUB }
    }

    /// What a worker must have to see whether the project's red base has moved.
    pub fn needs_of_look_at_base(&self, project: &Project) -> Abilities {
        let labels = project.current().labels.clone();
        Abilities { labels, capabilities: Capabilities::for_evidence().clone() }
    }

    /// What the step needs according to the config that it will run under.
    pub(crate) fn needs_by_own_config(&self, task: &Task) -> Abilities {
        let config = self.config_of_step(task);
        let own = match task.step().map(|step| &step.kind) {
            Some(StepKind::Write | StepKind::Correct) => {
                config.agent.as_ref().map(|agent| match &agent.fallback {
                    Some(it) if self.goes_to_fallback(task) => (&it.labels, &it.capabilities),
                    _ => (&agent.labels, &agent.capabilities),
                })
            }
            Some(StepKind::Gate(name)) => {
                config.gate(name).map(|gate| (&gate.labels, &gate.capabilities))
            }
            Some(StepKind::GateCandidate { gate, .. } | StepKind::FindClash { gate, .. }) => {
                return self.needs_of_gate(task, gate).and(Capabilities::for_merge_queue());
            }
            Some(StepKind::BuildCandidate) => {
                return self.needs_for_remote(task, Capabilities::for_merge_queue());
            }
            Some(StepKind::Rebase) => Some((&config.labels, &*REBASE)),
            Some(StepKind::Publish) => {
                return self.needs_for_remote(task, &Capabilities::default());
            }
            Some(StepKind::Merge) => return self.needs_for_remote(task, &MERGE),
            None => None,
        };
        match own {
            Some((labels, capabilities)) => {
                Abilities { labels: &config.labels | labels, capabilities: capabilities.clone() }
            }
            None => Abilities { labels: config.labels.clone(), ..Abilities::default() },
        }
    }

    /// The config that the task's step will run under.
    pub(crate) fn config_of_step(&self, task: &Task) -> &ProjectConfig {
        match task.adopts_when_claimed() {
            true => self.projects[&task.key.project].current(),
            false => self.config_of(task),
        }
    }

    /// What a worker must have to publish, merge or poll the task: these capabilities, and all that its
    /// forge needs if it has one.
    fn needs_for_remote(&self, task: &Task, capabilities: &Capabilities) -> Abilities {
        let labels = &self.config_of(task).labels;
        let own = Abilities { labels: labels.clone(), capabilities: capabilities.clone() };
        match self.forge_of(task) {
            Some(forge) => {
                Abilities { labels: labels | &forge.labels, ..own }.and(self.forge_capabilities())
            }
            None => own,
        }
    }

    fn with_present_labels(&self, task: &Task, mut needs: Abilities) -> Abilities {
        needs.labels.extend(self.projects[&task.key.project].current().labels.iter().cloned());
        needs
    }
}
