//! The library's one error type.

use crate::DType;

/// The result of a tilewright call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message names the cause and, where there is one, the cure. Indices start at 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A view would reach outside its data, or a mutable view would overlap itself.
    #[error("invalid view: {0}")]
    InvalidView(String),

    /// The operands' shapes do not suit the operation or each other.
    #[error("{0}")]
    Shape(String),

    /// An argument, a setting or an environment variable has a value that cannot be used.
    #[error("{0}")]
    InvalidArgument(String),

    /// An operand lives on another device than the one that was asked to compute.
    #[error("{0}")]
    WrongDevice(String),

    /// The matrix has an exactly zero pivot.
    #[error("{} is singular: pivot {pivot} (counting from 0) is zero", Member(*member))]
    #[non_exhaustive]
    Singular {
        /// The first zero on the diagonal of U.
        pivot: usize,
        /// Which matrix, if there is a batch of them.
        member: Option<usize>,
    },

    /// A matrix has no Cholesky factor.
    #[error("{} is not positive definite, or not finite: its leading minor of order {minor} is not positive", Member(*member))]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The order of the first leading square that is not positive definite, as LAPACK's `info` gives it.
        minor: usize,
        /// Which matrix, if there is a batch of them.
        member: Option<usize>,
    },

    /// Elimination without row exchanges met a zero pivot above a nonzero entry, so it has no factors to give.
    #[error("pivot {pivot} (counting from 0) is zero but entries below it are not; turn pivoting on")]
    #[non_exhaustive]
    NeedsPivoting {
        /// The column where elimination broke down.
        pivot: usize,
    },

    /// The factors are not finite, so a solution from them would mean nothing.
    #[error("the matrix holds an Inf or a NaN, or its elimination overflowed")]
    NotFinite,

    /// The true sum of a window of integers does not fit their type.
    #[error(
        "overflow: the sum of window {window} of series {series} (counting from 0) does not fit {dtype}; use a wider type"
    )]
    #[non_exhaustive]
    Overflow {
        /// The first such window.
        window: usize,
        /// The first series that has one.
        series: usize,
        /// The type that is too narrow.
        dtype: DType,
    },

    /// An allocation failed. The device still works.
    #[error("out of memory: cannot allocate {bytes} bytes on {device}; free some memory or use a smaller problem")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size of the request.
        bytes: u128,
        /// Where it was made.
        device: String,
    },

    /// The GPU cannot be used: there is none, or the driver or NVRTC is missing or too old.
    #[error("CUDA is not available: {0}")]
    CudaUnavailable(String),

    /// The driver or the kernel compiler reported a failure.
    #[error("CUDA failed: {0}")]
    Cuda(String),

    /// A GPU failed after part of the result had reached an output in host memory. After any other failure of a GPU,
    /// such an output is as it was.
    #[error("{0}; the output is partly overwritten")]
    PartlyWritten(Box<Error>),
}

/// Names a matrix in a message.
struct Member(Option<usize>);

impl std::fmt::Display for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Some(index) => write!(f, "matrix {index} of the batch"),
            None => f.write_str("the matrix"),
        }
    }
}
