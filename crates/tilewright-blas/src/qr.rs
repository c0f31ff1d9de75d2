//! QR and least squares.

use tilewright::internal::{Work, apply_reflections, form_q, qr_in_place, reduce_tall, shrink_if_huge};
use tilewright::{Result, Scalar, Triangle};

use crate::arguments::{FORM, Matrix, RIGHT, Word, size};
use crate::dispatch::{Call, Refusal, Served, Step};

unsafe fn taus<'a, T>(tau: Word, len: usize) -> &'a [T] {
    if len == 0 { &[] } else { std::slice::from_raw_parts(tau as *const T, len) }
}

fn conjugates<T: Scalar>(values: &[T], are_wanted: bool) -> Vec<T> {
    values.iter().map(|&value| if are_wanted { value.conjugate() } else { value }).collect()
}

pub unsafe fn geqrf<T: Scalar>(call: &Call, [m, n, a, lda, tau, work, lwork, _]: [Word; 8]) -> Served {
    let [m, n, lda] = call.integers.read([m, n, lda]);
    let (m, n) = (size(m, 1)?, size(n, 2)?);
    let a = Matrix::<T>::new((a, lda), (m, n), 4)?;
    if call.is_query::<T>([work, lwork], if m == 0 { 1 } else { n }, 7)? || a.is_empty() {
        return Ok(0);
    }
    call.run(Work::householder::<T>((m, n), 0, m), &|step| {
        let taus = step.run(|device| qr_in_place(device, a.view_mut()?))?;
        (tau as *mut T).copy_from_nonoverlapping(taus.as_ptr(), taus.len());
        Ok(0)
    })
}

pub unsafe fn orgqr<T: Scalar>(call: &Call, [m, n, k, a, lda, tau, work, lwork, _]: [Word; 9]) -> Served {
    let [m, n, k, lda] = call.integers.read([m, n, k, lda]);
    let (m, n, k) = (size(m, 1)?, size(if n > m { -1 } else { n }, 2)?, size(if k > n { -1 } else { k }, 3)?);
    let a = Matrix::<T>::new((a, lda), (m, n), 5)?;
    if call.is_query::<T>([work, lwork], n, 8)? || n == 0 {
        return Ok(0);
    }
    call.run(Work::reflections::<T>((m, k), n), &|step| {
        step.run(|device| form_q(device, a.view_mut()?, taus(tau, k))).map(|()| 0)
    })
}

pub unsafe fn ormqr<T: Scalar>(
    call: &Call,
    [side, trans, m, n, k, a, lda, tau, c, ldc, work, lwork, _]: [Word; 13],
) -> Served {
    let [m, n, k, lda, ldc] = call.integers.read([m, n, k, lda, ldc]);
    let is_right = RIGHT.letter(side).ok_or(1)?;
    let is_adjoint = FORM.letter(trans).and_then(|form| form.is_adjoint_for::<T>()).ok_or(2)?;
    let (m, n) = (size(m, 3)?, size(n, 4)?);
    let (order, sides) = if is_right { (n, m) } else { (m, n) };
    let k = size(if k > order as i64 { -1 } else { k }, 5)?;
    let (a, c) = (Matrix::<T>::new((a, lda), (order, k), 7)?, Matrix::<T>::new((c, ldc), (m, n), 10)?);
    if call.is_query::<T>([work, lwork], sides, 12)? || c.is_empty() || k == 0 {
        return Ok(0);
    }
    // The transpose of C * Q is the adjoint of Q's conjugate, times the transpose of C.
    call.run(Work::reflections::<T>((order, k), sides), &|step| {
        let taus = conjugates(taus(tau, k), is_right);
        reflect(step, (a.conj_if(is_right), &taus), is_adjoint != is_right, c.t_if(is_right)).map(|()| 0)
    })
}

unsafe fn reflect<T: Scalar>(
    step: &Step,
    (packed, taus): (Matrix<T>, &[T]),
    is_adjoint: bool,
    c: Matrix<T>,
) -> Result<()> {
    step.run(|device| apply_reflections(device, (packed.view()?, taus), is_adjoint, c.view_mut()?))
}

