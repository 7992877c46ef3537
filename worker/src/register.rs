//! The lists of presets and built-in checks, and what their entries say of a bad setting.

/// Makes the list of one folder's entries. Each name is that of a file in the folder, which defines
/// the entry as a constant. It gives the folder `ALL`, in this order, and `find`.
///
/// `cargo fmt` does not find modules that a macro declares, so run `rustfmt` on those files.
macro_rules! register {
    (const $constant:ident: $entry:ty; $($module:ident,)+) => {
        $(mod $module;)+

        pub(crate) const ALL: &[&$entry] = &[$(&$module::$constant),+];

        pub(crate) fn find(name: &str) -> Option<&'static $entry> {
            ALL.iter().copied().find(|entry| entry.name == name)
        }
    };
}
pub(crate) use register;

/// Why no worker could run an agent or a check as it is configured.
pub(crate) enum ConfigError {
    UnknownPreset(String),
    UnknownBuiltin(String),
    Setting { key: &'static str, problem: &'static str },
}

/// Refuses the setting `key` unless it `is_valid`.
pub(crate) fn require(
    is_valid: bool,
    key: &'static str,
    problem: &'static str,
) -> Result<(), ConfigError> {
    if is_valid { Ok(()) } else { Err(ConfigError::Setting { key, problem }) }
}
