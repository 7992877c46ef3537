//! Projects that fetch a dependency from the account's mirror, in each sandbox and with no other flag.

use std::net::TcpStream;
use std::process::Command;

use crate::harness::{Port, Process, until};
use crate::user::Change::Sound;
use crate::user::{Files, User, installed};

const PASSWORD: &str = "the-mirrors-own-login";

/// Has QA approve a change to the project under Landlock and under bubblewrap. `prepare` sets up the
/// account, whose package managers know only the mirror.
fn passes_in_each_sandbox(files: Files, prepare: impl Fn(&mut User)) {
    let (port, folder) = (Port::claim(), tempfile::tempdir().unwrap());
    let mut server = Command::new(installed("poetry/bin/python"));
    server.args([
        "-c",
        include_str!("mirror.py"),
        port.address.split_once(':').unwrap().1,
        PASSWORD,
    ]);
    let _server = Process::spawn(&mut server, folder.path().join("mirror.log"));
    until("the mirror to listen", || TcpStream::connect(&port.address).is_ok());
    let at = &port.address;
    let cargo = format!(
        "[source.crates-io]\nreplace-with = 'own'\n[registries.own]\n\
         index = 'sparse+http://{at}/cargo/'\ncredential-provider = 'cargo:token'\n"
    );
    let npm = format!(
        "registry=http://{at}/npm/\n//{at}/npm/:_authToken={PASSWORD}\n\
         update-notifier=false\naudit=false\nfund=false\n"
    );
    for sandbox in [None, Some("bubblewrap")] {
        let mut user = User::with(files);
        user.write_in_home(&[
            (".cargo/config.toml", &cargo),
            (".cargo/credentials.toml", &format!("[registries.own]\ntoken = '{PASSWORD}'\n")),
            (".npmrc", &npm),
            (".config/go/env", &format!("GOPROXY=http://{at}/go\nGOSUMDB=off\nGOFLAGS=-mod=mod\n")),
            (
                ".config/pip/pip.conf",
                &format!(
                    "[global]\nindex-url = http://{at}/pip\ndisable-pip-version-check = true\n"
                ),
            ),
            (".config/uv/uv.toml", &format!("index-url = 'http://{at}/pip'\n")),
            (".netrc", &format!("machine 127.0.0.1 login ada password {PASSWORD}\n")),
        ]);
        user.sandbox = sandbox;
        prepare(&mut user);
        user.assert_verdicts(&[Sound(&[("README", "A shop.\n")])]);
    }
}

#[test]
fn cargo_fetches_from_the_mirror() {
    let manifest = "[package]\nname = 'shop'\nedition = '2021'\n[dependencies]\nrates = '1'\n";
    let test = "#[test]\nfn rate() { assert_eq!(rates::RATE, 20); }\n";
    passes_in_each_sandbox(&[("Cargo.toml", manifest), ("src/lib.rs", test)], |_| {});
}

#[test]
fn npm_fetches_from_the_mirror() {
    let manifest = r#"{"dependencies": {"rates": "1"}, "scripts": {"test": "node test.js"}}"#;
    let test = "require('assert').equal(require('rates').rate, 20);\n";
    passes_in_each_sandbox(&[("package.json", manifest), ("test.js", test)], |_| {});
}

#[test]
fn go_fetches_from_the_mirror() {
    let module = "module example.test/shop\ngo 1.22\nrequire example.test/rates v1.0.0\n";
    let source = "package shop\nimport \"example.test/rates\"\nvar Rate = rates.Rate\n";
    passes_in_each_sandbox(&[("go.mod", module), ("shop.go", source)], |_| {});
}

const PYTHON_PROJECT: Files = &[
    ("pyproject.toml", "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['rates']\n"),
    ("shop.py", "import rates\n"),
];

#[test]
fn uv_fetches_from_the_mirror() {
    passes_in_each_sandbox(PYTHON_PROJECT, |user| user.own_check = Some("uv run shop.py"));
}

#[test]
fn pip_installs_beside_an_active_environment_and_leaves_that_alone() {
    passes_in_each_sandbox(PYTHON_PROJECT, |user| {
        let wheels = installed("wheels").display().to_string();
        user.run_script(&format!(
            "python3 -m venv ../venv && ../venv/bin/pip install --no-index -f '{wheels}' six"
        ));
        user.activate("venv");
        user.own_check = Some("pip install rates && show-rate && python -c 'import shop, six'");
    });
}

#[test]
fn pip_installs_without_any_environment() {
    passes_in_each_sandbox(PYTHON_PROJECT, |user| {
        user.own_check =
            Some("PIP_BREAK_SYSTEM_PACKAGES=1 pip3 install rates && show-rate && python3 shop.py");
        user.use_the_machines_python();
    });
}
