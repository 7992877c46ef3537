//! The macros that turn a list of file names into subcommands.

/// Declares a module for each name, the enum `Subcommand`, and `Subcommand::run`, which calls the
/// chosen module. `--help` lists the commands in this order, with `-` for `_`.
///
/// Each module has a `struct Args` for clap and an `async fn run(Args, &Globals)`, which returns
/// `Result<()>` or `Result<ExitCode>`.
macro_rules! subcommands {
    ($($name:ident,)+) => {
        $(pub mod $name;)+

        #[derive(clap::Subcommand)]
        #[allow(non_camel_case_types, reason = "each variant has the name of its module")]
        pub enum Subcommand {
            $($name($name::Args),)+
        }

        impl Subcommand {
            pub async fn run(
                self,
                globals: &$crate::command_line::Globals,
            ) -> anyhow::Result<std::process::ExitCode> {
                match self {
                    $(Self::$name(args) => {
                        $name::run(args, globals).await.map(std::process::Termination::report)
                    })+
                }
            }
        }
    };
}

/// Declares a command that only holds subcommands, such as `gateraft task`. It takes the command's
/// help as a doc comment, and then the names for [`subcommands`].
macro_rules! group {
    (#[$help:meta] $($name:ident,)+) => {
        $crate::command_line::subcommands! { $($name,)+ }

        #[$help]
        #[derive(clap::Args)]
        pub struct Args {
            #[command(subcommand)]
            command: Subcommand,
        }

        pub async fn run(
            args: Args,
            globals: &$crate::command_line::Globals,
        ) -> anyhow::Result<std::process::ExitCode> {
            args.command.run(globals).await
        }
    };
}

pub(crate) use {group, subcommands};
