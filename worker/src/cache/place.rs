//! One place, while a step has it: starting from its saved build, and saving another.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use super::mirror::{Mirror, Stamps, set_modified};
use super::record::{self, Lessons, Origin, Record, Saved};
use super::staleness::{self, Drift};
use super::{Caches, Slot, move_into};
use crate::files::plain_file::is_real_folder;

const TREE: &str = "tree";
const CACHE: &str = "in-use";
const SET_ASIDE: &str = "set-aside";
/// Where package managers keep their downloads in the sandbox.
const DOWNLOADS: &str = "in-use/.downloads";
/// The link there to the settings in a worktree's own home folder, which is made for each command.
const CARGO_SETTINGS: &str = "in-use/.downloads/cargo/config.toml";

/// A place that is one step's until this is dropped.
pub(crate) struct Place {
    caches: Caches,
    path: PathBuf,
    bin: PathBuf,
    saved: Mutex<Saved>,
}

/// What a worktree has got of the saved build.
#[derive(Clone, Copy, Default)]
pub(crate) struct WarmStart {
    /// Whether it has more than downloads.
    pub is_warm: bool,
    /// Whether some of the build was left out.
    pub is_partial: bool,
}

impl Place {
    pub(super) fn new(caches: Caches, path: PathBuf, bin: PathBuf, saved: Option<Saved>) -> Self {
        Self { caches, path, bin, saved: saved.unwrap_or_else(Saved::empty).into() }
    }

    /// The folder in which the step makes its worktree.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that commands know as `GATERAFT_CACHE_DIR`.
    pub fn cache_folder(&self) -> PathBuf {
        self.path.join(CACHE)
    }

    /// Where the saved build comes from. `None` if nothing is saved.
    pub fn origin(&self) -> Option<Origin> {
        Some(self.saved().record.origin.clone()).filter(|origin| !origin.commit.is_empty())
    }

    /// Reads or changes the place's lessons.
    pub fn learn<T>(&self, change: impl FnOnce(&mut Lessons) -> T) -> T {
        change(&mut self.saved().lessons)
    }

    /// Notes that the check has passed when it started from its own build.
    pub async fn prove(self: &Arc<Self>, check: String) -> Result<()> {
        self.work(move |place, saved| {
            match saved.record.origin.checks.get_mut(&check).filter(|it| !it.is_proven) {
                Some(built) => built.is_proven = true,
                None => return Ok(()),
            }
            Ok(saved.store(&place.path)?)
        })
        .await
    }

    pub async fn forget(self: &Arc<Self>) -> Result<()> {
        self.work(Self::drop_saved).await
    }

    /// Clears the last worktree, and fills the place from its saved build. `drift` is how the commit
    /// to be checked out differs from the build's. Without it, only the downloads are taken.
    pub async fn restore(
        self: &Arc<Self>,
        project: &str,
        drift: Option<Drift>,
    ) -> Result<WarmStart> {
        let top = Path::new(TREE).join(project);
        self.work(move |place, saved| {
            saved.note_use(&place.path);
            let folder = record::folder_of(&place.path);
            let paths = saved.record.paths.clone();
            let stale =
                drift.as_ref().map_or(paths.clone(), |it| it.stale(&folder.join(&top), &paths));
            let stale =
                std::collections::HashSet::<_>::from_iter(stale.iter().map(|it| top.join(it)));
            let wanted = |path: &Path| match drift {
                Some(_) => !stale.contains(path),
                None => path.starts_with(DOWNLOADS) || Path::new(DOWNLOADS).starts_with(path),
            };
            place.discard_changes(saved, &wanted)?;
            let mut mirror = place.mirror(&folder, &mut saved.stamps);
            if let Err(error) = mirror.fill(&[TREE, CACHE], &wanted) {
                // Half a build misleads tools, and one that cannot be copied would fail every step.
                place.drop_saved(saved)?;
                return Err(error.into());
            }
            fs::create_dir_all(place.cache_folder())?;
            let mut cached = fs::read_dir(place.cache_folder())?.flatten();
            let is_warm =
                stale.len() < paths.len() || cached.any(|it| !it.path().ends_with(DOWNLOADS));
            wait_for_later_times(saved.record.second, saved.record.bytes > 0);
            Ok(WarmStart { is_warm, is_partial: drift.is_none() || !stale.is_empty() })
        })
        .await
    }

