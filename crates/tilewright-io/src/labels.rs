//! A table's columns of text.

/// A column of dates, names or other text, beside the values of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels {
    pub(crate) name: Option<String>,
    /// The columns of values on its left.
    pub(crate) place: usize,
    pub(crate) cells: Texts,
}

impl Labels {
    /// Its name in the header.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The label of each row.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.cells.iter()
    }

    /// The labels of these rows, which must exist.
    pub fn of_rows(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut cells = Texts::default();
        rows.into_iter().for_each(|row| cells.push(self.cells.get(row)));
        Self { name: self.name.clone(), place: self.place, cells }
    }
}

/// Many short strings in one allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Texts {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
}

impl Texts {
    pub fn push(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.ends.push(self.bytes.len());
    }

    pub fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        str::from_utf8(&self.bytes[start..self.ends[index]]).expect("whole strings were pushed")
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|index| self.get(index))
    }
}
