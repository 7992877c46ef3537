//! A task's way from its submission to its merge.

mod agents;
mod backlog_under_crashes;
mod gates;
mod merging;
mod retry_and_pause;
