//! The suite that every forge must pass. It is compiled into `processes`, for the stand-in for
//! GitHub, and into `gitea`. A `#[test]` in any of these modules runs in both.

mod bed;
mod merging;
mod opening;
mod people;
mod submit_pr;

use super::shop::*;
