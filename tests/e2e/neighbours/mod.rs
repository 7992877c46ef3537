//! One slow or greedy connection, remote, check or request harms only itself.

mod hung_remote;
mod replica;
mod worker;
