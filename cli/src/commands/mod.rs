//! The commands. Each is one file with its arguments, its example and its handler, and one line in
//! the list of its folder's `mod.rs`.

use crate::command_line::subcommands;

subcommands! {
    demo,
    init,
    dev,
    page,
    doctor,
    serve,
    worker,
    project,
    task,
    agent,
    approval,
    gate,
    watch,
    mcp,
    cluster,
    token,
    webhook,
    schema,
    completions,
    bench,
}
