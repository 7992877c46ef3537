//! Finds the attempts that a live worker owns and no longer works on.
//!
//! The lease covers a worker that is gone. A worker that is alive can still drop an attempt, as it
//! does when its result is refused. Such an attempt is failed, so that its step is tried again or
//! its task blocks.

use std::collections::BTreeMap;
use std::time::Duration;

use gateraft_guards::planted;
use gateraft_statemachine::AttemptId;
use tokio::time::Instant;

use crate::leader::MISSED_HEARTBEATS;

/// What the leader knows of an attempt when its worker's heartbeat arrives.
pub(super) struct Owned<'a> {
    pub attempt_id: AttemptId,
    /// Whether the heartbeat lists it.
    pub is_listed: bool,
    /// Why its last report was refused, if it was.
    pub refusal: Option<&'a String>,
}

/// The attempts that may have been abandoned, for one session. A new session starts with none,
/// since it delivers each assignment again.
pub(super) struct IdleAttempts {
    lease: Duration,
    heartbeat_interval: Duration,
    last_heartbeat: Instant,
    idle_for: BTreeMap<AttemptId, IdleFor>,
}

/// For how long an attempt has been unlisted, and for how long refused, if it is.
#[derive(Clone, Copy, Default)]
struct IdleFor {
    unlisted: Option<Duration>,
    refused: Option<Duration>,
}

impl IdleAttempts {
    pub fn new(lease: Duration, heartbeat_interval: Duration, now: Instant) -> Self {
        Self { lease, heartbeat_interval, last_heartbeat: now, idle_for: BTreeMap::new() }
    }

    /// Takes one heartbeat, and returns each abandoned attempt with the reason for its failure.
    ///
    /// An unlisted attempt is abandoned only after the length of a lease, since its assignment may
    /// be on its way. So is a refused one, since its worker may report again. One that is both
    /// waits only a few heartbeats: a report can overtake those that were sent before the
    /// assignment arrived.
    pub fn find_abandoned<'a>(
        &mut self,
        owned: impl Iterator<Item = Owned<'a>>,
        now: Instant,
    ) -> Vec<(AttemptId, String)> {
        // Count at most one heartbeat interval. A longer gap is a pause of the leader or the
        // network, and not the worker's fault.
        let gap = (now - self.last_heartbeat).min(self.heartbeat_interval);
        self.last_heartbeat = now;
        let (before, mut abandoned) = (std::mem::take(&mut self.idle_for), Vec::new());
        for Owned { attempt_id, is_listed, refusal } in owned {
            if is_listed && refusal.is_none() {
                continue;
            }
            let earlier = before.get(&attempt_id).copied().unwrap_or_default();
            let longer = |time: Option<Duration>| time.map_or(Duration::ZERO, |time| time + gap);
            let unlisted = (!is_listed).then(|| longer(earlier.unlisted));
            let refused = refusal.map(|_| longer(earlier.refused));
            self.idle_for.insert(attempt_id, IdleFor { unlisted, refused });
            let time_to_correct =
                if is_listed { self.lease } else { self.heartbeat_interval * MISSED_HEARTBEATS };
            if unlisted >= Some(self.lease)
                || !is_listed && planted!("time-for-delivery")
                || refused >= Some(time_to_correct)
            {
                let dropped = || "the worker dropped the step without a result".into();
                abandoned.push((attempt_id, refusal.cloned().unwrap_or_else(dropped)));
            }
        }
        abandoned
    }
}

#[cfg(test)]
mod tests {
    use gateraft_statemachine::Incarnation;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Sends a heartbeat at each of the seconds, and returns the first at which the attempt is
    /// abandoned, with the reason. `status` says whether it is listed and whether it is refused then.
    fn abandoned_at(
        seconds: impl IntoIterator<Item = u32>,
        status: impl Fn(u32) -> (bool, bool),
    ) -> Option<(u32, String)> {
        let (start, refusal) = (Instant::now(), "refused".to_owned());
        let mut idle_attempts = IdleAttempts::new(30 * SECOND, SECOND, start);
        seconds.into_iter().find_map(|second| {
            let (is_listed, is_refused) = status(second);
            let attempt_id = AttemptId { sequence: 1, cluster: Incarnation(1) };
            let owned = Owned { attempt_id, is_listed, refusal: is_refused.then_some(&refusal) };
            let (_, reason) =
                idle_attempts.find_abandoned([owned].into_iter(), start + second * SECOND).pop()?;
            Some((second, reason))
        })
    }

    #[test]
    fn a_refused_attempt_fails_soon_after_its_worker_drops_it_or_else_after_a_lease() {
        assert_eq!(abandoned_at(0..100, |at| (at < 6, at >= 5)), Some((8, "refused".into())));
        assert_eq!(abandoned_at(0..100, |at| (at < 9, at >= 5)), Some((9, "refused".into())));
        assert_eq!(abandoned_at(0..100, |at| (true, at >= 5)), Some((35, "refused".into())));
        assert_eq!(abandoned_at(0..100, |at| (true, (5..30).contains(&at))), None);
    }

    #[test]
    fn a_heartbeat_that_a_refused_report_has_overtaken_fails_nothing() {
        assert_eq!(abandoned_at(0..100, |at| (at >= 12, (10..15).contains(&at))), None);
    }

    #[test]
    fn an_unlisted_attempt_fails_after_a_lease_of_heartbeats() {
        let (second, reason) = abandoned_at(0..100, |at| (at < 10, false)).unwrap();
        assert_eq!((second, &*reason), (40, "the worker dropped the step without a result"));
        assert_eq!(abandoned_at(0..100, |at| (at % 30 == 0, false)), None);
    }

    #[test]
    fn a_pause_between_two_heartbeats_does_not_count() {
        assert_eq!(abandoned_at([0, 60, 61], |at| (at == 61, false)), None);
    }
}
