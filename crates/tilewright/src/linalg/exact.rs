//! Integers are computed with as f64, which is exact only while they and their sums stay under 2^53.

use crate::core::View;
use crate::core::primitive::Norm;
use crate::exec::cost::Work;
use crate::{BatchRef, Device, Error, Mat, MatRef, Place, Result};

const EXACT_BELOW: f64 = (1u64 << 53) as f64;

/// Refuses integers, which the message calls `what`, whose magnitudes may reach `bound`.
pub fn check_exact(bound: f64, what: &str) -> Result<()> {
    if bound >= EXACT_BELOW {
        return Err(Error::InvalidArgument(format!(
            "{what} reach 2^53, beyond which float64 cannot hold every integer; convert the input to floats to accept rounding"
        )));
    }
    Ok(())
}

/// Measured where the matrix is, since a copy would take longer.
fn norms(device: &Device, a: View<f64>, norm: Norm) -> Result<Mat<f64>> {
    device.run(Work::NONE, &[a.location()], |exec| {
        let near = exec.near(a.location());
        near.to_host(near.column_norms(BatchRef::single(a), norm)?)
    })
}

fn largest(norms: &Mat<f64>) -> f64 {
    norms.as_slice().iter().copied().fold(0.0, f64::max)
}

/// Refuses integers that may have been rounded when they were converted to these values.
pub fn check_integers<P: Place>(device: &Device, values: MatRef<f64, P>) -> Result<()> {
    let values = if values.cols() > values.rows() { values.t() } else { values };
    check_exact(largest(&norms(device, values.placed(), Norm::Largest)?), "the integers")
}

/// Refuses integer factors unless every sum of products of a row of `a` and a column of `b` is exact. If the inner sizes
/// differ, as for a stencil's weights and its series, any entries of the two may meet.
pub fn check_integer_product<P: Place>(device: &Device, a: MatRef<f64, P>, b: MatRef<f64, P>) -> Result<()> {
    let (a, b) = (a.placed(), b.placed());
    let widest_row = largest(&norms(device, a.t(), Norm::Sum)?);
    let mut bound = widest_row * largest(&norms(device, b, Norm::Largest)?);
    if bound >= EXACT_BELOW && a.cols() == b.rows() {
        let [left, right] = [norms(device, a, Norm::Largest)?, norms(device, b.t(), Norm::Largest)?];
        let by_terms = left.as_slice().iter().zip(right.as_slice()).map(|(left, right)| left * right).sum::<f64>();
        bound = by_terms.min(largest(&left) * largest(&norms(device, b, Norm::Sum)?));
    }
    check_exact(bound, "the sums of these integers' products may")
}

/// The same view, if `T` is f64.
pub fn as_f64<T: crate::Element>(values: MatRef<T>) -> Option<MatRef<f64>> {
    (T::DTYPE == crate::DType::F64).then(|| values.known_as())
}
