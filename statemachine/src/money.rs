//! Money, in whole millionths of a US dollar so that every replica adds it up alike.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An amount of US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Money {
    pub micros: u64,
}

impl std::iter::Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        Self { micros: amounts.fold(0, |total, amount| total.saturating_add(amount.micros)) }
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:06}", self.micros % 1_000_000);
        write!(f, "${}.{:0<2}", self.micros / 1_000_000, fraction.trim_end_matches('0'))
    }
}

/// The most that a task may spend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Budget {
    Limited(Money),
    Unlimited,
}

impl Budget {
    /// What is left of the budget, which is never below zero.
    pub fn left_after(self, spent: Money) -> Self {
        match self {
            Self::Limited(limit) => {
                Self::Limited(Money { micros: limit.micros.saturating_sub(spent.micros) })
            }
            Self::Unlimited => Self::Unlimited,
        }
    }

    pub fn is_zero(self) -> bool {
        self == Self::Limited(Money::default())
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Limited(limit) => limit.fmt(f),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}
