//! Text, line by line, in UTF-8 or in UTF-16 with a byte-order mark, whatever ends the lines.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Problem, problem};
use crate::memory;
use crate::pieces::{SHARE_BYTES, Taken};

pub(crate) struct Lines<'r> {
    reader: BufReader<Box<dyn Read + 'r>>,
    follows_return: bool,
    /// The current line, without its end.
    pub text: Vec<u8>,
    /// False until a quote has been read ahead. One search of a whole buffer is quicker than one for each line.
    pub may_have_quote: bool,
    /// Counted from 1.
    pub number: usize,
    /// Enough is read ahead for this many threads to parse.
    pub threads: usize,
}

impl<'r> Lines<'r> {
    pub fn new(reader: impl Read + 'r, threads: usize) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        let reader =
            BufReader::with_capacity(if threads > 1 { threads * SHARE_BYTES } else { 1 << 16 }, Box::new(decoded) as _);
        Self { reader, follows_return: false, text: Vec::new(), may_have_quote: false, number: 0, threads }
    }

    /// False at the end of the text.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Problem> {
        self.text.clear();
        self.extend()
    }

    /// Appends the next line to the current one.
    #[inline]
    pub fn extend(&mut self) -> Result<bool, Problem> {
        self.finish_line_end()?;
        let mut has_any = false;
        self.number += 1;
        loop {
            self.fill()?;
            let buffer = self.reader.buffer();
            let end = memchr::memchr3(b'\n', b'\r', 0, buffer);
            let (len, ending) = (end.unwrap_or(buffer.len()), end.map(|end| buffer[end]));
            memory::append(&mut self.text, &buffer[..len])?;
            self.reader.consume(len + usize::from(ending.is_some()));
            self.follows_return = ending == Some(b'\r');
            match ending {
                Some(0) => {
                    return Err(self
                        .locate(problem!("this is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")));
                }
                Some(_) => return Ok(true),
                None if len == 0 => return Ok(has_any),
                None => has_any = true,
            }
        }
    }

    /// Lends `take` the text that has been read ahead, from the start of the next line. It says how many whole lines it
    /// has used, and gives the text after them.
    pub fn take_ahead(&mut self, take: impl FnOnce(&[u8]) -> Taken) -> Result<(), Problem> {
        self.finish_line_end()?;
        let ahead = self.reader.buffer();
        let (count, rest) = take(ahead)?;
        self.number += count;
        self.reader.consume(ahead.len() - rest.len());
        Ok(())
    }

    #[inline]
    fn finish_line_end(&mut self) -> Result<(), Problem> {
        if std::mem::take(&mut self.follows_return) && self.fill()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        Ok(())
    }

    #[inline]
    fn fill(&mut self) -> Result<&[u8], Problem> {
        if self.reader.buffer().is_empty() {
            self.may_have_quote |= memchr::memchr(b'"', self.reader.fill_buf()?).is_some();
        }
        Ok(self.reader.buffer())
    }

    pub fn locate(&self, problem: Problem) -> Problem {
        problem.on_line(self.number)
    }
}

/// The text after a line end at its start. A carriage return with nothing after it may be only half of one.
#[inline(always)]
pub(crate) fn after_line_end(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => Some(rest),
        [b'\r', rest @ ..] if !rest.is_empty() => Some(rest),
        _ => None,
    }
}
