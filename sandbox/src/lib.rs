//! Confining a command to what its step needs. This crate knows nothing of tasks or of the cluster.
//!
//! A [`Reach`] says what one command may read and write, and [`Landlock`] or [`Bubblewrap`] enforces
//! it. The other modules work out a reach, and a home folder, with which real tools need no flag:
//!
//! | Module | Its job |
//! |---|---|
//! | `account` | The variables and the home folder of the worker's account |
//! | `system`, `toolchains` | What every command may read |
//! | `mirrors` | The settings of the account's package managers, without other logins |
//! | `home` | The home and temp folders of one worktree, and the logins lent to it |
//! | `denials` | Naming the path on which a command failed, and the flag that opens it |
//! | `removal` | Removing whatever a command has left |
//! | `mark` | Telling a confined command's connection from the account's own |

mod account;
mod bubblewrap;
mod denials;
mod home;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_landlock.rs"
)]
mod landlock;
#[cfg_attr(not(target_os = "linux"), path = "no_mark.rs")]
mod mark;
mod mirrors;
mod protection;
mod reach;
mod removal;
mod system;
mod toolchains;

pub use self::account::Account;
pub use self::bubblewrap::Bubblewrap;
pub use self::denials::explain_denials;
pub use self::home::Home;
pub use self::home::loan::{AccountFile, Lent, Loan};
pub use self::landlock::Landlock;
pub use self::mark::{connector, mark_as_confined};
pub use self::mirrors::Mirrors;
pub use self::protection::Protection;
pub use self::reach::Reach;
pub use self::removal::remove_all;
pub use self::system::allow_system;
pub use self::toolchains::allow_toolchains;

/// Who is at the other end of a connection on loopback.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Connector {
    /// A process of this account that is not confined.
    Account,
    /// A process that cannot be inspected, such as an SSH server's, while no confined command runs.
    Tunnel,
    /// Another account, or what may be a confined command.
    Stranger,
}
