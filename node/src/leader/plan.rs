//! Decides which steps to rescue and which worker gets each queued step. It is a pure function.

use std::collections::{BTreeSet, VecDeque};

use gateraft_guards::guard;
use gateraft_statemachine::{Command, ProjectId, RescueCause, State, TaskKey, WorkerId};

use super::slots::Slots;

/// The most steps that one plan rescues, and the most that it assigns. The dispatcher plans again
/// as soon as these are applied.
const STEPS_PER_PLAN: usize = 1024;

/// What a plan is made from.
pub(super) struct Situation<'a> {
    pub state: &'a State,
    pub term: u64,
    pub is_connected: &'a dyn Fn(&WorkerId) -> bool,
    pub silent: &'a BTreeSet<WorkerId>,
}

impl Situation<'_> {
    pub fn is_heard(&self, worker: &WorkerId) -> bool {
        (self.is_connected)(worker) && !self.silent.contains(worker)
    }
}

/// Returns the rescues and assignments to propose. The steps of merge lines go before other steps.
/// `last_served` is the project that had the last turn.
pub(super) fn plan(situation: &Situation, last_served: &mut Option<ProjectId>) -> Vec<Command> {
    let mut slots = Slots::new(situation);
    let mut commands = rescues(situation, &mut slots);
    for task in situation.state.ready_in_lines().into_iter().take(STEPS_PER_PLAN) {
        commands.extend(slots.assign(&task.key).or_else(|| slots.assign_to_spare(task)));
    }
    commands.extend(assignments(situation.state, &mut slots, last_served));
    commands
}

fn rescues(&Situation { state, term, silent, .. }: &Situation, slots: &mut Slots) -> Vec<Command> {
    let replaced = state
        .replaced_owners()
        .filter(|_| guard!("rescue-from-replaced"))
        .flat_map(|owner| state.owned_by(owner));
    let rescue = |attempt_id| Command::Rescue { attempt_id, cause: RescueCause::Replaced, term };
    let mut commands: Vec<_> = replaced.map(rescue).take(STEPS_PER_PLAN).collect();
    let registered =
        silent.iter().filter(|owner| state.worker(owner).is_some() && guard!("rescue-from-silent"));
    // A silent owner may yet finish, so it keeps each step until another worker can take it.
    for attempt_id in registered.flat_map(|owner| state.owned_by(owner)) {
        if commands.len() >= STEPS_PER_PLAN || slots.are_all_taken() {
            break;
        }
        let task = state.running(attempt_id).and_then(|step| state.active_task(&step.task));
        let startable = task.filter(|task| state.held_back_by(task).is_none());
        if let Some(assign) = startable.and_then(|task| slots.assign(&task.key)) {
            commands
                .extend([Command::Rescue { attempt_id, cause: RescueCause::Silent, term }, assign]);
        }
    }
    commands
}

