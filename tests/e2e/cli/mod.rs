//! Commands that do more than call the API, and what the command line prints.

mod bench;
mod dev;
mod doctor;
mod first_run;
mod projects;
mod terminal;
