//! Ports on loopback.

use std::net::{TcpStream, UdpSocket};

use crate::retry;

/// A TCP port that stays ours while its server is stopped. It lies below the range of outgoing
/// connections, and the UDP socket of the same number keeps other tests off it, as in the harness.
pub(crate) struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Self {
        retry("a free port", || {
            let number = rand::random_range(20_000..32_000);
            let claim =
                UdpSocket::bind(("127.0.0.1", number)).map_err(|error| error.to_string())?;
            match TcpStream::connect(("127.0.0.1", number)) {
                Ok(_) => Err(format!("{number} is in use")),
                Err(_) => Ok(Self { number, _claim: claim }),
            }
        })
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }
}
