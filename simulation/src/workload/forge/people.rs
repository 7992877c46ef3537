//! The people on a seed's forge. A writer has write access, and a stranger has none.

use std::time::Duration;

use gateraft_worker::forge::Method;
use tokio::time::sleep;

use crate::fakes::forge::{Actor, BASE, ForgeKind, STRANGER, WRITER};
use crate::world::{World, world};

const MOST_ISSUES: usize = 4;

/// Acts until the faults end.
pub(in crate::workload) async fn act_at_random() {
    let is_seed = world().scenario.is_none();
    while is_seed && world().has_forge() && !world().faults_have_ended {
        let pause = {
            let mut world = world();
            match world.between(0..=99) {
                0..40 if world.forge_params().has_intake => world.act_on_an_issue(),
                40..97 => world.act_on_a_pull_request(),
                97.. => world.disturb_forge(),
                _ => {}
            }
            world.between(20..=400)
        };
        sleep(Duration::from_millis(pause)).await;
    }
}

impl World {
    fn somebody(&mut self) -> &'static str {
        self.pick(&[WRITER, WRITER, STRANGER])
    }

    fn act_on_an_issue(&mut self) {
        let (numbers, by) = (Vec::from_iter(self.forge.issues.keys().copied()), self.somebody());
        if numbers.is_empty() || numbers.len() < MOST_ISSUES && self.chance(0.2) {
            let author = self.somebody();
            let number = self.open_issue(author);
            return self.label_issue(number, by);
        }
        let asking = self
            .history
            .state()
            .all_tasks()
            .find_map(|it| it.question().and(it.issue()).map(|it| it.number));
        if let Some(number) = asking.filter(|_| self.chance(0.6)) {
            return self.reply_to_issue(number, by);
        }
        let number = self.pick(&numbers);
        match self.between(0..=39) {
            0 => self.close_issue(number, WRITER),
            1 => self.unlabel_issue(number, by),
            2 => self.rename_issue(number, by),
            3..6 => self.edit_issue(number),
            6..13 => self.label_issue(number, by),
            _ => self.reply_to_issue(number, by),
        }
    }

    fn act_on_a_pull_request(&mut self) {
        let open = self.forge.pulls.values().filter(|it| it.is_open()).map(|it| it.number);
        let open = Vec::from_iter(open);
        if open.is_empty() {
            return;
        }
        let number = self.pick(&open);
        match self.between(0..=39) {
            0 => self.close_pull(number, Actor::Person),
            1 | 2 => self.push_to_pull(number),
            3 | 4 => self.review_pull(number, WRITER),
            5..8 => self.review_pull(number, STRANGER),
            8..11 => self.merge_on_the_forge(number),
            _ => {}
        }
    }

    /// Presses the forge's own button, unless the branch holds the work of another task.
    pub(super) fn merge_on_the_forge(&mut self, number: u64) {
        let head = self.tip_of_pull(number);
        if self.forge.pulls[&number].base != BASE
            || !self.remote.base.contains(&self.remote.parents[&head])
        {
            return;
        }
        match self.forge_params().kind {
            ForgeKind::Queue => self.enqueue_pull(number, &head, Actor::Person),
            _ => self.merge_pull(number, &head, Method::Squash, Actor::Person),
        };
    }

    fn disturb_forge(&mut self) {
        let (time, roll) = (self.between(200..=4_000), self.between(0..=4));
        let calls = &mut self.forge.calls;
        let (until, what) = match roll {
            0 | 1 => (&mut calls.away_until, "is away"),
            2 | 3 => (&mut calls.limited_until, "limits the rate"),
            _ => (&mut calls.refuses_until, "refuses the token"),
        };
        *until = self.now + time;
        self.log(format_args!("FAULT the forge {what} for {time} ms"));
    }
}
