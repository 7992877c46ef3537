//! The examples at the end of each command's help.

use clap::{Command, CommandFactory};

use super::Cli;

/// A command shows those that begin with its words.
const EXAMPLES: &[&str] = &[
    "demo --keep",
    "init",
    "dev --slots 2",
    "doctor shop",
    "serve --name n1 --data-dir n1 --http 127.0.0.1:7430",
    "worker --name w1 --work-dir w1 --slots 4",
    "worker drain w1",
    "project apply gateraft.toml",
    "project pause shop",
    "project resume shop",
    "task submit shop --id vat --title 'Add VAT' --prompt 'Add VAT to each total.'",
    "task submit shop --id vat --title 'Add VAT' --branch my-change",
    "task import shop backlog.toml",
    "task show shop vat",
    "task wait shop vat --timeout 30m",
    "task logs shop vat --follow",
    "task diff shop vat",
    "task list shop --status blocked",
    "task update shop vat --branch my-fix",
    "task unblock shop vat --budget-usd 10 --note 'The rate is in config.py.'",
    "task retry shop --all-blocked",
    "task merge shop vat",
    "task request-changes shop vat --comment 'Round to cents.'",
    "task cancel shop vat",
    "task done shop vat",
    "agent list shop",
    "agent parallelize shop main",
    "agent retire shop dev-main-2",
    "agent rearm shop",
    "approval list",
    "approval allow 17-1",
    "approval deny 17-1",
    "gate list shop",
    "watch shop --json",
    "cluster status",
    "cluster credentials credentials",
    "cluster remove n3",
    "cluster transfer-leader n2",
    "cluster backup monday.backup",
    "cluster restore monday.backup --name n1 --data-dir n1 --advertise 10.0.0.1:7420",
    "cluster recover old-n1 --name n1 --data-dir n1 --advertise 10.0.0.1:7420",
    "cluster verify",
    "cluster pause",
    "cluster resume",
    "cluster set --retention 30d",
    "token create dashboard --role viewer",
    "token revoke dashboard",
    "token list",
    "webhook set tracker https://tracker.example.com/gateraft",
    "webhook remove tracker",
    "webhook list",
    "schema",
    "completions bash",
    "bench --tasks 10000",
    "bench failover",
];

const FIRST_STEPS: &str =
    "Examples:\n  gateraft demo\n  gateraft init\n  gateraft help task submit";
const MOST_SHOWN: usize = 3;

pub fn command() -> Command {
    Cli::command().after_help(FIRST_STEPS).mut_subcommands(|each| with_examples(each, ""))
}

fn with_examples(command: Command, parents: &str) -> Command {
    let words = format!("{parents}{} ", command.get_name());
    let own = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&words));
    let lines: String =
        own.take(MOST_SHOWN).map(|example| format!("\n  gateraft {example}")).collect();
    let earlier = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    let command = command.after_help(format!("{earlier}Examples:{lines}"));
    command.mut_subcommands(|each| with_examples(each, &words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut left = vec![command()];
        while let Some(each) = left.pop() {
            let help = each.get_after_help().unwrap().to_string();
            assert!(help.contains("Examples:\n  gateraft "), "{} has none", each.get_name());
            left.extend(each.get_subcommands().cloned());
        }
        for example in EXAMPLES {
            let words = shlex::split(&format!("gateraft {example}")).unwrap();
            command()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
