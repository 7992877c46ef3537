//! The broker, which carries out for a command the calls that Landlock cannot judge.
//!
//! A command could change a call's arguments after they were checked. So the broker copies them,
//! checks the copy, and makes the call itself. It lets a call go on only where Landlock still judges it.

pub(super) mod attributes;
mod caller;
mod sockets;
mod terminals;

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::{io, thread};

use libc::{c_long, seccomp_notif};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use self::caller::Caller;
use self::sockets::OwnNames;
use super::BrokerRights;
use super::kernel::{Listener, drop_capabilities};
use crate::Reach;

struct Broker {
    listener: Listener,
    reach: Reach,
    own_names: OwnNames,
}

/// What becomes of a call that does not fail.
enum Outcome {
    Done,
    /// The kernel carries it out, under Landlock's rules.
    LeftToKernel,
    /// It returns this file, with these flags.
    Opened(OwnedFd, u32),
}

/// Serves the command's calls on a thread, until its last process has ended.
pub(super) fn start(listener: Listener, reach: Reach) -> io::Result<()> {
    let broker = Arc::new(Broker { listener, reach, own_names: OwnNames::default() });
    thread::Builder::new().spawn(move || drop_capabilities().map(|()| broker.serve())).map(drop)
}

/// What a broker may do to this child process.
pub(super) fn rights_over(child: u32) -> BrokerRights {
    let look = move || {
        drop_capabilities().and_then(|()| File::open(format!("/proc/{child}/mem"))).ok()?;
        let can_borrow = caller::borrow_file(child as i32, 0).is_ok();
        Some(if can_borrow { BrokerRights::Sockets } else { BrokerRights::Memory })
    };
    thread::spawn(look).join().ok().flatten().unwrap_or(BrokerRights::None)
}

impl Broker {
    fn serve(self: Arc<Self>) {
        loop {
            let mut waiting = [PollFd::new(&self.listener.0, PollFlags::IN)];
            match poll(&mut waiting, None) {
                Err(Errno::INTR) => continue,
                Ok(_) if waiting[0].revents().contains(PollFlags::IN) => {}
                _ => return,
            }
            // The caller may have been killed meanwhile.
            let Ok(call) = self.listener.receive() else { continue };
            if c_long::from(call.data.nr) != libc::SYS_connect {
                self.answer(&call);
                continue;
            }
            // Connecting may take minutes. Each such thread stands for one of the command's.
            let broker = self.clone();
            if thread::Builder::new().spawn(move || broker.answer(&call)).is_err() {
                self.listener.respond(call.id, libc::EAGAIN, 0).ok();
            }
        }
    }

    fn answer(&self, call: &seccomp_notif) {
        let go_on = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answered = self.carry_out(call).and_then(|outcome| match outcome {
            Outcome::Done => self.listener.respond(call.id, 0, 0),
            Outcome::LeftToKernel => self.listener.respond(call.id, 0, go_on),
            Outcome::Opened(file, flags) => {
                self.listener.respond_with_file(call.id, file.as_fd(), flags)
            }
        });
        if let Err(error) = answered {
            self.listener.respond(call.id, error.raw_os_error().unwrap_or(libc::EACCES), 0).ok();
        }
    }

    fn carry_out(&self, call: &seccomp_notif) -> io::Result<Outcome> {
        let (caller, args) = (Caller::of(call, &self.listener), call.data.args);
        let open = |path, flags| {
            let opened = caller.as_ref().ok().and_then(|it| terminals::open_own(it, path, flags));
            Ok(opened.unwrap_or(Outcome::LeftToKernel))
        };
        match c_long::from(call.data.nr) {
            libc::SYS_openat => open(args[1], args[2]),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => open(args[0], args[1]),
            libc::SYS_connect => sockets::connect(&caller?, args, &self.reach, &self.own_names),
            libc::SYS_bind => sockets::bind(&caller?, args, &self.own_names),
            other => attributes::change(&caller?, other, args, &self.reach),
        }
    }
}
