//! Commands that do more than call the API, and what the command line prints.

mod bench;
mod doctor;
mod first_run;
mod terminal;
