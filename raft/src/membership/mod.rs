//! Which replicas are in the cluster: forming it, joining it, leaving it, and how each is doing.

mod bootstrap;
pub(crate) mod change;
pub(crate) mod identity;
mod join;
pub(crate) mod status;
