use crate::user::Change::{Broken, Sound};
use crate::user::User;

const FAILING_TEST: &str = "#[test]\nfn adds_vat() { assert_eq!(1, 2); }\n";
const WRONG_TYPE: &str = "pub const RATE: u8 = \"twenty\";\n";

fn package(name: &str, more: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n{more}")
}

#[test]
fn a_workspace_with_a_root_package_is_judged_whole_and_builds_in_no_shared_folder() {
    let workspace = "[workspace]\nmembers = ['crates/*']\nexclude = ['apart']\n";
    let gated = "#[cfg(feature = \"euro\")]\npub mod euro;\n#[cfg(windows)]\nmod windows;\n";
    let user = User::with(&[
        ("Cargo.toml", &package("shop", workspace)),
        ("src/lib.rs", ""),
        ("benches/speed.rs", ""),
        ("crates/tax/Cargo.toml", &package("tax", "[features]\neuro = []\n")),
        ("crates/tax/src/lib.rs", gated),
        ("crates/tax/src/euro.rs", ""),
        ("crates/tax/src/windows.rs", ""),
        ("apart/Cargo.toml", &package("apart", "")),
        ("apart/src/lib.rs", ""),
        ("tests/ui/broken.rs", "fn ("),
    ]);
    user.write_in_home(&[(
        ".cargo/config.toml",
        "[build]\ntarget-dir = 'all'\nbuild-dir = 'all'\n",
    )]);
    user.assert_verdicts(&[
        Sound(&[("src/lib.rs", "pub fn  unformatted( ) {}\n"), ("tests/ui/broken.rs", "fn [")]),
        Broken(&[("crates/tax/tests/vat.rs", FAILING_TEST)], "adds_vat"),
        Broken(&[("crates/tax/src/euro.rs", WRONG_TYPE)], "euro.rs:1"),
        Broken(&[("crates/tax/src/windows.rs", "fn (\n")], "windows.rs:1"),
        Broken(&[("benches/speed.rs", WRONG_TYPE)], "speed.rs:1"),
        Broken(&[("apart/src/lib.rs", FAILING_TEST)], "adds_vat"),
    ]);
    assert!(!user.home().join("all").exists());
}

#[test]
fn features_and_benchmarks_that_never_build_together_fail_no_sound_change() {
    let exclusive = "#[cfg(all(feature = \"a\", feature = \"b\"))]\ncompile_error!(\"one\");\n\
                     #[cfg(feature = \"a\")]\nmod a;\n";
    let user = User::with(&[
        ("Cargo.toml", &package("shop", "[features]\na = []\nb = []\n")),
        ("src/lib.rs", exclusive),
        ("src/a.rs", ""),
        ("benches/nightly.rs", "#![feature(test)]\n"),
    ]);
    user.assert_verdicts(&[
        Sound(&[("src/a.rs", "pub fn a() {}\n")]),
        Broken(&[("src/a.rs", "fn (\n")], "a.rs:1"),
        Broken(&[("src/a.rs", WRONG_TYPE)], "a.rs:1"),
    ]);
}
