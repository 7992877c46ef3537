//! The diffs that are being read in pieces. They stay in memory, since they may hold a secret.
//!
//! A reader whose call has timed out asks again. So each diff is made once, for all who ask, and its
//! failure is kept for a while too. No diff waits for another.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use gateraft_proto::report_limits::READ_BYTES;
use gateraft_proto::v1::DiffSubject;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;

const MADE_AT_ONCE: usize = 8;
/// The most bytes of finished diffs that are kept, beside the one that is being read.
const KEPT_BYTES: usize = 128 * 1024 * 1024;
/// How long a failure is the answer. A reader that waits asks more often than that.
const FAILURE_TIME: Duration = Duration::from_secs(5);

type Diff = Arc<OnceCell<Result<Bytes, (String, Instant)>>>;

pub(super) struct Diffs {
    /// The last one was asked for most recently.
    kept: Mutex<Vec<(DiffSubject, Diff)>>,
    making: Semaphore,
}

impl Default for Diffs {
    fn default() -> Self {
        Self { kept: Mutex::default(), making: Semaphore::new(MADE_AT_ONCE) }
    }
}

impl Diffs {
    /// The piece of the diff that starts at `offset`. `make` runs only if the diff is not kept.
    pub async fn read(
        &self,
        subject: &DiffSubject,
        offset: u64,
        make: impl Future<Output = Result<Bytes>>,
    ) -> Result<Bytes> {
        let (cell, make) = (self.cell_of(subject), async || {
            let _turn = self.making.acquire().await;
            make.await.map_err(|error| (format!("{error:#}"), Instant::now()))
        });
        let diff =
            cell.get_or_init(make).await.as_ref().map_err(|(cause, _)| anyhow!("{cause}"))?;
        let start = diff.len().min(usize::try_from(offset)?);
        if start == diff.len() {
            self.kept().retain(|(other, _)| other != subject);
        }
        Ok(diff.slice(start..diff.len().min(start + READ_BYTES)))
    }

    /// Finds or adds the subject's place, and drops old failures and the diffs that do not fit.
    fn cell_of(&self, subject: &DiffSubject) -> Diff {
        let mut kept = self.kept();
        let size =
            |(_, diff): &(_, Diff)| diff.get().map_or(0, |it| it.as_ref().map_or(0, Bytes::len));
        kept.retain(
            |(_, diff)| !matches!(diff.get(), Some(Err((_, at))) if at.elapsed() > FAILURE_TIME),
        );
        let cell = kept.extract_if(.., |(other, _)| other == subject).next();
        let cell = cell.map_or_else(Diff::default, |(_, diff)| diff);
        let mut bytes: usize = kept.iter().map(size).sum();
        kept.retain(|entry| {
            let stays = bytes <= KEPT_BYTES || size(entry) == 0;
            bytes -= if stays { 0 } else { size(entry) };
            stays
        });
        kept.push((subject.clone(), cell.clone()));
        cell
    }

    fn kept(&self) -> MutexGuard<'_, Vec<(DiffSubject, Diff)>> {
        self.kept.lock().expect("no holder of the diffs panics")
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;

    use super::*;

    fn subject(project: &str) -> DiffSubject {
        DiffSubject { project: project.into(), ..DiffSubject::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_diff_waits_for_no_other_and_a_failure_is_the_answer_for_a_while() {
        let (diffs, [slow, large]) = (Diffs::default(), ["slow", "large"].map(subject));
        let made = || ready(Ok(Bytes::from("text")));
        let mut making = Box::pin(diffs.read(&slow, 0, pending()));
        assert!((&mut making).now_or_never().is_none());

        assert_eq!(diffs.read(&subject("quick"), 1, made()).await.unwrap(), "ext");
        diffs.read(&large, 0, ready(Err(anyhow!("too large")))).await.unwrap_err();
        assert_eq!(diffs.read(&large, 0, made()).await.unwrap_err().to_string(), "too large");
        tokio::time::advance(FAILURE_TIME * 2).await;
        assert_eq!(diffs.read(&large, 0, made()).await.unwrap(), "text");
    }

    #[tokio::test]
    async fn the_diffs_that_were_read_longest_ago_give_way() {
        let (diffs, third) = (Diffs::default(), Bytes::from(vec![0; KEPT_BYTES / 3 + 1]));
        for name in ["a", "b", "c", "a", "d", "e"] {
            diffs.read(&subject(name), 0, ready(Ok(third.clone()))).await.unwrap();
        }
        assert!(diffs.kept().iter().map(|(it, _)| &it.project).eq(["a", "d", "e"]));
    }
}
