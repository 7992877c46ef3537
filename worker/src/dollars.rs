//! Amounts of money as agents give and take them.

/// The amount in millionths of a dollar. `None` if it is negative.
pub(crate) fn micros(usd: f64) -> Option<u64> {
    (usd >= 0.0).then(|| (usd * 1e6).round() as u64)
}

/// A plain decimal number.
pub(crate) fn usd(micros: u64) -> String {
    (micros as f64 / 1e6).to_string()
}
