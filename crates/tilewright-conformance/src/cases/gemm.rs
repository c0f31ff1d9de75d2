//! Products.

use anyhow::{Context, Result, ensure};
use tilewright::{Complex, Device, Host, Mat, MatRef, Order, Place, Precision, Resident, Scalar};

use crate::arena::{self, Arena, Arrangement, Residence};
use crate::data::{Random, constant, converted, identity, literal};
use crate::reference::check_same;
use crate::reference::product::{Update, plain};

type Sizes = (usize, usize, usize);

const ROW_MAJOR: Arrangement = Arrangement::Dense(Order::RowMajor);
/// Small and off the tile grid; then large enough for each device's fastest kernel, with and without a split of k.
const PLANTING_SIZES: [Sizes; 3] = [(5, 7, 3), (150, 1100, 170), (1300, 520, 1410)];

/// `value`, or half the time a complex multiple of it.
pub(super) fn scalar<T: Scalar>(value: f64, random: &mut Random) -> T {
    T::nearest(Complex::new(value, if T::IS_COMPLEX { value * random.pick(&[0.0, 0.75]) } else { 0.0 }))
}

pub(super) fn conj_if<T: Scalar, P: Place>(view: MatRef<T, P>, conjugates: bool) -> MatRef<T, P> {
    if conjugates { view.conj() } else { view }
}

/// Checks one product of random operands, with poison in every gap, and in C where it must not be read.
pub(super) fn check_random<T: Scalar, P: Residence>(
    device: &Device,
    (m, k, n): Sizes,
    layouts: [Arrangement; 3],
    (alpha, beta): (f64, f64),
) -> Result<()> {
    let mut random = Random::new((m * 31 + k * 17 + n) as u64);
    let (a, b) = (random.uniform::<T>(m, k)?, random.uniform(k, n)?);
    let c = if beta == 0.0 { constant(m, n, f64::NAN)? } else { random.uniform(m, n)? };
    let (alpha, beta) = (scalar(alpha, &mut random), scalar(beta, &mut random));
    let [conjugates_a, conjugates_b] = [(); 2].map(|()| random.pick(&[false, true]));
    let check = || {
        let (left, right) = (Arena::<T, P>::new(device, &a, layouts[0])?, Arena::new(device, &b, layouts[1])?);
        let mut output = Arena::new(device, &c, layouts[2])?;
        device.gemm(
            alpha,
            conj_if(left.view()?, conjugates_a),
            conj_if(right.view()?, conjugates_b),
            beta,
            output.view_mut()?,
        )?;
        Update::product(conj_if(a.view(), conjugates_a), conj_if(b.view(), conjugates_b))
            .scaled(alpha, beta, c.view())
            .check(output.result()?.view())?;
        left.check_unchanged().and(right.check_unchanged())
    };
    check().with_context(|| {
        format!("{m}×{k}×{n}, {layouts:?}, conjugated {conjugates_a} and {conjugates_b}, alpha {alpha}, beta {beta}")
    })
}

pub fn small_examples<T: Scalar>(device: &Device) -> Result<()> {
    let (a, b) = (literal::<T, 2>(&[[1.0, 2.0], [3.0, 4.0]])?, literal(&[[5.0, 6.0], [7.0, 8.0]])?);
    let mut c = constant(2, 2, f64::NAN)?;
    device.gemm(T::one(), &a, &b, T::zero(), c.view_mut())?;
    check_same(&c, &literal(&[[19.0, 22.0], [43.0, 50.0]])?)?;

    let mut c = a.clone();
    device.gemm(T::zero(), constant(2, 2, f64::NAN)?, &b, T::nearest(2.0), c.view_mut())?;
    check_same(&c, &literal(&[[2.0, 4.0], [6.0, 8.0]])?)?;

    let reversed = MatRef::strided(a.as_slice(), 2, 2, -2, -1)?;
    check_same(&device.matmul(reversed, &b)?, &literal(&[[41.0, 48.0], [17.0, 20.0]])?)?;
    let broadcast = MatRef::strided(a.as_slice(), 2, 2, 0, 1)?;
    check_same(&device.matmul(broadcast, &b)?, &literal(&[[19.0, 22.0], [19.0, 22.0]])?)?;

    check_same(&device.matmul([T::nearest(1024.5)], [T::one()])?, &literal(&[[1024.5]])?)?;
    check_same(&device.matmul(literal::<T, 2>(&[[1.0, 1e-20]])?, [T::zero(), T::one()])?, &literal(&[[1e-20]])?)
}