    /// Gives each file of a new checkout its time in the saved build, unless it has changed since.
    /// Tools that go by file times then build only what has. Returns whether there was any.
    pub async fn restore_times(self: &Arc<Self>, top: PathBuf, drift: Drift) -> Result<bool> {
        self.work(move |_, saved| {
            let mut unchanged =
                saved.record.times.iter().filter(|(path, _)| drift.leaves(path)).peekable();
            let has_any = unchanged.peek().is_some();
            unchanged.try_for_each(|(path, time)| set_modified(&top.join(path), *time))?;
            Ok(has_any)
        })
        .await
    }

    /// Saves the cache folder and the worktree's `ignored` paths. Only the base may have run here since
    /// [`Self::restore`]. `own` has the commit's unaltered files, and no file with a `secret` is saved.
    pub async fn save(
        self: &Arc<Self>,
        origin: Origin,
        top: PathBuf,
        [mut ignored, own]: [Vec<PathBuf>; 2],
        secrets: Vec<String>,
    ) -> Result<()> {
        self.work(move |place, saved| {
            ignored
                .retain(|path| path.to_str().is_some() && staleness::may_be_saved(&top.join(path)));
            let inside = top.strip_prefix(&place.path)?;
            let paths =
                Vec::from_iter(ignored.iter().map(|it| inside.join(it)).chain([CACHE.into()]));
            let wanted = |path: &Path| {
                path != Path::new(CARGO_SETTINGS)
                    && !staleness::holds_any(&place.path.join(path), &secrets)
            };
            let folder = record::folder_of(&place.path);
            Saved::withdraw(&place.path)?;
            let mut mirror = place.mirror(&folder, &mut saved.stamps);
            let result = mirror.save(&paths, &wanted, place.caches.limit_bytes / 2);
            let result = result.map_err(anyhow::Error::from).and_then(|bytes| {
                let is_empty =
                    ignored.is_empty() && fs::read_dir(folder.join(CACHE))?.next().is_none();
                let mut record = Record::default();
                (record.origin, record.paths, record.second) = (origin, ignored, now().as_secs());
                if !is_empty {
                    (record.times, record.bytes) = (times_of(&top, own), bytes);
                }
                saved.record = record;
                place
                    .caches
                    .places()
                    .insert(place.path.clone(), Slot::Taken(saved.bytes_on_disk()));
                ensure!(
                    place.caches.prune(),
                    "the builds in use leave no room within --cache-size"
                );
                Ok(saved.store(&place.path)?)
            });
            if result.is_err() {
                place.drop_saved(saved)?;
            }
            // A file's change time moves in ticks, and the next change must fall in a later one.
            std::thread::sleep(TICK);
            result
        })
        .await
    }

    /// Whether a command has written a file in the worktree, the cache folder or the home folder since
    /// this time. What Python and its tools leave after every run does not count.
    pub async fn has_files_since(self: &Arc<Self>, since: (i64, i64)) -> Result<bool> {
        self.work(move |place, _| {
            let counts = |entry: &walkdir::DirEntry| {
                entry.file_name() != ".git"
                    && !staleness::is_tool_cache(entry.path())
                    && !entry.path().ends_with(CARGO_SETTINGS)
            };
            let roots = [TREE, CACHE, "own/home"].map(|root| WalkDir::new(place.path.join(root)));
            let entries = roots.into_iter().flat_map(|root| root.into_iter().filter_entry(counts));
            let mut files = entries
                .flatten()
                .filter(|it| !it.file_type().is_dir())
                .flat_map(|it| it.metadata());
            Ok(files.any(|file| (file.ctime(), file.ctime_nsec()) > since))
        })
        .await
    }

    /// Throws away all that the step has added or altered, so that none of it stays on the worker.
    pub async fn tidy(self: &Arc<Self>) -> Result<()> {
        self.work(|place, saved| place.discard_changes(saved, &|_| true)).await
    }