/// Assigns queued steps to free slots. Projects take turns, one step each, starting after the one
/// served last.
fn assignments(
    state: &State,
    slots: &mut Slots,
    last_served: &mut Option<ProjectId>,
) -> Vec<Command> {
    let (later, earlier): (Vec<_>, Vec<_>) =
        state.projects_with_queued_steps().partition(|id| Some(*id) > last_served.as_ref());
    let mut turns: VecDeque<_> = later.into_iter().chain(earlier).map(|id| (id, None)).collect();
    let mut commands = Vec::new();
    while commands.len() < STEPS_PER_PLAN
        && !slots.are_all_taken()
        && let Some((project, mut tasks)) = turns.pop_front()
    {
        let ready = || {
            state.ready_tasks(project, STEPS_PER_PLAN, |task| slots.has_free_for(task)).into_iter()
        };
        if let Some(task) = tasks.get_or_insert_with(ready).next() {
            commands.extend(slots.assign(&TaskKey { project: project.clone(), task }));
            *last_served = Some(project.clone());
            turns.push_back((project, tasks));
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use gateraft_proto::v1 as pb;
    use gateraft_statemachine::{ClientCommand, Entry, Failure, Incarnation, TaskSpec, Timestamp};

    use super::*;

    fn worker(name: &str) -> WorkerId {
        WorkerId { name: name.parse().unwrap(), incarnation: Incarnation(1) }
    }

    fn run(state: &mut State, commands: Vec<Command>) {
        for outcome in state.apply(1, Entry { format: 1, at: Timestamp(0), commands }) {
            outcome.unwrap();
        }
    }

    /// A state with the workers w1 and w2, of one slot each, and the given `project/task`s queued. Each
    /// worker has its name as a label, and a task whose id starts with `w2` needs the label `w2`.
    fn cluster(tasks: &[&str]) -> State {
        let mut commands = vec![Command::InitCluster { incarnation: Incarnation(1) }];
        let register = |name: &str| Command::RegisterWorker {
            worker: worker(name),
            slots: 1,
            labels: [name.parse().unwrap()].into(),
            replaces: None,
        };
        commands.extend(["w1", "w2"].map(register));
        for (project, task) in tasks.iter().map(|name| name.split_once('/').unwrap()) {
            let check = pb::Check {
                name: "t".into(),
                kind: Some(pb::check::Kind::Run("true".into())),
                ..Default::default()
            };
            let labels = Vec::from_iter(task.starts_with("w2").then(|| "w2".into()));
            let gates = vec![pb::Gate { name: "qa".into(), checks: vec![check], labels }];
            let config = pb::Project {
                name: project.into(),
                repo: project.into(),
                gates,
                ..Default::default()
            };
            let (project, config) = crate::admission::admit_project(config, |_| Ok(())).unwrap();
            let config = State::default().config_to_store(config).unwrap();
            let branch = Some("fix".parse().unwrap());
            let spec = TaskSpec { title: "t".into(), branch, ..TaskSpec::default() };
            let task = TaskKey { project: project.clone(), task: task.parse().unwrap() };
            for request in [
                ClientCommand::ApplyProject { project, config },
                ClientCommand::Submit { task, spec: spec.into() },
            ] {
                commands.push(Command::Client {
                    by: None,
                    id: commands.len().to_string().parse().unwrap(),
                    request,
                });
            }
        }
        let mut state = State::default();
        run(&mut state, commands);
        state
    }

    /// Plans, applies the plan, and returns it in words.
    fn act(
        state: &mut State,
        connected: &[&str],
        silent: &[&str],
        last: &mut Option<ProjectId>,
    ) -> Vec<String> {
        let connected: Vec<_> = connected.iter().copied().map(worker).collect();
        let silent = silent.iter().copied().map(worker).collect();
        let is_connected = &|id: &WorkerId| connected.contains(id);
        let commands = plan(&Situation { state, term: 1, is_connected, silent: &silent }, last);
        run(state, commands.clone());
        let words = |command| match command {
            Command::Assign { task, worker } => format!("{task} to {}", worker.name),
            Command::Rescue { cause, .. } => format!("rescue {cause:?}"),
            other => panic!("{other:?}"),
        };
        commands.into_iter().map(words).collect()
    }

    #[test]
    fn projects_take_turns_across_plans() {
        let (mut state, mut last) = (cluster(&["a/9", "a/1", "b/1"]), None);
        assert_eq!(act(&mut state, &["w1"], &[], &mut last), ["a/9 to w1"]);
        assert_eq!(act(&mut state, &["w1", "w2"], &[], &mut last), ["b/1 to w2"]);
        assert!(act(&mut state, &["w1", "w2"], &[], &mut last).is_empty());
    }

    #[test]
    fn a_silent_owner_keeps_its_step_until_another_worker_is_free_and_then_it_goes_first() {
        let mut state = cluster(&["a/1", "a/2"]);
        act(&mut state, &["w1"], &[], &mut None);
        assert!(act(&mut state, &[], &["w1"], &mut None).is_empty());
        assert_eq!(act(&mut state, &["w2"], &["w1"], &mut None), ["rescue Silent", "a/1 to w2"]);
    }

    #[test]
    fn steps_go_only_to_workers_with_their_labels_and_hold_up_no_others() {
        let needy: Vec<_> = (0..100).map(|number| format!("a/w2-{number}")).collect();
        let tasks: Vec<_> = needy.iter().map(String::as_str).chain(["a/plain"]).collect();
        let mut state = cluster(&tasks);
        assert_eq!(act(&mut state, &["w1"], &[], &mut None), ["a/plain to w1"]);
        assert_eq!(act(&mut state, &["w1", "w2"], &[], &mut None), ["a/w2-0 to w2"]);

        let mut state = cluster(&["a/w2"]);
        act(&mut state, &["w2"], &[], &mut None);
        assert!(act(&mut state, &["w1"], &["w2"], &mut None).is_empty());
    }

    #[test]
    fn a_plan_among_many_workers_asks_after_only_a_few_and_takes_the_freest() {
        let mut state = cluster(&["a/1", "a/2"]);
        let register = |number| Command::RegisterWorker {
            worker: worker(&format!("many{number}")),
            slots: if number == 700 { 9 } else { 2 },
            labels: Default::default(),
            replaces: None,
        };
        run(&mut state, (0..1_000).map(register).collect());
        let asked = std::cell::Cell::new(0);
        let is_connected = &|_: &WorkerId| {
            asked.update(|count| count + 1);
            true
        };
        let situation = Situation { state: &state, term: 1, is_connected, silent: &[].into() };

        let commands = plan(&situation, &mut None);

        let is_freest = |command| matches!(command, Command::Assign { worker: id, .. } if id == worker("many700"));
        assert!(commands.len() == 2 && commands.into_iter().all(is_freest));
        assert!(asked.get() < 10, "{}", asked.get());
    }

    /// Fails the step that w1 runs, and ends its delay.
    fn fail_on_w1(state: &mut State) {
        let attempt_id = state.owned_by(&worker("w1")).next().unwrap();
        let task = state.running(attempt_id).unwrap().task.clone();
        let fail = Command::RecordFailure {
            task: task.clone(),
            attempt_id,
            failure: Failure::Infra,
            reason: "no make".into(),
        };
        run(state, vec![fail, Command::EndDelay { task, failed: attempt_id }]);
    }

    #[test]
    fn a_step_that_failed_goes_to_another_worker() {
        let mut state = cluster(&["a/1"]);
        assert_eq!(act(&mut state, &["w1", "w2"], &[], &mut None), ["a/1 to w1"]);
        fail_on_w1(&mut state);
        assert_eq!(act(&mut state, &["w1", "w2"], &[], &mut None), ["a/1 to w2"]);
    }

    #[test]
    fn a_steps_last_try_waits_for_a_busy_worker_rather_than_go_to_the_broken_one() {
        let mut state = cluster(&["a/1", "a/2", "a/3"]);
        assert_eq!(act(&mut state, &["w2"], &[], &mut None), ["a/1 to w2"]);
        for _ in 0..2 {
            assert_eq!(act(&mut state, &["w1", "w2"], &[], &mut None), ["a/2 to w1"]);
            fail_on_w1(&mut state);
        }
        assert_eq!(act(&mut state.clone(), &["w1"], &[], &mut None), ["a/2 to w1"]);
        assert_eq!(act(&mut state, &["w1", "w2"], &[], &mut None), ["a/3 to w1"]);
    }
}
