//! The kinds of check, and the files that a check sees.

mod before_push;
mod clean_checkout;
mod reviewers;
mod scanners;