pub fn every_layout<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(2);
    for (a, b) in Arrangement::ALL.into_iter().flat_map(|a| Arrangement::ALL.map(|b| (a, b))) {
        check_random::<T, Resident>(device, (70, 37, 75), [a, b, random.pick(&Arrangement::ALL)], (1.5, -0.5))?;
        check_random::<T, Host>(
            device,
            (13, 21, 18),
            [random.pick(&Arrangement::ALL), a, b],
            (-1.0, random.pick(&[0.0, 1.0])),
        )?;
    }
    Ok(())
}

pub fn tile_edges<T: Scalar>(device: &Device) -> Result<()> {
    const EDGES: [usize; 22] = [0, 1, 2, 3, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129];
    let mut random = Random::new(3);
    for edge in EDGES {
        let other = random.pick(&EDGES[1..]);
        for sizes in [(edge, other, 33), (65, edge, other), (other, 17, edge), (edge, edge, edge)] {
            let layouts = [(); 3].map(|()| random.pick(&Arrangement::ALL[..6]));
            check_random::<T, Resident>(device, sizes, layouts, (1.0, random.pick(&[0.0, 1.0, 0.25])))?;
        }
    }
    Ok(())
}

/// Reaches the largest tiles, splits of k, and the CPU's cuts along all three axes.
pub fn large_shapes<T: Scalar>(device: &Device) -> Result<()> {
    let orders = [Order::RowMajor, Order::ColMajor];
    for (a, b) in orders.into_iter().flat_map(|a| orders.map(|b| (a, b))) {
        let (aligned, unaligned) = (Arrangement::Aligned, Arrangement::Unaligned);
        check_random::<T, Resident>(device, (2040, 150, 2045), [aligned(a), aligned(b), ROW_MAJOR], (1.0, 0.0))?;
        check_random::<T, Resident>(device, (1001, 290, 1003), [unaligned(a), unaligned(b), aligned(b)], (-1.0, 1.0))?;
        check_random::<T, Resident>(device, (90, 20_011, 70), [aligned(a), aligned(b), unaligned(a)], (0.5, 2.0))?;
        check_random::<T, Resident>(device, (1500, 700, 1601), [unaligned(a), aligned(b), unaligned(b)], (0.5, 2.0))?;
        for sizes in [
            (9001, 600, 1),
            (1, 600, 9001),
            (1, 100_003, 1),
            (4200, 40, 3),
            (700, 1, 900),
            (7, 300, 9001),
            (9001, 300, 20),
        ] {
            check_random::<T, Resident>(device, sizes, [aligned(a), Arrangement::Dense(b), ROW_MAJOR], (2.0, 1.0))?;
        }
    }
    // The rows of A are whole pages apart.
    check_random::<T, Resident>(device, (45, 1024, 523), [ROW_MAJOR; 3], (-1.0, 0.5))
}

/// Each kernel writes C in whole packs where they fit, and in another way where they do not.
pub fn large_outputs<T: Scalar>(device: &Device) -> Result<()> {
    for (index, layout) in Arrangement::ALL.into_iter().enumerate() {
        let sizes = (1400, 320, 1400 + index % 3);
        check_random::<T, Resident>(device, sizes, [ROW_MAJOR, ROW_MAJOR, layout], (1.5, -0.5))?;
    }
    Ok(())
}

pub fn random_shapes<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(4);
    for _ in 0..60 {
        let sizes = (random.size(700), random.size(1500), random.size(700));
        let layouts = [(); 3].map(|()| random.pick(&Arrangement::ALL));
        let scalars = (random.pick(&[1.0, -1.0, 0.3]), random.pick(&[0.0, 1.0, -1.7]));
        let check = [check_random::<T, Host>, check_random::<T, Resident>][random.index(..2)];
        check(&device.clone().with_precision(random.pick(Precision::ALL)), sizes, layouts, scalars)?;
    }
    Ok(())
}

pub fn zero_scalars<T: Scalar>(device: &Device) -> Result<()> {
    for (m, k, n) in [(2, 0, 3), (130, 0, 70)].into_iter().chain(PLANTING_SIZES) {
        let (a, b) = (device.upload(constant::<T>(m, k, f64::NAN)?)?, device.upload(constant(k, n, f64::NAN)?)?);
        let alpha = if k == 0 { T::one() } else { T::zero() };
        for (beta, old, new) in [(0.0, f64::NAN, 0.0), (1.0, 3.0, 3.0), (-2.0, 3.0, -6.0)] {
            let mut c =
                Arena::<T, Resident>::new(device, &constant(m, n, old)?, Arrangement::Unaligned(Order::ColMajor))?;
            device.gemm(alpha, &a, &b, T::nearest(beta), c.view_mut()?)?;
            check_same(&c.result()?, &constant(m, n, new)?).with_context(|| format!("{m}×{k}×{n}, beta {beta}"))?;
        }
        check_random::<T, Resident>(device, (m, k, n), [ROW_MAJOR; 3], (1.0, 0.0))?;
    }
    Ok(())
}

