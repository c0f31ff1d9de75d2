//! Turns what the library found in a batch into an exception or a warning.

use std::fmt::Display;

use pyo3::prelude::*;
use tilewright::Error;
use tilewright::internal::Report;

use crate::axes::describe;
use crate::failure::{LinAlgError, Result};

/// The batch axes of a call's matrices.
pub struct Members(pub Vec<usize>);

impl Members {
    /// Says which matrix a message is about.
    fn about(&self, mut index: usize, message: impl Display) -> String {
        let mut position = self.0.clone();
        for len in position.iter_mut().rev() {
            (*len, index) = (index % *len, index / *len);
        }
        if position.is_empty() {
            message.to_string()
        } else {
            format!("at {} in the batch, {message}", describe(&position))
        }
    }

    fn warn(&self, py: Python, index: usize, message: impl Display) -> Result<()> {
        py.import("tilewright._types")?.call_method1("warn", (self.about(index, message),))?;
        Ok(())
    }

    /// Has an error name its matrix by the batch's own axes.
    pub fn naming<R>(&self, outcome: tilewright::Result<R>) -> Result<R> {
        outcome.map_err(|error| match error {
            Error::NotPositiveDefinite { minor, member, .. } => {
                let cause = "the matrix is not positive definite, or not finite";
                let message = format!("{cause}: its leading minor of order {minor} is not positive");
                LinAlgError::new_err(self.about(member.unwrap_or(0), message)).into()
            }
            error => error.into(),
        })
    }

    /// Unless the call is to `check`, a batch keeps the NaN of a matrix that cannot be solved with.
    pub fn after_solving(&self, py: Python, outcome: tilewright::Result<Report>, check: bool) -> Result<()> {
        let report = self.naming(outcome)?;
        if let Some((index, status)) = report.irregular.filter(|_| check || self.0.is_empty()) {
            status.into_result().map_err(|error| LinAlgError::new_err(self.about(index, error)))?;
        }
        report.ill_conditioned.map_or(Ok(()), |(index, rcond)| {
            self.warn(
                py,
                index,
                format!(
                    "the matrix is singular but for rounding (rcond {rcond:.1e}); the result may have no correct digit"
                ),
            )
        })
    }

    pub fn after_factoring(&self, py: Python, report: Report) -> Result<()> {
        match (report.zero_pivot, report.grown) {
            // Growth may be the cause of a zero pivot.
            (Some((index, pivot)), grown) if grown != Some(index) => {
                self.warn(py, index, format!("pivot {pivot} (counting from 0) is exactly zero"))
            }
            (_, Some(index)) => {
                self.warn(py, index, "element growth has spoiled the factors; use `solve`, which mends that")
            }
            (_, None) => Ok(()),
        }
    }
}
