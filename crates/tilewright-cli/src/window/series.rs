//! The series that a command slides along: their file, their axis, their groups and their labels.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::TypedValueParser;
use tilewright::{Device, Mat, MatRef};
use tilewright_io::{Array, Labels, Scalar};

use crate::arguments::DeviceFlags;
use crate::input::{Input, Operand, TableFlags};
use crate::output::{Output, check_result};
use crate::progress;

#[derive(clap::Args)]
pub struct Series {
    /// One series, or a table of them. An empty cell is NaN
    #[arg(value_name = "X")]
    series: PathBuf,
    /// Slide down each column (0) or along each row (1 or -1) [default: 0, or 1 for a single row]
    #[arg(
        long,
        value_name = "N",
        allow_negative_numbers = true,
        value_parser = clap::value_parser!(i64).range(-2..=1).map(|axis| axis as isize),
    )]
    axis: Option<isize>,
    /// Keep rows apart that differ in these columns, such as a ticker or a country: names or positions from 1
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    by: Vec<String>,
    /// Leave columns of dates and other text out of the result
    #[arg(long)]
    no_labels: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    pub tables: TableFlags,
    #[command(flatten)]
    pub device: DeviceFlags,
}

/// Gives the results for one or two matrices of series, along an axis.
type Compute<'a, T, U> = &'a dyn Fn(&[MatRef<T>], usize) -> tilewright::Result<Mat<U>>;

/// Results, and the row of the input that each of their rows belongs to.
pub struct Rolled<U: Scalar>(Mat<U>, Rows);

enum Rows {
    Last,
    Picked(Vec<usize>),
}

impl Series {
    /// `other` is one more file that the command reads.
    pub fn open(&self, other: Option<&Path>, is_compared: bool) -> Result<(Device, Input)> {
        let inputs: Vec<_> = [self.series.as_path()].into_iter().chain(other).collect();
        check_result(self.output.path(), &inputs)?;
        Ok((self.device.open()?, self.read(&self.series, is_compared)?))
    }

    /// The same for a grid, which may have three dimensions. The `others` are the further files.
    pub fn open_grid(&self, others: &[&Path]) -> Result<(Device, Input)> {
        ensure!(self.by.is_empty(), "--by does not apply to a grid");
        check_result(self.output.path(), &[&[self.series.as_path()], others].concat())?;
        let options = self.tables.for_matrix(true, &self.device).keep_labels(self.has_labels()).grids(true);
        let (device, input) = (self.device.open()?, Input::read_grid(&self.series, options)?);
        ensure!(
            !(input.has_planes() && self.output.is_table()),
            "a grid of three dimensions needs a .npy or .npz file; give one with -o"
        );
        Ok((device, input))
    }

    pub fn write_grid<T: Scalar>(&self, like: &Operand<T>, result: Mat<T>) -> Result<()> {
        match like.planes {
            Some(planes) => self.output.write_array(&Array::matrix(result).with_planes(planes)?),
            None => self.write(like, Rolled(result, Rows::Last)),
        }
    }

    /// Labels are read if the result has a place for them, or if they are to be compared.
    pub fn read(&self, path: &Path, is_compared: bool) -> Result<Input> {
        let options =
            self.tables.for_matrix(true, &self.device).by(&self.by).keep_labels(is_compared || self.has_labels());
        Input::read_series(path, options).inspect(|_| progress::show("computing"))
    }

    fn has_labels(&self) -> bool {
        !self.no_labels && self.output.is_table()
    }

    /// The axis as the library counts it. A negative one counts back from the file's last.
    pub fn axis<T: Scalar>(&self, series: &Operand<T>) -> usize {
        match self.axis {
            None => usize::from(series.matrix.rows() == 1 && series.names.is_none() && self.by.is_empty()),
            Some(-1) if series.is_vector => 0,
            Some(axis) => axis.rem_euclid(2) as usize,
        }
    }

    /// Computes on `inputs`, which have the rows of `like`. A group with under `least_rows` rows has no results.
    pub fn roll<T: Scalar, U: Scalar>(
        &self,
        (like, inputs): (&Operand<T>, &[MatRef<T>]),
        least_rows: usize,
        compute: Compute<T, U>,
    ) -> Result<Rolled<U>> {
        if self.by.is_empty() {
            return Ok(Rolled(compute(inputs, self.axis(like)).with_context(|| like.name())?, Rows::Last));
        }
        ensure!(self.axis(like) == 0, "--by groups rows, so windows must slide down the columns");
        let groups: Vec<_> = like.groups.iter().filter(|rows| rows.len() >= least_rows).collect();
        ensure!(!groups.is_empty(), "{}: the width is {least_rows}, but no group has so many rows", like.name());
        if groups.len() < like.groups.len() {
            log::info!("groups with under {least_rows} rows have no result: {}", like.groups.len() - groups.len());
        }
        let (mut results, mut places) = (Vec::new(), Vec::new());
        for rows in groups {
            let of_group = |all: &MatRef<T>| {
                Mat::from_fn(rows.len(), all.cols(), |i, j| all.get(rows[i], j).expect("a row of the table"))
            };
            let parts = inputs.iter().map(of_group).collect::<tilewright::Result<Vec<_>>>()?;
            let found = compute(&parts.iter().map(Mat::view).collect::<Vec<_>>(), 0)
                .with_context(|| format!("{}: in the group of row {} of the values", like.name(), rows[0] + 1))?;
            places
                .extend(rows[rows.len() - found.rows()..].iter().enumerate().map(|(i, &row)| (row, results.len(), i)));
            results.push(found);
        }
        places.sort_unstable();
        let all = Mat::from_fn(places.len(), results[0].cols(), |row, j| results[places[row].1][(places[row].2, j)])?;
        Ok(Rolled(all, Rows::Picked(places.into_iter().map(|place| place.0).collect())))
    }

    pub fn write<T: Scalar, U: Scalar>(&self, like: &Operand<T>, Rolled(results, rows): Rolled<U>) -> Result<()> {
        let kept = |labels: &Labels| match &rows {
            Rows::Last => labels.of_rows(like.matrix.rows() - results.rows()..like.matrix.rows()),
            Rows::Picked(rows) => labels.of_rows(rows.iter().copied()),
        };
        let labels = like.labels.iter().filter(|_| self.has_labels()).map(kept).collect();
        self.output.write_named(results, like.is_vector, like.names.clone(), labels)
    }
}

/// Refuses two tables whose rows are not the same. Labels that never change, such as each file's ticker, may differ.
pub fn check_labels<T: Scalar>(x: &Operand<T>, y: &Operand<T>) -> Result<()> {
    let varies = |labels: &&Labels| labels.iter().any(|label| Some(label) != labels.iter().next());
    let (both, columns) = (format!("{} and {}", x.name(), y.name()), [x, y].map(|of| of.labels.iter().find(varies)));
    if let [Some(first), Some(second)] = columns
        && let Some((own, other)) = first.iter().zip(second.iter()).find(|(own, other)| own != other)
    {
        anyhow::bail!("{both}: the labels disagree, first at {own:?} and {other:?}");
    }
    ensure!(x.groups == y.groups, "{both}: the groups disagree");
    Ok(())
}
