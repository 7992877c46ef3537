//! Turning a command's output, of any size and encoding, into clean text without secrets.

use std::sync::Arc;

use super::excerpt::Excerpt;
use super::logs::Log;
use crate::secrets::{Known, Masker};

/// A longer line is broken.
pub(super) const BLOCK_BYTES: usize = 64 * 1024;

pub(super) struct Capture<'a> {
    pub log: &'a mut Log,
    known: Arc<Known>,
    masker: Masker,
    excerpt: Excerpt,
    /// The start of a line whose end has not come.
    pending: Vec<u8>,
}

impl<'a> Capture<'a> {
    pub fn new(log: &'a mut Log, known: Arc<Known>) -> Self {
        Self {
            log,
            known,
            masker: Masker::default(),
            excerpt: Excerpt::default(),
            pending: Vec::new(),
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.pending.extend(bytes);
        // Whole lines go on together, so that no secret or character is cut in two.
        match self.pending.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => self.take(last + 1),
            None if self.pending.len() >= BLOCK_BYTES => {
                let space = self.pending.iter().rposition(u8::is_ascii_whitespace);
                let whole = self.pending.len().saturating_sub(self.known.cut_off(&self.pending));
                self.take(space.map_or(whole, |last| last + 1));
            }
            None => {}
        }
    }

    /// Takes whole lines.
    pub fn say(&mut self, mut text: String) {
        if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
            // The library drops every control character but the line break.
            let lines = text.replace("\r\n", "\n").replace('\r', "\n").replace('\t', "    ");
            text = strip_ansi_escapes::strip_str(lines);
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let text = self.masker.mask(&self.known.hide(&text));
        self.log.output(&text);
        self.excerpt.add(&text);
    }

    /// Returns the excerpt.
    pub fn finish(mut self) -> String {
        if !self.pending.is_empty() {
            self.take(self.pending.len());
        }
        let excerpt = self.excerpt.finish();
        if self.log.is_full() {
            let line = "the log is full; this is an excerpt of the command's output";
            self.log.note(&format!("{line}:\n{excerpt}"));
        }
        excerpt
    }

    fn take(&mut self, count: usize) {
        let text = String::from_utf8_lossy(&self.pending[..count]).into_owned();
        self.pending.drain(..count);
        self.say(text);
    }
}
