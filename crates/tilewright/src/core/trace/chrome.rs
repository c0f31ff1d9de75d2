//! A timeline in Chrome's trace event format.

use std::fmt::{self, Write as _};
use std::io::{self, BufWriter, Write};

use super::{Span, Timeline};

impl Timeline {
    /// Writes the timeline as JSON that [Perfetto](https://ui.perfetto.dev) and `chrome://tracing` open.
    pub fn write_chrome_json(&self, writer: impl Write) -> io::Result<()> {
        let (mut out, mut tracks) = (BufWriter::new(writer), Vec::new());
        write!(out, "{{\"otherData\":{{\"lost spans\":{}}},\"traceEvents\":[", self.lost)?;
        write!(out, "\n{{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{{\"name\":\"tilewright\"}}}}")?;
        for Span { name, kind, track, start, duration, bytes } in &self.spans {
            if !tracks.contains(&track) {
                tracks.push(track);
                let (id, track) = (tracks.len(), Quoted(track));
                write!(out, ",\n{{\"ph\":\"M\",\"pid\":1,\"tid\":{id},\"name\":\"thread_name\",")?;
                write!(out, "\"args\":{{\"name\":{track}}}}}")?;
            }
            let id = 1 + tracks.iter().take_while(|&&known| known != track).count();
            let ([start, duration], name) = ([start, duration].map(|time| time.as_nanos() as f64 / 1e3), Quoted(name));
            write!(out, ",\n{{\"ph\":\"X\",\"pid\":1,\"tid\":{id},\"name\":{name},\"cat\":\"{kind}\",")?;
            write!(out, "\"ts\":{start:.3},\"dur\":{duration:.3}")?;
            if let Some(bytes) = bytes {
                write!(out, ",\"args\":{{\"bytes\":{bytes}}}")?;
            }
            write!(out, "}}")?;
        }
        writeln!(out, "\n]}}")?;
        out.flush()
    }
}

/// A JSON string. The library writes no other JSON, which does not justify a dependency.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        self.0.chars().try_for_each(|character| match character {
            '"' | '\\' | ..' ' => write!(f, "\\u{:04x}", u32::from(character)),
            _ => f.write_char(character),
        })?;
        f.write_char('"')
    }
}
