//! What `gateraft dev` does beside running a replica and a worker, and what other commands know of it.

pub mod config_check;
pub mod config_watch;
pub mod running;
mod task_changes;

/// What to type once `gateraft dev` runs.
pub fn first_commands(has_agent: bool) -> String {
    let submit = match has_agent {
        true => {
            "gateraft task submit --title \"My change\" --prompt \"What to do\"    # or: task import backlog.toml"
        }
        false => "gateraft task submit --title \"My change\" --branch BRANCH",
    };
    format!("  {submit}\n  gateraft task wait\n  gateraft task merge --all --wait")
}
