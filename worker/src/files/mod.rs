//! Files and paths: matching, reading and removing them in folders that commands can write.

pub(crate) mod by_name;
pub(crate) mod listing;
pub(crate) mod patterns;
pub(crate) mod plain_file;
pub(crate) mod removal;
pub(crate) mod step_folders;
