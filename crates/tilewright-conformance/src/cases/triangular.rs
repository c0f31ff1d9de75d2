//! Triangular solves in all their forms.

use anyhow::{Context, Result, ensure};
use tilewright::{Device, Error, Host, Mat, Order, Resident, Scalar, Triangle};

use super::gemm::conj_if;
use crate::arena::{Arena, Arrangement, Residence};
use crate::data::{Random, constant, mapped};
use crate::reference::check_same;
use crate::reference::lu::check_solution;

/// The bits of `form` say whether the triangle is upper, has a unit diagonal, and stands on the right.
pub(super) fn check<T: Scalar, P: Residence>(
    device: &Device,
    random: &mut Random,
    (n, sides): (usize, usize),
    form: usize,
) -> Result<()> {
    let [is_upper, is_unit, is_right] = [1, 2, 4].map(|bit| form & bit != 0);
    let triangle = if is_upper { Triangle::upper() } else { Triangle::lower() };
    let triangle = if is_unit { triangle.unit_diagonal() } else { triangle };
    let triangle = if is_right { triangle.on_the_right() } else { triangle };

    let is_read = |i: usize, j: usize| if i == j { !is_unit } else { (j > i) == is_upper };
    let a = mapped(&random.uniform::<T>(n, n)?, |i, j, x| match is_read(i, j) {
        true if i == j => x + x.signum(),
        true => x / (n as f64).sqrt(),
        false => f64::from(i == j),
    })?;
    let stored = mapped(&a, |i, j, x| if is_read(i, j) { x } else { f64::NAN })?;
    let (b, layouts) = (random.uniform::<T>(n, sides)?, [(); 2].map(|()| random.pick(&Arrangement::ALL)));
    let turned = |matrix: &Mat<T>| if is_right { matrix.t() } else { matrix.view() }.to_mat(Order::RowMajor);
    let (conjugates, alpha) = (random.pick(&[false, true]), super::gemm::scalar::<T>(-0.5, random));
    let (stored, mut x) = (
        Arena::<T, P>::new(device, &conj_if(stored.view(), conjugates).to_mat(Order::RowMajor)?, layouts[0])?,
        Arena::new(device, &turned(&b)?, layouts[1])?,
    );
    device.solve_triangular(alpha, conj_if(stored.view()?, conjugates), triangle, x.view_mut()?)?;
    check_solution(turned(&a)?.view(), &turned(&x.result()?)?, &Mat::from_fn(n, sides, |i, j| alpha * b[(i, j)])?)
        .with_context(|| {
            format!("order {n}, {sides} right sides, {triangle:?}, conjugated {conjugates}, {layouts:?}")
        })?;
    stored.check_unchanged()
}

pub fn forms<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(70);
    for shape in [(0, 2), (3, 0), (1, 1), (5, 3), (16, 1), (17, 50), (64, 9), (129, 1), (200, 45), (270, 2), (530, 9)] {
        for form in 0..8 {
            check::<T, Host>(device, &mut random, shape, form)?;
            check::<T, Resident>(device, &mut random, shape, form)?;
        }
    }
    Ok(())
}

/// A GPU solves these in one launch, whose blocks wait for each other. The last has more blocks than run at once.
pub fn few_right_sides<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(71);
    let largest = if device.cuda_stream().is_some() { (2300, 32) } else { (300, 32) };
    for shape in [(192, 4), (193, 5), (1100, 1), largest] {
        let form = random.index(0..4);
        check::<T, Resident>(device, &mut random, shape, form)?;
        check::<T, Resident>(device, &mut random, shape, 7 - form)?;
    }
    Ok(())
}

pub fn special_values(device: &Device) -> Result<()> {
    let (nan, mut b) = (constant::<f64>(40, 40, f64::NAN)?, constant(40, 3, f64::NAN)?);
    device.solve_triangular(0.0, &nan, Triangle::upper(), b.view_mut())?;
    check_same(&b, &Mat::zeros(40, 3)?)?;

    let (singular, mut b) = (mapped(&nan, |i, j, _| f64::from(i == j && i != 39))?, constant(40, 3, 1.0)?);
    device.solve_triangular(1.0, &singular, Triangle::lower(), b.view_mut())?;
    ensure!(b[(38, 0)] == 1.0 && !b[(39, 0)].is_finite(), "a zero on the diagonal gave {}", b[(39, 0)]);

    // Neither zeros nor any NaN may be taken for an unknown that is still to come.
    let (ones, spoiled) = (constant::<f64>(500, 500, 1.0)?, |i, j| j == 1 && i >= 70);
    let mut x = Mat::from_fn(500, 3, |i, j| if spoiled(i, j) { f64::from_bits(u64::MAX) } else { 0.0 })?;
    device.solve_triangular(1.0, &ones, Triangle::lower().unit_diagonal(), x.view_mut())?;
    check_same(&x, &Mat::from_fn(500, 3, |i, j| if spoiled(i, j) { f64::NAN } else { 0.0 })?)?;

    let error = device.solve_triangular(1.0, &singular, Triangle::lower().on_the_right(), b.view_mut());
    ensure!(matches!(error, Err(Error::Shape(_))), "{error:?}");
    Ok(())
}
