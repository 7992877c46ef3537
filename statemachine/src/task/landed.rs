//! A short memory of the tasks that landed and have since expired, so that importing their backlog
//! again pays for none of them.

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Task, TaskKey, TaskSpec, limits};

/// A few hashes for each of the newest [`limits::LANDED_TASKS`] such tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LandedTasks {
    /// By the hash of each task's key, that of what it asked for in the end. If it was edited, there is also
    /// that of what it asked for before, which its backlog may still say.
    specs: OrdMap<u64, (u64, Option<u64>)>,
    oldest_first: Vector<u64>,
}

impl LandedTasks {
    pub fn is_empty(&self) -> bool {
        self.specs.is_empty()
    }

    pub fn remember(&mut self, task: &Task) {
        let (key, before) = (&task.key, task.extras.as_ref().and_then(|it| it.imported_as));
        if self.specs.insert(hash_of_key(key), (hash_of_spec(&task.spec), before)).is_none() {
            self.oldest_first.push_back(hash_of_key(key));
        }
        if self.oldest_first.len() > limits::LANDED_TASKS
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.specs.remove(&oldest);
        }
    }

    /// Whether a task with this key has landed.
    pub fn has_key(&self, key: &TaskKey) -> bool {
        self.specs.contains_key(&hash_of_key(key))
    }

    /// Whether a task with this key has landed, and asked for the same.
    pub fn has(&self, key: &TaskKey, spec: &TaskSpec) -> bool {
        let (given, known) = (hash_of_spec(spec), self.specs.get(&hash_of_key(key)));
        known.is_some_and(|(last, before)| *last == given || *before == Some(given))
    }
}

impl Task {
    /// Notes what the task asks for, before an edit makes that differ from its backlog.
    pub(super) fn remember_imported_spec(&mut self) {
        let hash = hash_of_spec(&self.spec);
        self.extras().imported_as.get_or_insert(hash);
    }
}

fn hash_of_key(key: &TaskKey) -> u64 {
    xxh3_64(key.to_string().as_bytes())
}

/// A hash of what a task asks for. It leaves out `after` and `module`, which people tidy once a
/// task's neighbours have landed.
fn hash_of_spec(TaskSpec { title, prompt, branch, .. }: &TaskSpec) -> u64 {
    let branch = branch.as_ref().map_or("", |branch| branch.as_str());
    xxh3_64([branch, title, prompt].join("\0").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_are_remembered() {
        let key = |number: usize| TaskKey {
            project: "shop".parse().unwrap(),
            task: number.to_string().parse().unwrap(),
        };
        let spec = TaskSpec { title: "Add".into(), ..TaskSpec::default() };
        let mut landed = LandedTasks::default();
        let task =
            |number| Task::new(key(number), 0, spec.clone().into(), "main".parse().unwrap(), 1);
        (0..=limits::LANDED_TASKS).for_each(|number| landed.remember(&task(number)));
        assert_eq!([landed.specs.len(), landed.oldest_first.len()], [limits::LANDED_TASKS; 2]);
        assert!(!landed.has_key(&key(0)) && landed.has(&key(1), &spec));
    }
}
