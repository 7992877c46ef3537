//! Telling whether a `run` agent's program never started, and so has cost nothing. The exit status
//! cannot tell, since a script that has done paid work may end with a command that is missing.

/// The commands that may come before the agent's own, and cost nothing.
const FREE: [&str; 6] = ["cat", "cd", "echo", "export", "printf", "set"];

/// Whether all the output is one complaint of the shell or the supervisor, about starting the first
/// program that could cost something.
pub(super) fn is_shown_by(command: &str, output: &str) -> bool {
    let program_of =
        |part: &str| shlex::Shlex::new(part).find(|word| word != "exec" && !word.contains('='));
    let mut programs = command.split(['|', '&', ';', '\n']).filter_map(program_of);
    let Some(program) = programs.find(|it| !FREE.contains(&it.as_str())) else { return false };
    // The shell has expanded any `~` or variable in the folder.
    let name = program.rsplit('/').next().unwrap_or_default();
    let names_it = [' ', '/'].iter().any(|before| output.contains(&format!("{before}{name}: ")));
    let is_complaint = output.starts_with("sh: ") && names_it || output.starts_with("cannot run ");
    is_complaint && output.lines().count() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complaint_about_the_agents_own_program_counts() {
        let missing = "sh: 1: agent: not found";
        for (command, output, expected) in [
            ("MODEL=big exec agent --yes", "sh: 1: exec: agent: not found", true),
            ("~/bin/agent", "sh: 1: /home/ada/bin/agent: Permission denied", true),
            (r#"cd web && cat "$GATERAFT_PROMPT_FILE" | agent"#, missing, true),
            ("agent", "sh: line 1: agent: command not found", true),
            ("agent", "cannot run sh: Operation not permitted", true),
            ("paid | agent", missing, false),
            ("./agent", "./agent: 5: jq: not found", false),
            ("source env; paid; jq", "sh: 1: source: not found\nsh: 1: jq: not found", false),
            ("agent", "", false),
        ] {
            assert_eq!(is_shown_by(command, output), expected, "{command}");
        }
    }
}
