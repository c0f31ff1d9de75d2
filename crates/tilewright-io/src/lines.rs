//! Text, line by line, in UTF-8 or in UTF-16 with a byte-order mark, whatever ends the lines.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Problem, problem};
use crate::memory;

pub(crate) struct Lines<'r> {
    reader: BufReader<Box<dyn Read + 'r>>,
    follows_return: bool,
    /// The current line, without its end.
    pub text: String,
    /// Counted from 1.
    pub number: usize,
}

impl<'r> Lines<'r> {
    pub fn new(reader: impl Read + 'r) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        let reader = BufReader::with_capacity(1 << 16, Box::new(decoded) as _);
        Self { reader, follows_return: false, text: String::new(), number: 0 }
    }

    /// False at the end of the text.
    pub fn advance(&mut self) -> Result<bool, Problem> {
        let (mut line, mut is_ended) = (std::mem::take(&mut self.text).into_bytes(), false);
        line.clear();
        self.number += 1;
        if std::mem::take(&mut self.follows_return) && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        while !is_ended && !self.reader.fill_buf()?.is_empty() {
            let ahead = self.reader.buffer();
            let len = memchr::memchr3(b'\n', b'\r', 0, ahead).unwrap_or(ahead.len());
            memory::append(&mut line, &ahead[..len])?;
            if ahead.get(len) == Some(&0) {
                return Err(
                    self.locate(problem!("this is not text, or is UTF-16 with no byte-order mark; save it as UTF-8"))
                );
            }
            (is_ended, self.follows_return) = (len < ahead.len(), ahead.get(len) == Some(&b'\r'));
            self.reader.consume(len + usize::from(is_ended));
        }
        self.text = String::from_utf8(line).unwrap_or_else(|other| String::from_utf8_lossy(other.as_bytes()).into());
        Ok(is_ended || !self.text.is_empty())
    }

    pub fn locate(&self, problem: Problem) -> Problem {
        problem.on_line(self.number)
    }
}
