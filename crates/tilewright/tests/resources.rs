//! What the CPU back end takes from the program around it: memory and threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tilewright::{Device, Mat};

thread_local! {
    /// The allocations that this thread has made, and their bytes.
    static TAKEN: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: it passes every call on unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        TAKEN.set((TAKEN.get().0 + 1, TAKEN.get().1 + layout.size()));
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn taken_by(work: impl FnOnce()) -> (usize, usize) {
    TAKEN.set((0, 0));
    work();
    TAKEN.get()
}

fn matrix(n: usize) -> Mat<f32> {
    Mat::from_fn(n, n, |i, j| ((i * 7919 + j * j * 31) % 1013) as f32 / 1013.0 + f32::from(i == j)).unwrap()
}

#[test]
fn small_products_allocate_nothing() {
    // Waking this device's threads would allocate too.
    let device = Device::auto().with_threads(4).unwrap();
    for n in (4..=32).rev() {
        let (a, mut c) = (matrix(n), matrix(n));
        let mut all_layouts = || {
            for (left, right) in [a.view(), a.t()].into_iter().flat_map(|left| [(left, a.view()), (left, a.t())]) {
                device.gemm(1.0, left, right, 0.5, c.view_mut()).unwrap();
                device.gemm(1.0, left, right, 0.5, c.view_mut().t()).unwrap();
            }
        };
        if n == 32 {
            all_layouts();
        }
        assert_eq!(taken_by(all_layouts), (0, 0), "order {n}");
    }
}

#[test]
fn a_line_of_zeros_settles_a_determinant_without_a_second_factoring() {
    let (device, n) = (Device::cpu().with_threads(1).unwrap(), 600);
    let mut a = matrix(n);
    // So small an entry could have made a pivot underflow.
    a[(0, 1)] = 1e-12;
    (0..n).for_each(|col| a[(7, col)] = 0.0);
    for a in [a.view(), a.t()] {
        let work = || assert_eq!(device.lu(a).unwrap().slogdet().unwrap(), (0.0, f32::NEG_INFINITY));
        work();
        let bytes = taken_by(work).1;
        assert!(bytes < 2 * n * n * size_of::<f32>(), "{bytes} bytes");
    }
}

#[test]
fn scratch_is_kept_and_is_far_smaller_than_a_matrix() {
    let (device, n) = (Device::cpu().with_threads(1).unwrap(), 3000);
    let (a, mut c) = (matrix(n), matrix(n));
    let mut work = || {
        let copy = a.clone();
        let (_, bytes) = taken_by(|| {
            device
                .gemm(1.0, a.t(), a.view().block(0..n, 0..300).unwrap(), 0.0, c.view_mut().block(0..n, 0..300).unwrap())
                .unwrap();
            device.lu(copy).unwrap();
        });
        bytes as f64 / size_of_val(a.as_slice()) as f64
    };
    let (first, second) = (work(), work());
    assert!(first < 0.3 && second < 0.01, "{first} and then {second} of a matrix");
}

/// With every thread of the pool busy in a call of its own, none can wait for help.
#[test]
fn calls_from_inside_a_busy_pool_give_the_same_bits() {
    use rayon::prelude::*;
    let (pool, a) = (rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap(), matrix(700));
    let work = |device: Device| (device.matmul(&a, a.t()).unwrap(), device.lu(&a).unwrap().inverse().unwrap());
    let alone = work(Device::cpu().with_threads(1).unwrap());
    assert!(pool.install(|| (0..7).into_par_iter().all(|_| work(Device::cpu()) == alone)));
}
