//! Archives of factors, and solves from them. `docs/formats.md` has their members.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use tilewright::{Device, Factors, Float, Mat, MatRef, Order, Triangle};
use tilewright_io::Array;

use super::warn_if_nearly_singular;
use crate::input::{Operand, Value};
use crate::progress;

#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    Lu,
    Cholesky,
    Qr,
}

pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
}

fn member(archive: &Path, name: &str) -> PathBuf {
    let mut path = archive.as_os_str().to_owned();
    path.push(format!(":{name}"));
    path.into()
}

impl Stored {
    fn members(self) -> [&'static str; 2] {
        match self {
            Self::Lu => ["lu", "piv"],
            Self::Cholesky => ["c", "lower"],
            Self::Qr => ["q", "r"],
        }
    }

    /// The factors that a file holds, if any. Why it cannot be read is told when it is read as a matrix.
    pub fn of(path: &Path) -> Option<Self> {
        let names = is_archive(path).then(|| tilewright_io::internal::members_of(path))??;
        let is_held = |kind: &Self| kind.members().iter().all(|wanted| names.iter().any(|name| name == wanted));
        [Self::Lu, Self::Cholesky, Self::Qr].into_iter().find(is_held)
    }

    pub fn write(self, path: &Path, [first, second]: [Array; 2]) -> Result<()> {
        progress::show(&format!("writing {}", path.display()));
        Ok(tilewright_io::write_npz(path, &[(self.members()[0], &first), (self.members()[1], &second)])?)
    }

    /// The members that hold floats.
    pub fn matrices(self, archive: &Path) -> Vec<PathBuf> {
        self.members()[..if self == Self::Qr { 2 } else { 1 }].iter().map(|name| member(archive, name)).collect()
    }

    /// `matrices` are those that [`Self::matrices`] names.
    pub fn solve<T: Value>(
        self,
        device: &Device,
        archive: &Path,
        matrices: &[Operand<T>],
        b: &Operand<T>,
    ) -> Result<Mat<T>> {
        let (first, triangle) = (matrices[0].matrix.view(), matrices[matrices.len() - 1].matrix.view());
        let (sides, (rows, cols)) = (b.with_rows(first.rows()), triangle.shape());
        ensure!(
            rows == cols,
            "the factors are of a matrix with {} rows and {cols} columns; give that to `lstsq`",
            first.rows()
        );
        ensure!(
            sides.rows() == first.rows(),
            "the factors have {} rows, but {} has {}",
            first.rows(),
            b.name(),
            sides.rows()
        );
        let integers = || {
            Ok::<_, anyhow::Error>(
                tilewright_io::read(member(archive, self.members()[1]))?.into_mat::<i32>()?.into_vec(),
            )
        };
        let spread = diagonal_spread(triangle)?;
        warn_if_nearly_singular(
            &archive.display().to_string(),
            T::Real::narrow(if self == Self::Cholesky { spread * spread } else { spread }),
        );
        let (mut x, upper) = match self {
            Self::Lu => return Ok(device.lu_solve(Factors::new(first, &integers()?)?, sides)?),
            Self::Qr => (device.matmul(first.adjoint(), sides)?, triangle),
            Self::Cholesky => {
                let (mut y, lower) =
                    (sides.to_mat(Order::RowMajor)?, if integers()? == [0] { first.adjoint() } else { first });
                device.solve_triangular(T::one(), lower, Triangle::lower(), y.view_mut())?;
                (y, lower.adjoint())
            }
        };
        device.solve_triangular(T::one(), upper, Triangle::upper(), x.view_mut())?;
        Ok(x)
    }
}

/// The least magnitude on a triangle's diagonal over the largest, which its reciprocal condition number cannot exceed.
fn diagonal_spread<T: Value>(triangle: MatRef<T>) -> Result<f64> {
    let sizes = || (0..triangle.rows()).filter_map(|i| triangle.get(i, i)).map(T::modulus);
    ensure!(sizes().all(f64::is_finite), tilewright::Error::NotFinite);
    if let Some(pivot) = sizes().position(|size| size == 0.0) {
        bail!("the matrix is singular: pivot {pivot} (counting from 0) is zero");
    }
    Ok(sizes().reduce(f64::min).zip(sizes().reduce(f64::max)).map_or(1.0, |(least, most)| least / most))
}