pub fn broadcast<T: Scalar>(device: &Device) -> Result<()> {
    for (m, k, n) in PLANTING_SIZES {
        let values = Random::new(5).uniform::<T>(m.max(k).max(n), 1)?;
        let resident = device.upload(&values)?;
        for (left, right) in [((0, 1), (1, 0)), ((1, 0), (0, 1)), ((0, 0), (0, -1))] {
            let product =
                device.matmul(resident.strided_view(0, (m, k), left)?, resident.strided_view(0, (k, n), right)?)?;
            let expected =
                Update::product(values.strided_view(0, (m, k), left)?, values.strided_view(0, (k, n), right)?);
            expected
                .check(product.download()?.view())
                .with_context(|| format!("{m}×{k}×{n}, strides {left:?} and {right:?}"))?;
        }
    }
    Ok(())
}

/// Digits that a low-precision method would drop: 1024.5 times 1, and 1e-20 beside 1.
pub fn small_entries_count<T: Scalar>(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    let n = 1100;
    let mut a = Random::new(7).integers::<T>(n, n, 2000)?;
    (a[(3, 700)], a[(900, 5)], a[(n - 1, n - 1)]) = (T::nearest(1024.5), T::nearest(1e-20), T::nearest(-1e-20));
    check_same(&device.matmul(&a, identity(n, 1.0)?)?, &a)?;
    check_same(&device.matmul(identity(n, 1.0)?, &a)?, &a)
}

fn in_parts<T: Scalar>(matrix: &Mat<T>) -> Result<Mat<T::Real>> {
    Ok(Mat::from_fn(matrix.rows(), 2 * matrix.cols(), |i, j| <[_; 2]>::from(matrix[(i, j / 2)].parts())[j % 2])?)
}

pub fn non_finite<T: Scalar>(device: &Device) -> Result<()> {
    let device = &super::untiled(device);
    let mut random = Random::new(8);
    for (m, k, n) in PLANTING_SIZES {
        let (mut a, mut b) = (random.integers::<T>(m, k, 3)?, random.integers::<T>(k, n, 3)?);
        (a[(0, k - 1)], a[(m - 1, 0)], a[(m / 2, k / 2)]) =
            (T::nearest(f64::INFINITY), T::nearest(f64::NAN), T::nearest(f64::NEG_INFINITY));
        (b[(k - 1, n - 1)], b[(1, 0)]) = (T::nearest(f64::NEG_INFINITY), T::nearest(f64::INFINITY));
        // A complex value is compared part by part.
        let (found, expected) = (device.matmul(&a, &b)?, converted::<_, T>(plain(a.view(), b.view())?.view())?);
        check_same(&in_parts(&found)?, &in_parts(&expected)?).with_context(|| format!("{m}×{k}×{n}"))?;
    }
    Ok(())
}

pub fn same_bits<T: Scalar>(device: &Device) -> Result<()> {
    let mut random = Random::new(9);
    for (m, k, n) in PLANTING_SIZES {
        let (a, b) = (random.uniform::<T>(m, k)?, random.uniform(k, n)?);
        let first = device.matmul(&a, &b)?;
        for threads in [1, 3] {
            let again = device.clone().with_threads(threads)?.matmul(&a, &b)?;
            ensure!(arena::same_bits(&first, &again), "{m}×{k}×{n} differs on {threads} threads");
        }
    }
    Ok(())
}

/// The CPU shifts its loads to suit a matrix's address, which must not change one bit.
pub fn vectors_at_any_address<T: Scalar>(device: &Device) -> Result<()> {
    const PITCH: usize = 336;
    let mut random = Random::new(10);
    for (rows, cols) in [(19, 301), (230, 288), (230, 319)] {
        let (a, x, y) = (random.uniform::<T>(rows, cols)?, random.uniform(cols, 1)?, random.uniform(1, rows)?);
        let mut first = None;
        for offset in 0..16 {
            let mut storage = constant::<T>(rows, PITCH, f64::NAN)?;
            storage.view_mut().block(0..rows, offset..offset + cols)?.copy_from(&a)?;
            let shifted = storage.view().block(0..rows, offset..offset + cols)?;
            let results = [device.matmul(shifted, &x)?, device.matmul(&y, shifted)?];
            Update::product(a.view(), x.view()).check(results[0].view())?;
            Update::product(y.view(), a.view()).check(results[1].view())?;
            let first = first.get_or_insert_with(|| results.clone());
            let is_same = first.iter().zip(&results).all(|(first, again)| arena::same_bits(first, again));
            ensure!(is_same, "{rows}×{cols} differs at offset {offset}");
        }
    }
    Ok(())
}
