//! Marks the guards that the promises rest on, so that tests can take each one out.
//!
//! `simulation/guards.toml` lists every name, with what must catch the loss of that guard. In a release
//! build the macros are constants, and the switch is not there.

/// True, unless the guard with this name is taken out.
#[cfg(debug_assertions)]
#[macro_export]
macro_rules! guard {
    ($name:literal) => {
        !$crate::switch::is_taken_out($name)
    };
}

/// True.
#[cfg(not(debug_assertions))]
#[macro_export]
macro_rules! guard {
    ($name:literal) => {
        true
    };
}

/// False, unless the guard with this name is taken out. It is for a guard that lies in the order or
/// the absence of something, whose loss must be written out as a bug.
#[macro_export]
macro_rules! planted {
    ($name:literal) => {
        !$crate::guard!($name)
    };
}

#[cfg(debug_assertions)]
#[doc(hidden)]
pub mod switch {
    use std::sync::LazyLock;

    pub fn is_taken_out(name: &str) -> bool {
        static TAKEN_OUT: LazyLock<String> =
            LazyLock::new(|| std::env::var("GATERAFT_WITHOUT_GUARD").unwrap_or_default());
        *TAKEN_OUT == name
    }
}
