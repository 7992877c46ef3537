//! Amounts of money as agents give and take them.

pub(crate) use gateraft_proto::money::micros;

/// A plain decimal number.
pub(crate) fn usd(micros: u64) -> String {
    (micros as f64 / 1e6).to_string()
}
