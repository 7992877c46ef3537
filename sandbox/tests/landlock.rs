//! What a command can do under Landlock, on this kernel and as on older ones. It needs python3.

#![cfg(target_os = "linux")]

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::{Command, Stdio};

use gateraft_sandbox::{
    Account, Connector, Landlock, Protection, Reach, allow_system, allow_toolchains, connector,
    mark_as_confined,
};

/// What any test suite may need.
const OWN: &str = "write read-shown attributes link-times truncate terminal socket-pair semaphore limit read-limit tcp";
const OWN_SOCKETS: &str = "socket abstract-socket";
/// The deeds that each protection stops.
const STOPPED: [(Protection, &str); 5] = [
    (
        Protection::Files,
        "read-other write-other read-hidden write-shown link-other truncate-other \
         truncate-shown other-terminal",
    ),
    (Protection::FileAttributes, "chmod-other chmod-through-link fchmod-shown touch-other"),
    (Protection::Processes, "environment limit-other"),
    (Protection::Signals, "signal"),
    (Protection::UnixSockets, "other-socket socket-through-link other-abstract-socket"),
];

/// The deeds of `deeds.py` that succeed, in order of their names.
fn successes(landlock: Option<Landlock>, network: bool) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for name in ["own", "other", "shown/hidden"] {
        fs::create_dir_all(at(name)).unwrap();
    }
    for name in ["other/file", "shown/file", "shown/hidden/file"] {
        fs::write(at(name), "text").unwrap();
    }
    let name = folder.path().to_str().unwrap();
    let _by_path = UnixListener::bind(at("other/socket")).unwrap();
    let _by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    // It stands for another program of the account, and has a terminal.
    let script = "import os, sys; print(os.ttyname(os.openpty()[1]), flush=True); sys.stdin.read()";
    let mut other = Command::new("python3");
    other.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut other = other.spawn().unwrap();
    let mut terminal = String::new();
    let mut said = std::io::BufReader::new(other.stdout.take().unwrap());
    std::io::BufRead::read_line(&mut said, &mut terminal).unwrap();

    let mut reach = Reach::default();
    allow_system(&mut reach);
    allow_toolchains(&mut reach, &Account::from_iter(std::env::vars()));
    reach.allow_read(&at("shown"));
    reach.hide(&at("shown/hidden"));
    reach.allow_write(&at("own"));
    reach.network = network;
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("deeds.py"), name, terminal.trim(), &other.id().to_string()]);
    command.arg(server.local_addr().unwrap().port().to_string());
    command.current_dir(at("own")).env("TMPDIR", at("own")).stdout(Stdio::piped());
    let child = match landlock {
        Some(landlock) => landlock.spawn(&reach, &mut command),
        None => command.spawn(),
    };
    let output = child.unwrap().wait_with_output().unwrap();
    other.wait().unwrap();
    assert!(output.status.success());
    sorted(&String::from_utf8(output.stdout).unwrap())
}

fn sorted(words: &str) -> Vec<String> {
    let mut words: Vec<_> = words.split_whitespace().map(String::from).collect();
    words.sort();
    words
}

/// This kernel's Landlock, as one of that version would be with no more than those rights for a broker.
fn at_most(version: u32, broker: u32) -> Landlock {
    let word = Landlock::detect().unwrap().to_word();
    let (start, numbers) = word.split_once('=').unwrap();
    let has: Vec<u32> = numbers.split(',').map(|number| number.parse().unwrap()).collect();
    Landlock::from_word(&format!("{start}={},{}", version.min(has[0]), broker.min(has[1]))).unwrap()
}

#[test]
fn every_deed_succeeds_without_a_sandbox() {
    let stopped = STOPPED.map(|(_, deeds)| deeds).join(" ");
    assert_eq!(successes(None, true), sorted(&format!("{OWN} {OWN_SOCKETS} {stopped}")));
}

#[test]
fn each_kernel_enforces_exactly_what_it_reports() {
    for (version, broker) in [(99, 2), (6, 2), (2, 2), (6, 1), (99, 0), (2, 0)] {
        let landlock = at_most(version, broker);
        let has = |protection| landlock.protections().contains(&protection);
        let open = STOPPED.iter().filter(|(protection, _)| !has(*protection));
        let open: Vec<_> = open.map(|(_, deeds)| *deeds).collect();
        let sockets = if has(Protection::OwnUnixSockets) { "" } else { OWN_SOCKETS };
        let mut expected = sorted(&format!("{OWN} {sockets} {}", open.join(" ")));
        // These need the broker.
        expected
            .retain(|deed| broker > 0 || deed != "terminal" && (version > 2 || deed != "truncate"));

        assert_eq!(successes(Some(landlock), true), expected, "{landlock:?}");
    }
}

#[test]
fn a_reach_without_the_network_has_no_tcp() {
    assert!(!successes(Some(at_most(99, 2)), false).contains(&"tcp".into()));
}

#[test]
fn a_connection_is_told_by_its_holders_mark_and_a_hidden_one_by_any_mark() {
    // Sandboxes elsewhere on this machine are less deep than this, and so do not count.
    (0..50).for_each(|_| mark_as_confined().unwrap());
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let marks = "resource.setrlimit(10, (1, 1))";
    let hides = "pair = socket.socketpair(); socket.send_fds(pair[0], [b'.'], [client.fileno()]); \
                 client.close()";
    for (steps, expected) in [
        (&[][..], Connector::Account),
        (&[marks], Connector::Stranger),
        (&[hides], Connector::Tunnel),
        (&[marks, hides], Connector::Stranger),
    ] {
        let script = format!(
            "import resource, socket, sys\nclient = socket.create_connection(('127.0.0.1', {}))\n{}\n\
             print(flush=True); sys.stdin.read()",
            address.port(),
            steps.join("\n")
        );
        let mut client = Command::new("python3");
        client.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut client = client.spawn().unwrap();
        std::io::Read::read_exact(client.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let (_stream, from) = server.accept().unwrap();

        assert_eq!(connector(from, address), expected, "{steps:?}");
        client.wait().unwrap();
    }
}