pub unsafe fn gels<T: Scalar>(call: &Call, [trans, m, n, nrhs, a, lda, b, ldb, work, lwork, _]: [Word; 11]) -> Served {
    let [m, n, sides, lda, ldb] = call.integers.read([m, n, nrhs, lda, ldb]);
    let is_adjoint = FORM.letter(trans).and_then(|form| form.is_adjoint_for::<T>()).ok_or(1)?;
    let (m, n, sides) = (size(m, 2)?, size(n, 3)?, size(sides, 4)?);
    let (short, long, is_wide) = (m.min(n), m.max(n), m < n);
    let (a, b) = (Matrix::<T>::new((a, lda), (m, n), 6)?, Matrix::<T>::new((b, ldb), (long, sides), 8)?);
    if call.is_query::<T>([work, lwork], short + short.max(sides), 10)? {
        return Ok(0);
    }
    call.run(Work::householder::<T>((long, short), sides, long), &|step| {
        let tall = a.t_if(is_wide);
        if sides == 0 || tall.view()?.iter().all(|entry| entry.is_zero()) {
            return b.view_mut()?.fill(T::zero()).map(|()| 0);
        }
        let (given, found) = if is_adjoint == is_wide { (long, short) } else { (short, long) };
        let (a_scale, b_scale) =
            (shrink_if_huge(a.view_mut()?)?, shrink_if_huge(b.corner((given, sides)).view_mut()?)?);
        // A wide matrix gets LAPACK's LQ factors this way. Their adjoint is the QR factors of its adjoint.
        let taus = conjugates(&step.run(|device| qr_in_place(device, tall.view_mut()?))?, is_wide);
        let (packed, top) = (tall.conj_if(is_wide), b.corner((short, sides)));
        let (r, info) = (packed.corner((short, short)), packed.first_zero());
        if info == 0 && is_adjoint == is_wide {
            reflect(step, (packed, &taus), true, b)?;
            step.solve(r, Triangle::upper(), top)?;
        } else if info == 0 {
            step.solve(r.t_if(true).conj_if(true), Triangle::lower(), top)?;
            b.view_mut()?.block(short..long, 0..sides)?.fill(T::zero())?;
            reflect(step, (packed, &taus), false, b)?;
        }
        if info == 0 && (a_scale, b_scale) != (1.0, 1.0) {
            let mut b = b.view_mut()?;
            for (row, col) in (0..sides).flat_map(|col| (0..long).map(move |row| (row, col))) {
                let entry = b.get_mut(row, col).expect("it has this shape");
                *entry = T::nearest(entry.to_complex128() * (if row < found { a_scale } else { 1.0 } / b_scale));
            }
        }
        Ok(info)
    })
}

/// Reduces a tall system to a square one with the same singular values and solutions, for the next library to finish.
/// Of the rows of B below the solutions, the reference promises only each column's sum of squares.
pub unsafe fn gelsd<T: Scalar>(call: &Call, words: &[Word]) -> Served {
    let [m, n, sides, lda, ldb, lwork] = call.integers.read([0, 1, 2, 4, 6, 11].map(|index| words[index]));
    let next = call
        .next
        .unwrap_or_else(|| crate::fatal(format!("{} needs a LAPACK library beside this one", call.routine.name)));
    let reduce = || -> Served {
        let (m, n, sides) = (size(m, 1)?, size(n, 2)?, size(sides, 3)?);
        let (a, b) = (Matrix::<T>::new((words[3], lda), (m, n), 5)?, Matrix::<T>::new((words[5], ldb), (m, sides), 7)?);
        if lwork < 1 || n == 0 || sides == 0 || m / 2 < n {
            return Err(Refusal::Passed(next));
        }
        call.run(Work::householder::<T>((m, n), sides, m), &|step| {
            let (reduced, squares) = step.run(|device| reduce_tall(device, a.view()?, b.view()?))?;
            // The next library scales what would leave the range, and has its own ways with NaN.
            let is_usual = |square: &f64| {
                (1e-280..f64::INFINITY).contains(square) || (*square == 0.0 && size_of::<T::Real>() == 4)
            };
            if !(reduced.as_slice().iter().all(|value| value.modulus().is_finite()) && squares.iter().all(is_usual)) {
                return Ok(1);
            }
            step.copy(reduced.view().block(0..n, 0..n)?, a.corner((n, n)).view_mut()?)?;
            step.copy(reduced.view().block(0..n, n..n + sides)?, b.corner((n, sides)).view_mut()?)?;
            b.view_mut()?.block(n..m, 0..sides)?.fill(T::zero())?;
            let norms: Vec<T> = squares.iter().map(|square| T::nearest(square.sqrt())).collect();
            step.copy(tilewright::MatRef::column(&norms).t(), b.view_mut()?.block(n..n + 1, 0..sides)?).map(|()| 0)
        })
    };
    Err(if matches!(reduce(), Ok(0)) { Refusal::Squared(next) } else { Refusal::Passed(next) })
}
