//! Builds of the base, from which worktrees and `GATERAFT_CACHE_DIR` start.
//!
//! Tools write the paths of both into what they build. So a project has numbered places, each with
//! fixed paths and a saved build of its own, and a step has one place to itself. Only a run on the base
//! is saved. Whatever an agent or a change adds or alters is thrown away, so no gate can approve
//! because of it.

mod mirror;
mod place;
pub(crate) mod record;
pub(crate) mod staleness;
mod test_lists;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use self::place::{Place, WarmStart};
use self::record::Saved;
use crate::files::listing::paths_in;
use crate::files::removal::remove_folder;

/// What a place's folder may hold besides its saved build, in this version or in version 0.1.0.
const TEMPORARY: [&str; 7] =
    ["tree", "in-use", "own", "private", "set-aside", "from-base", "discarded"];

/// The places of all projects.
#[derive(Clone)]
pub(crate) struct Caches {
    folder: PathBuf,
    limit_bytes: u64,
    places: Arc<Mutex<BTreeMap<PathBuf, Slot>>>,
}

/// Whether a place is in use.
enum Slot {
    Free(Option<Box<Saved>>),
    /// A step has the place, whose saved build takes up this much.
    Taken(u64),
}

impl Slot {
    fn bytes(&self) -> u64 {
        match self {
            Self::Free(saved) => saved.as_deref().map_or(0, Saved::bytes_on_disk),
            Self::Taken(bytes) => *bytes,
        }
    }
}

impl Caches {
    /// Finds the builds that an earlier worker has saved, and clears what its steps have left.
    pub fn open(folder: PathBuf, limit_bytes: u64) -> Self {
        let is_place = |path: &PathBuf| {
            path.file_name().and_then(|it| it.to_str()?.parse::<u32>().ok()).is_some()
        };
        let caches = Self { folder, limit_bytes, places: Arc::default() };
        for place in
            paths_in(&caches.folder).flat_map(|project| paths_in(&project)).filter(is_place)
        {
            TEMPORARY.iter().for_each(|name| drop(move_into(&caches.bin(), &place.join(name))));
            let saved = Saved::load(&place);
            if saved.is_none() {
                move_into(&caches.bin(), &record::folder_of(&place)).ok();
            }
            caches.places().insert(place, Slot::Free(saved.map(Box::new)));
        }
        caches.prune();
        caches
    }

    /// Takes the project's first free place, for one step. What the step leaves goes into `bin`.
    pub fn take(&self, project: &str, bin: &Path) -> Arc<Place> {
        let mut places = self.places();
        let mut paths = (1u32..).map(|number| self.folder.join(project).join(number.to_string()));
        let path = paths
            .find(|path| !matches!(places.get(path), Some(Slot::Taken(_))))
            .expect("it is endless");
        let bytes = places.get(&path).map_or(0, Slot::bytes);
        let saved = match places.insert(path.clone(), Slot::Taken(bytes)) {
            Some(Slot::Free(saved)) => saved.map(|saved| *saved),
            _ => None,
        };
        Arc::new(Place::new(self.clone(), path, bin.join("left"), saved))
    }

    /// Removes the builds that were used longest ago, until the rest fit the limit. Returns whether
    /// they do, which they may not, since a build that is in use stays.
    fn prune(&self) -> bool {
        let mut places = self.places();
        let mut total: u64 = places.values().map(Slot::bytes).sum();
        let free = places.iter().filter_map(|(path, slot)| match slot {
            Slot::Free(saved) => Some((saved.as_ref()?.last_used, path.clone())),
            Slot::Taken(_) => None,
        });
        for (_, path) in std::collections::BTreeSet::from_iter(free) {
            if total > self.limit_bytes && move_into(&self.bin(), &path).is_ok() {
                total -= places.remove(&path).map_or(0, |slot| slot.bytes());
            }
        }
        let discarded = Vec::from_iter(paths_in(&self.bin()));
        if !discarded.is_empty() {
            std::thread::spawn(move || discarded.iter().for_each(|it| remove_folder(it)));
        }
        total <= self.limit_bytes
    }

    /// The folder for builds that are to be removed. No project has a name that starts with a dot.
    fn bin(&self) -> PathBuf {
        self.folder.join(".discarded")
    }

    fn places(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Slot>> {
        self.places.lock().expect("no holder of the places panics")
    }
}

/// Moves whatever is at the path into the bin. That is quick, and leaves no part in place even if the
/// worker is killed or a file cannot be removed.
fn move_into(bin: &Path, path: &Path) -> std::io::Result<()> {
    static COUNT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if !found.is_dir() {
        return fs::remove_file(path);
    }
    fs::create_dir_all(bin)?;
    mirror::open_up(path, &found)?;
    let numbers =
        std::iter::repeat_with(|| COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    let mut names = numbers.map(|number| bin.join(number.to_string()));
    fs::rename(path, names.find(|name| name.symlink_metadata().is_err()).expect("it is endless"))
}

#[cfg(test)]
mod tests;
