//! Other libraries' matrices are borrowed where they lie, and results convert back.

use tilewright::{Device, Mat, MatMut, MatRef, Order};

fn entry(row: usize, col: usize) -> f64 {
    (10 * row + col) as f64
}

fn both_orders() -> [Mat<f64>; 2] {
    [Order::RowMajor, Order::ColMajor].map(|order| Mat::from_fn(3, 4, entry).unwrap().view().to_mat(order).unwrap())
}

#[test]
fn ndarray_views_of_any_strides() {
    use ndarray::{Array2, s};
    let a = Array2::from_shape_fn((5, 6), |(i, j)| entry(i, j));
    let (left, right) = (a.slice(s![..;-2, 1..5]), a.slice(s![1.., ..;3]));
    assert_eq!((MatRef::from(left).as_ptr(), MatRef::from(&a).as_ptr()), (left.as_ptr(), a.as_ptr()));

    let mut c = Array2::from_elem((4, 4), -1.0);
    let target = MatMut::from(c.slice_mut(s![1..;-1, ..;2]));
    Device::cpu().gemm(1.0, MatRef::from(left), MatRef::from(right), 0.0, target).unwrap();
    let mut expected = Array2::from_elem((4, 4), -1.0);
    expected.slice_mut(s![1..;-1, ..;2]).assign(&left.dot(&right));
    assert_eq!(c, expected);

    for matrix in both_orders() {
        let (address, array) = (matrix.as_ptr(), Array2::try_from(matrix).unwrap());
        assert_eq!((array.as_ptr(), array.view()), (address, a.slice(s![..3, ..4])));
    }
}

#[test]
fn ndarray_vectors_and_batches() {
    use ndarray::{Array1, Array2, Array3, ArrayRef2, Axis, array, s};
    let (device, a, v) =
        (Device::cpu(), Array2::from_shape_fn((2, 3), |(i, j)| entry(i, j)), array![1.0, 9.0, 2.0, 9.0, 3.0]);
    let borrowed: &ArrayRef2<f64> = &a;
    assert_eq!(Array1::try_from(device.matmul(borrowed, v.slice(s![..;2])).unwrap()).unwrap(), array![8.0, 68.0]);
    let mut y = array![1.0, 1.0];
    device.gemm(1.0, &a, v.slice(s![..;-2]), 1.0, (&mut y).into()).unwrap();
    assert_eq!(y, array![5.0, 65.0]);
    assert!(Array1::try_from(device.matmul(a.t(), &a).unwrap()).is_err());

    let cube = Array3::<f64>::from_shape_fn((4, 2, 3), |(index, i, j)| entry(i, j) + index as f64);
    let (left, right): (ndarray::ArrayView3<f64>, _) =
        (cube.slice(s![..;-1, .., ..]), cube.view().permuted_axes([0, 2, 1]));
    let (products, mut written) = (device.matmul_batched(left.into(), right.into()).unwrap(), Array3::zeros((4, 2, 2)));
    device.gemm_batched(1.0, left.into(), right.into(), 0.0, (&mut written).into()).unwrap();
    assert_eq!(written.slice(s![1, .., ..]), left.index_axis(Axis(0), 1).dot(&right.index_axis(Axis(0), 1)));
    assert_eq!(products.view().to_mat(Order::ColMajor).unwrap().into_array3(4).unwrap(), written);
    assert_eq!(products.into_array3(4).unwrap(), written);
}

#[test]
fn nalgebra_matrices_and_views() {
    use nalgebra::{DMatrix, Matrix2};
    let (a, small) = (DMatrix::from_fn(5, 6, entry), Matrix2::new(1.0, 2.0, 3.0, 4.0));
    let left = a.view_with_steps((0, 1), (3, 2), (1, 2));
    assert_eq!((MatRef::from(left).as_ptr(), MatRef::from(&a).as_ptr()), (left.as_ptr(), a.as_ptr()));

    let mut c = DMatrix::zeros(4, 4);
    let target = MatMut::from(c.view_mut((1, 2), (3, 2)));
    Device::cpu().gemm(1.0, MatRef::from(left), MatRef::from(&small), 0.0, target).unwrap();
    let product = left.into_owned() * small;
    assert_eq!((c.view((1, 2), (3, 2)).into_owned().as_slice(), c.sum()), (product.as_slice(), product.sum()));

    for matrix in both_orders() {
        assert_eq!(DMatrix::from(matrix), DMatrix::from_fn(3, 4, entry));
    }
}

#[test]
fn faer_matrices_and_views() {
    let a = faer::Mat::from_fn(3, 4, entry);
    let reversed = a.as_ref().reverse_rows();
    assert_eq!((MatRef::from(reversed).as_ptr(), MatRef::from(&a).as_ptr()), (reversed.as_ptr(), a.as_ptr()));

    let mut c = faer::Mat::from_fn(3, 3, |_, _| f64::NAN);
    Device::cpu().gemm(1.0, MatRef::from(reversed), MatRef::from(a.transpose()), 0.0, MatMut::from(&mut c)).unwrap();
    let product = |i: usize, j: usize| (0..4).map(|p| entry(2 - i, p) * entry(j, p)).sum::<f64>();
    assert!(MatRef::from(&c).iter().eq(Mat::from_fn(3, 3, product).unwrap().view().iter()));

    for matrix in both_orders() {
        let lent = faer::MatRef::from(&matrix);
        assert_eq!((lent.as_ptr(), lent[(2, 1)]), (matrix.as_ptr(), 21.0));
        assert!(MatRef::from(&faer::Mat::from(matrix)).iter().eq(MatRef::from(&a).iter()));
    }
}
