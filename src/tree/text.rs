//! The words, comments and statements that Newick and NEXUS share.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::pacing::pace_between;

/// UTF-8, or whichever form of Unicode a byte-order mark declares.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let bad =
        if malformed { text.find(char::REPLACEMENT_CHARACTER) } else { memchr::memchr(0, text.as_bytes()) };
    match bad {
        Some(at) => {
            Err(Cursor { text: &text, at }.error("this is not UTF-8 text. Save the file again as UTF-8"))
        }
        None => Ok(text),
    }
}

pub const fn byte_set(members: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    let mut index = 0;
    while index < members.len() {
        set[members[index] as usize] = true;
        index += 1;
    }
    set
}

/// Ends a name in a tree, where inner spaces are allowed, or calls for a closer look.
static BREAKS_NAME: [bool; 256] = byte_set(b"(),:;[] \t\r\n");
static ENDS_WORD: [bool; 256] = byte_set(b"(),;[=* \t\r\n");

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is neither a space nor in a comment. The cursor stops on it.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.text.as_bytes().get(self.at) {
                Some(b'[') => self.skip_comment()?,
                Some(byte) if byte.is_ascii_whitespace() => self.at += 1,
                byte => return Ok(byte.copied()),
            }
        }
    }

    pub fn take(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    fn skip_comment(&mut self) -> Result<()> {
        let (rest, mut depth) = (self.rest(), 0_usize);
        for bracket in memchr::memchr2_iter(b'[', b']', rest) {
            depth = if rest[bracket] == b'[' { depth + 1 } else { depth - 1 };
            if depth == 0 {
                pace_between(self.at, self.at + bracket + 1);
                self.at += bracket + 1;
                return Ok(());
            }
        }
        Err(self.error("this comment is never closed. Add the missing ']'"))
    }

    /// The text between the quote at the cursor and its partner. A doubled quote stands for one.
    fn quoted(&mut self) -> Result<Cow<'a, str>> {
        let (quote, start) = (&self.text[self.at..=self.at], self.at + 1);
        let mut end = start;
        loop {
            let Some(length) = memchr::memchr(quote.as_bytes()[0], &self.text.as_bytes()[end..]) else {
                return Err(
                    self.error("this quote is never closed. Close it, and double any quote within a name")
                );
            };
            end += length + 1;
            if !self.text[end..].starts_with(quote) {
                break;
            }
            end += 1;
        }
        pace_between(self.at, end);
        self.at = end;
        let inner = &self.text[start..end - 1];
        Ok(if inner.contains(quote) { inner.replace(&quote.repeat(2), quote).into() } else { inner.into() })
    }

    #[inline]
    fn until(&mut self, ends: &[bool; 256]) -> &'a str {
        let (start, rest) = (self.at, self.rest());
        self.at += rest.iter().position(|&byte| ends[byte as usize]).unwrap_or(rest.len());
        &self.text[start..self.at]
    }

    /// A NEXUS word, which is empty at punctuation.
    pub fn word(&mut self) -> Result<Cow<'a, str>> {
        match self.peek()? {
            Some(b'\'' | b'"') => self.quoted(),
            _ => Ok(self.until(&ENDS_WORD).into()),
        }
    }

    /// A name in a tree. Inner spaces stay; line ends go, since some programs wrap lines anywhere.
    #[inline]
    pub fn name(&mut self) -> Result<Cow<'a, str>> {
        if let Some(b'\'' | b'"') = self.peek()? {
            return self.quoted();
        }
        let start = self.at;
        let plain = self.until(&BREAKS_NAME);
        if !self.rest().first().is_some_and(u8::is_ascii_whitespace) {
            return Ok(plain.into());
        }
        while self.rest().first().is_some_and(|byte| b" \t\r\n".contains(byte)) {
            self.at += 1;
            self.until(&BREAKS_NAME);
        }
        Ok(self.text[start..self.at].trim_ascii_end().replace(['\r', '\n'], "").into())
    }

    /// Moves past the next semicolon that is in no comment or quoted name, or to the end.
    pub fn skip_statement(&mut self) -> Result<()> {
        let bytes = self.text.as_bytes();
        loop {
            let stop =
                memchr::memchr3(b';', b'[', b'\'', self.rest()).map_or(bytes.len(), |ahead| self.at + ahead);
            pace_between(self.at, stop + 1);
            // Double quotes are rare, so one sweep up to the stop usually clears the whole stretch.
            while self.at <= stop {
                self.at = memchr::memchr(b'"', &bytes[self.at..stop]).map_or(stop, |ahead| self.at + ahead);
                match bytes.get(self.at) {
                    None => return Ok(()),
                    Some(b';') => {
                        self.at += 1;
                        return Ok(());
                    }
                    Some(b'[') => self.skip_comment()?,
                    // A quote within a word, as in O'Brien, opens nothing.
                    Some(_) if self.at > 0 && !b"(),;=*] \t\r\n".contains(&bytes[self.at - 1]) => {
                        self.at += 1
                    }
                    Some(_) => drop(self.quoted()?),
                }
            }
        }
    }

    /// The line and column of the cursor, and the text around it.
    pub fn place(&self) -> String {
        let (before, after) = self.text.split_at(self.at);
        let count = |needle: &[u8]| memchr::memmem::find_iter(before.as_bytes(), needle).count();
        let line = 1 + count(b"\n") + count(b"\r") - count(b"\r\n");
        let lead = before.rsplit(['\r', '\n']).next().unwrap_or_default();
        let shown = lead.char_indices().rev().take(25).last().map_or(0, |(start, _)| start);
        let tail = after.chars().take(15).take_while(|letter| !"\r\n".contains(*letter));
        let near: String = lead[shown..].chars().chain(tail).filter(|letter| !letter.is_control()).collect();
        format!("line {line}, column {} (near \"{near}\")", lead.chars().count() + 1)
    }

    #[cold]
    pub fn error(&self, problem: &str) -> Error {
        Error::Input(format!("At {}: {problem}.", self.place()))
    }
}
