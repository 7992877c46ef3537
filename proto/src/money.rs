//! Dollars as people write them, and millionths of a dollar as the API carries them.

use crate::v1::{Budget, budget::Limit};

const MOST_USD: f64 = 1e9;

pub fn parse_budget(text: &str) -> Result<Budget, &'static str> {
    let limit = match text.parse::<f64>() {
        _ if text.eq_ignore_ascii_case("unlimited") => Limit::Unlimited(true),
        Ok(usd @ 1e-6..=MOST_USD) => Limit::Micros((usd * 1e6).round() as u64),
        _ => return Err("expected an amount of dollars above zero, such as 2.5, or \"unlimited\""),
    };
    Ok(Budget { limit: Some(limit) })
}

/// The amount in millionths of a dollar. `None` if it is negative.
pub fn micros(usd: f64) -> Option<u64> {
    (usd >= 0.0).then(|| (usd * 1e6).round() as u64)
}

/// An amount as text. It is rounded to cents, unless it is less than a cent.
pub fn usd(micros: u64) -> String {
    let digits = if (1..10_000).contains(&micros) { 6 } else { 2 };
    format!("${:.digits$}", micros as f64 / 1e6)
}

/// An amount as a plain decimal number, as programs take it.
pub fn plain_usd(micros: u64) -> String {
    (micros as f64 / 1e6).to_string()
}

/// What a task has spent. If the cost of a run is `unknown`, the amount holds an assumed one.
pub fn spent(micros: u64, unknown: bool) -> String {
    match (micros, unknown) {
        (0, true) => "unknown".into(),
        (_, true) => format!("about {}", usd(micros)),
        (_, false) => usd(micros),
    }
}

/// A budget as text.
pub fn limit(budget: Option<Budget>) -> String {
    limit_micros(budget).map_or("unlimited".into(), usd)
}

/// A budget's amount. `None` if it is unlimited or missing.
pub fn limit_micros(budget: Option<Budget>) -> Option<u64> {
    match budget?.limit? {
        Limit::Micros(micros) => Some(micros),
        Limit::Unlimited(_) => None,
    }
}
