//! The kinds of check, and the files that a check sees.

mod clean_checkout;
mod reviewers;
mod scanners;
