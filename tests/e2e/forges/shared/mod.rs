//! The suite that every forge must pass. It is compiled into `processes`, for the stand-in for
//! GitHub, and into `gitea`. A `#[test]` in any of these modules runs in both.

mod bed;
mod checks;
mod intake;
mod line;
mod merging;
mod opening;
mod people;
mod setting_up;
mod stacks;
mod submit_pr;
mod whole_way;

use super::shop::*;
