//! What stands for Landlock on a system that cannot have it.

use std::io;
use std::process::{Child, Command};

use anyhow::{Result, bail};

use crate::{Protection, Reach};

#[derive(Clone, Copy, Debug)]
pub enum Landlock {}

impl Landlock {
    pub fn detect() -> Result<Self> {
        bail!("Landlock needs Linux on x86-64 or Arm64")
    }

    pub fn protections(self) -> Vec<Protection> {
        match self {}
    }

    pub fn spawn(self, _: &Reach, _: &mut Command) -> io::Result<Child> {
        match self {}
    }

    pub fn to_word(self) -> String {
        match self {}
    }

    pub fn from_word(_: &str) -> Option<Self> {
        None
    }
}