    /// Sets the cache folder's files aside, and leaves it empty for the commands that run in a copy of
    /// the worktree.
    pub async fn empty_for_copy(self: &Arc<Self>) -> Result<()> {
        self.work(|place, _| {
            let (cache, aside) = (place.cache_folder(), place.path.join(SET_ASIDE));
            if !aside.exists() && is_real_folder(&cache) {
                fs::rename(&cache, aside)?;
            }
            move_into(&place.bin, &cache)?;
            Ok(fs::create_dir_all(cache)?)
        })
        .await
    }

    /// Fills the emptied cache folder with the saved one's files.
    pub async fn refill(self: &Arc<Self>) -> Result<()> {
        self.work(|place, _| {
            let from = record::folder_of(&place.path).join(CACHE);
            if from.exists() {
                let mut cp = Command::new("cp");
                let copied = cp.arg("-a").args([from.join("."), place.cache_folder()]).output()?;
                ensure!(
                    copied.status.success(),
                    "{}",
                    String::from_utf8_lossy(&copied.stderr).trim()
                );
            }
            Ok(())
        })
        .await
    }

    /// Brings back the files that were set aside for a copy, if any were.
    pub async fn restore_for_worktree(self: &Arc<Self>) -> Result<()> {
        self.work(|place, _| place.bring_back_cache()).await
    }

    fn bring_back_cache(&self) -> Result<()> {
        let aside = self.path.join(SET_ASIDE);
        if aside.exists() {
            move_into(&self.bin, &self.cache_folder())?;
            fs::rename(aside, self.cache_folder())?;
        }
        Ok(())
    }

    fn discard_changes(&self, saved: &mut Saved, wanted: &dyn Fn(&Path) -> bool) -> Result<()> {
        self.bring_back_cache()?;
        let folder = record::folder_of(&self.path);
        let mut mirror = self.mirror(&folder, &mut saved.stamps);
        Ok(mirror.discard_changes(&[TREE, CACHE, "own", "private"], wanted)?)
    }

    fn mirror<'a>(&'a self, saved: &'a Path, stamps: &'a mut Stamps) -> Mirror<'a> {
        Mirror { live: &self.path, saved, bin: &self.bin, stamps }
    }

    fn drop_saved(&self, saved: &mut Saved) -> Result<()> {
        *saved = Saved { lessons: saved.lessons.clone(), ..Saved::empty() };
        self.caches.places().insert(self.path.clone(), Slot::Taken(0));
        Saved::withdraw(&self.path)?;
        Ok(move_into(&self.bin, &record::folder_of(&self.path))?)
    }

    /// Does file work on another thread. The place stays taken until that has ended, even if the step
    /// is stopped.
    async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &mut Saved) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let place = self.clone();
        spawn_blocking(move || work(&place, &mut place.saved()))
            .await?
            .context("the cache of builds")
    }

    fn saved(&self) -> MutexGuard<'_, Saved> {
        self.saved.lock().expect("no holder of the build panics")
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let saved = self.saved.get_mut().ok().map(|saved| std::mem::replace(saved, Saved::empty()));
        self.caches.places().insert(self.path.clone(), Slot::Free(saved.map(Box::new)));
    }
}

/// The longest tick of the clock that files get their times from.
const TICK: Duration = Duration::from_millis(11);

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Waits until a file that is written gets a later time than any of the build. Python and make compare
/// times in whole seconds.
fn wait_for_later_times(saved_in_second: u64, has_files: bool) {
    if has_files {
        let next = Duration::from_secs(saved_in_second + 1).saturating_sub(now());
        std::thread::sleep(next.min(Duration::from_secs(1)) + TICK);
    }
}

/// The times of these files below `top`, and of the folders that they are in.
fn times_of(top: &Path, files: Vec<PathBuf>) -> Vec<(PathBuf, (i64, i64))> {
    let all = files.iter().filter(|it| it.to_str().is_some()).flat_map(|file| file.ancestors());
    let time = |path: &Path| {
        let found = top.join(path).symlink_metadata().ok()?;
        Some((path.into(), (found.mtime(), found.mtime_nsec())))
    };
    std::collections::BTreeSet::from_iter(all).into_iter().filter_map(time).collect()
}
