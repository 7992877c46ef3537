//! The examples at the end of each command's help. A command gives its own as clap's `after_help`,
//! one on each line.

use clap::Command;

const MOST_SHOWN: usize = 3;

/// Puts a list of examples at the end of the help of `command`, and of every command below it.
pub fn add_to_help(command: Command) -> Command {
    let shown = examples(&command).into_iter().take(MOST_SHOWN);
    let lines: String = shown.map(|example| format!("\n  {example}")).collect();
    command.after_help(format!("Examples:{lines}")).mut_subcommands(add_to_help)
}

/// A command's own examples, and then those of its subcommands.
fn examples(command: &Command) -> Vec<String> {
    let own = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    own.lines().map(String::from).chain(command.get_subcommands().flat_map(examples)).collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::command_line::{CommandLine, definition};

    fn check_subcommands(parent: &Command, parent_words: &str) {
        for command in parent.get_subcommands() {
            let words = format!("{parent_words}{} ", command.get_name());
            assert!(!examples(command).is_empty(), "{words}has no example");
            for example in examples(command) {
                assert!(format!("{example} ").starts_with(&words), "{words}shows {example}");
                definition()
                    .try_get_matches_from(shlex::split(&example).unwrap())
                    .unwrap_or_else(|error| panic!("{example}: {error}"));
            }
            check_subcommands(command, &words);
        }
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        check_subcommands(&CommandLine::command(), "gateraft ");
    }

    #[test]
    fn a_command_shows_its_own_examples_and_then_those_of_its_subcommands() {
        let help = definition().find_subcommand_mut("bench").unwrap().render_help().to_string();
        let examples = "Examples:\n  gateraft bench --tasks 10000\n  gateraft bench failover\n";
        assert!(help.ends_with(examples), "{help}");
    }
}
