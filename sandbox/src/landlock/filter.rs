//! The seccomp filter: which system calls are refused, and which go to the broker.
//!
//! It is assembled here, since seccompiler has no action that notifies a broker.

use libc::{c_long, sock_filter};

use super::broker::attributes;
use super::{KNOWS_TRUNCATION, Landlock};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// The first call that is newer than this filter. It and all after it seem not to exist, so that a
/// new way to alter a file is closed until it is handled. That takes in `setxattrat`, and the x32 calls.
const FIRST_UNKNOWN: u32 = 463;
/// Each call that opens a file, with the position of its flags.
const OPENS: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];
/// The calls that would get around the filter, or reach the account's keyrings. Programs do without
/// them, as in a container.
const MISSING: [c_long; 7] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_open_tree,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
];
/// `FS_IOC_FSSETXATTR`, which sets a file's flags.
const SET_FILE_FLAGS: u32 = 0x401c_5820;
const BROKER: u32 = libc::SECCOMP_RET_USER_NOTIF;

/// A test of an argument's lower half: its position, a mask, and the value under the mask.
type Condition = (u32, u32, u32);
/// What is added to a position to test the argument's upper half.
const UPPER: u32 = 6;

/// The filter's instructions, for this machine's Landlock and a command with or without the
/// network.
pub(super) fn program(landlock: Landlock, network: bool) -> Vec<sock_filter> {
    let is = |position, value: i32| (position, u32::MAX, value as u32);
    let mut filter = Filter::for_known_calls();
    MISSING.iter().for_each(|call| filter.on(*call, &[], fail(libc::ENOSYS)));
    let requests = [libc::TIOCSTI, libc::TIOCLINUX, libc::FS_IOC_SETFLAGS].map(|it| it as u32);
    for request in requests.into_iter().chain([SET_FILE_FLAGS]) {
        filter.on(libc::SYS_ioctl, &[is(1, request as i32)], fail(libc::EPERM));
    }
    // A limit on another process could end it, or hide the mark of this one from it.
    filter.on(libc::SYS_prlimit64, &[is(0, 0)], libc::SECCOMP_RET_ALLOW);
    filter.on(libc::SYS_prlimit64, &[is(2, 0), is(UPPER + 2, 0)], libc::SECCOMP_RET_ALLOW);
    filter.on(libc::SYS_prlimit64, &[], fail(libc::EPERM));
    let families = [
        (libc::AF_VSOCK, true),
        (libc::AF_UNIX, landlock.refuses_unix_sockets()),
        (libc::AF_INET, !network),
        (libc::AF_INET6, !network),
    ];
    for (family, _) in families.into_iter().filter(|(_, is_refused)| *is_refused) {
        filter.on(libc::SYS_socket, &[is(0, family)], fail(libc::EACCES));
    }
    if landlock.version < KNOWS_TRUNCATION {
        // Such a kernel truncates a file even when it is opened for reading, or for nothing.
        let mask = (libc::O_TRUNC | libc::O_ACCMODE) as u32;
        for (call, flags) in OPENS {
            for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
                let truncates = (*flags, mask, (libc::O_TRUNC | mode) as u32);
                filter.on(*call, &[truncates], fail(libc::EACCES));
            }
        }
        filter.on(libc::SYS_openat2, &[], fail(libc::ENOSYS));
        let action = if landlock.has_broker() { BROKER } else { fail(libc::EACCES) };
        filter.on(libc::SYS_truncate, &[], action);
    }
    if landlock.has_broker() {
        attributes::CALLS.iter().for_each(|call| filter.on(*call, &[], BROKER));
        // This is how the other end of a new terminal is opened, and little else.
        let (mask, value) = (libc::O_NOCTTY | libc::O_ACCMODE, libc::O_NOCTTY | libc::O_RDWR);
        for (call, flags) in OPENS {
            filter.on(*call, &[(*flags, mask as u32, value as u32)], BROKER);
        }
        // The broker could not serve a process that has closed its memory, so that only seems to work.
        filter.on(libc::SYS_prctl, &[is(0, libc::PR_SET_DUMPABLE), is(1, 0)], fail(0));
        // If the broker died, a command's own broker could allow what ours would not.
        let listens = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
        filter.on(libc::SYS_seccomp, &[(1, listens, listens)], fail(libc::EBUSY));
    }
    if landlock.brokers_sockets() {
        [libc::SYS_connect, libc::SYS_bind].iter().for_each(|call| filter.on(*call, &[], BROKER));
    }
    filter.0.push(answer(libc::SECCOMP_RET_ALLOW));
    filter.0
}

struct Filter(Vec<sock_filter>);

impl Filter {
    // The offsets in `seccomp_data`.
    const CALL: u32 = 0;
    const ARCHITECTURE: u32 = 4;
    const ARGUMENTS: u32 = 16;

    /// A filter that refuses the calls of other architectures, whose numbers differ.
    fn for_known_calls() -> Self {
        Self(vec![
            load(Self::ARCHITECTURE),
            jump(libc::BPF_JEQ, ARCHITECTURE, 0, 2),
            load(Self::CALL),
            jump(libc::BPF_JGE, FIRST_UNKNOWN, 0, 1),
            answer(fail(libc::ENOSYS)),
        ])
    }

    /// Adds an action for a call whose arguments meet all the conditions.
    fn on(&mut self, call: c_long, conditions: &[Condition], action: u32) {
        let to_next_rule = |tested: usize| (3 * (conditions.len() - tested) + 1) as u8;
        self.0.extend([load(Self::CALL), jump(libc::BPF_JEQ, call as u32, 0, to_next_rule(0))]);
        for (index, (position, mask, value)) in conditions.iter().enumerate() {
            self.0.extend([
                load(Self::ARGUMENTS + 8 * (position % UPPER) + 4 * (position / UPPER)),
                instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, *mask),
                jump(libc::BPF_JEQ, *value, 0, to_next_rule(index + 1)),
            ]);
        }
        self.0.push(answer(action));
    }
}

fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn answer(action: u32) -> sock_filter {
    instruction(libc::BPF_RET | libc::BPF_K, action)
}

/// Skips `jt` instructions if the test holds, and `jf` if not.
fn jump(test: u32, value: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..instruction(libc::BPF_JMP | test | libc::BPF_K, value) }
}
