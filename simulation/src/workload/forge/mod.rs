//! What people do on the forge: at random in a seed, and by a script in a scenario.

pub(super) mod people;
mod stories;

pub use self::stories::Story;
