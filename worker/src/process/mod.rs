//! Running a user's command: its variables, its sandbox, and the supervisor that ends it.

pub(crate) mod child;
pub(crate) mod environment;
pub(crate) mod sandbox;
pub(crate) mod script;
pub(crate) mod supervisor;
