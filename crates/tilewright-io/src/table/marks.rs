//! Reads numbers with a decimal point or a decimal comma, and sees that a file keeps to one and means it as that.

use crate::error::{Problem, problem, quoted};
use crate::number::Number;
use crate::{Decimal, Separator};

const FLAG: &str = "--decimal point|comma";

pub(super) struct Marks {
    is_given: bool,
    found: Option<Decimal>,
    /// The mark that goes with the separator. The other may be there to group thousands.
    usual: Decimal,
    /// The first number with the unusual mark, for as long as all could be thousands.
    doubtful: Option<Vec<u8>>,
}

/// Such as `1,234` and `-12.345`.
fn may_be_thousands(cell: &[u8], mark: usize) -> bool {
    let whole = cell[..mark].strip_prefix(b"-").unwrap_or(&cell[..mark]);
    (1..=3).contains(&whole.len())
        && whole[0] != b'0'
        && cell.len() == mark + 4
        && cell[mark + 1..].iter().all(u8::is_ascii_digit)
}

impl Marks {
    pub fn new(given: Option<Decimal>, separator: Separator) -> Self {
        let usual = if separator == Separator::Semicolon { Decimal::Comma } else { Decimal::Point };
        Self { is_given: given.is_some(), found: given, usual, doubtful: None }
    }

    /// The file's mark, once no number can change what is known of it.
    #[inline]
    pub fn settled(&self) -> Option<u8> {
        self.found.filter(|_| self.doubtful.is_none()).map(|mark| if mark == Decimal::Point { b'.' } else { b',' })
    }

    /// For a cell that is left out, and so says nothing about the file's mark.
    #[inline]
    pub fn is_number(&self, cell: &[u8]) -> bool {
        // A date is the commonest label, and no number has two minus signs after a digit.
        if matches!(cell, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', ..]) {
            return false;
        }
        match cell.iter().position(|&byte| byte == b',') {
            Some(comma) if self.found.unwrap_or(self.usual) == Decimal::Comma => with_point(cell, comma).is_some(),
            _ => Number::spelled_by(cell).is_some(),
        }
    }

    #[inline]
    pub fn parse(&mut self, cell: &[u8]) -> Result<Number, Problem> {
        Number::parse_common(cell, self.settled()).map_or_else(|| self.parse_any(cell), Ok)
    }

    fn parse_any(&mut self, cell: &[u8]) -> Result<Number, Problem> {
        let Some(place) = cell.iter().position(|&byte| byte == b'.' || byte == b',') else {
            return Number::parse(cell);
        };
        let mark = if cell[place] == b'.' { Decimal::Point } else { Decimal::Comma };
        let number = match mark {
            Decimal::Point => Number::parse_real(cell),
            Decimal::Comma => with_point(cell, place).ok_or_else(|| problem!("{} is not a number", quoted(cell))),
        };
        if number.is_err() || self.found != Some(mark) || self.doubtful.is_some() {
            return self.weigh(cell, (place, mark), number);
        }
        number
    }

    #[cold]
    fn weigh(
        &mut self,
        cell: &[u8],
        (place, mark): (usize, Decimal),
        number: Result<Number, Problem>,
    ) -> Result<Number, Problem> {
        let is_grouped = cell.iter().all(|byte| b"+-., 0123456789".contains(byte))
            && may_be_thousands(&cell[..cell.len().min(place + 4)], place);
        let number = number.map_err(|cause| {
            if is_grouped { problem!("{}; save it without separators for thousands", cause.0) } else { cause }
        })?;
        match self.found.replace(mark) {
            Some(other) if other != mark => {
                let whose =
                    if self.is_given { "the one that --decimal names" } else { "that of the numbers before it" };
                return Err(problem!(
                    "the decimal mark of {} is not {whose}; thousands must not be marked",
                    quoted(cell)
                ));
            }
            None if mark != self.usual && may_be_thousands(cell, place) => self.doubtful = Some(cell.into()),
            _ => self.doubtful = self.doubtful.take().filter(|_| may_be_thousands(cell, place)),
        }
        Ok(number)
    }

    pub fn finish(self) -> Result<(), Problem> {
        let doubt = |cell: Vec<u8>| {
            problem!("{} may have decimals or thousands; if it is decimals, say so with {FLAG}", quoted(&cell))
        };
        self.doubtful.map(doubt).map_or(Ok(()), Err)
    }
}

fn with_point(cell: &[u8], comma: usize) -> Option<Number> {
    let (mut short, mut long) = ([0; 40], Vec::new());
    let copy = short.get_mut(..cell.len()).unwrap_or_else(|| {
        long.resize(cell.len(), 0);
        &mut long
    });
    copy.copy_from_slice(cell);
    copy[comma] = b'.';
    Number::spelled_by(copy).filter(|real| real.is_finite()).map(Number::Real)
}
