//! Reads test runs and test files, and finds what a change takes from them. It does no I/O.
//!
//! | Layer | Files | Their job |
//! |---|---|---|
//! | Use | `change`, `overlay`, `runs` | A change's concerns; the base's tests on its code; two runs compared |
//! | Judge | `compare/`, `settings/` | What tests lose; what is altered in the files that decide what runs |
//! | Read | `output/`, `source/`, `file` | A runner's output; test code, as facts that tidying leaves alone |
//! | Base | `run`, `concern`, `paths`, `text` | The results; a file's role; small tools for text |

mod change;
mod compare;
mod concern;
mod file;
mod output;
mod overlay;
mod paths;
mod run;
mod runs;
mod settings;
mod source;
mod text;

pub use change::{Change, Inputs};
pub use concern::{Concern, ConcernKind};
pub use file::{ChangedFile, Content};
pub use output::OutputReader;
pub use overlay::Restore;
pub use run::{Counts, Outcome, Test, TestRun, short_name};
