//! Plain loops in place of the few kernels that show whether data arrived in time. They compute in f64 only.

use crate::memory::Memory;

pub struct Function {
    pub name: String,
    pub options: String,
}

/// `Matrix` of `common.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Matrix {
    origin: usize,
    shape: [isize; 2],
    strides: [isize; 2],
}

/// `Problem` of `problem.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Problem {
    factors: [(usize, isize); 2],
    c: Matrix,
    depth: isize,
    split_depth: isize,
    split_stride: isize,
    batch_strides: [isize; 3],
    scalars: [f64; 2],
}

impl Matrix {
    fn address(self, i: isize, j: isize) -> usize {
        self.origin.wrapping_add_signed(8 * self.offset(i, j))
    }

    fn offset(self, i: isize, j: isize) -> isize {
        i * self.strides[0] + j * self.strides[1]
    }

    fn places(self) -> impl Iterator<Item = (isize, isize)> {
        (0..self.shape[0]).flat_map(move |i| (0..self.shape[1]).map(move |j| (i, j)))
    }

    fn checked(self, memory: &Memory) -> Self {
        let [rows, cols] = self.shape;
        let corners = [(0, 0), (0, cols - 1), (rows - 1, 0), (rows - 1, cols - 1)].map(|(i, j)| self.address(i, j));
        let [lowest, highest] = [usize::min, usize::max].map(|pick| corners.into_iter().fold(self.origin, pick));
        memory.check_on_card(lowest, highest + 8 - lowest);
        self
    }

    fn get(self, i: isize, j: isize) -> f64 {
        // SAFETY: the matrix was checked, and the loops stay inside it.
        unsafe { *(self.address(i, j) as *const f64) }
    }

    fn set_each(self, entry: impl Fn(isize, isize) -> f64) {
        for (i, j) in self.places() {
            // SAFETY: as in `get`.
            unsafe { *(self.address(i, j) as *mut f64) = entry(i, j) };
        }
    }

    fn update(self, [alpha, beta]: [f64; 2], sum: impl Fn(isize, isize) -> f64) {
        self.set_each(|i, j| alpha * sum(i, j) + if beta == 0.0 { 0.0 } else { beta * self.get(i, j) });
    }
}

impl Function {
    /// Copies the arguments, and gives the work to do later.
    ///
    /// # Safety
    /// `arguments` must point to those of the real kernel.
    pub unsafe fn bind(&self, arguments: *const *const u8) -> Box<dyn FnOnce(&mut Memory) + Send> {
        macro_rules! argument {
            ($index:literal as $type:ty) => {
                // SAFETY: the caller's contract.
                unsafe { arguments.add($index).read().cast::<$type>().read() }
            };
        }
        match &*self.name {
            "copy" if self.options.contains("ELEMENT=f32") => {
                let [target, source] = [argument!(0 as Matrix), argument!(2 as Matrix)];
                let place =
                    |matrix: Matrix, i, j| matrix.origin.wrapping_add_signed(4 * matrix.offset(i, j)) as *mut f32;
                Box::new(move |_| {
                    // SAFETY: the library's matrices lie in its allocations, or else the process deserves its fault.
                    target.places().for_each(|(i, j)| unsafe { *place(target, i, j) = *place(source, i, j) })
                })
            }
            _ if !self.options.contains("ELEMENT=f64") => Box::new(|_| {}),
            "fill" => {
                let (target, value) = (argument!(0 as Matrix), argument!(2 as f64));
                Box::new(move |memory| target.checked(memory).set_each(|_, _| value))
            }
            "copy" => {
                let matrices = [argument!(0 as Matrix), argument!(2 as Matrix)];
                Box::new(move |memory| {
                    let [target, source] = matrices.map(|matrix| matrix.checked(memory));
                    target.set_each(|i, j| source.get(i, j));
                })
            }
            "multiply" => {
                let (problem, are_k_major) =
                    (argument!(0 as Problem), ["A_K_MAJOR=1", "B_K_MAJOR=1"].map(|flag| self.options.contains(flag)));
                Box::new(move |memory| multiply(memory, problem, are_k_major))
            }
            "reduce" => {
                let (origin, pitch, splits) = (argument!(1 as usize), argument!(2 as isize), argument!(3 as isize));
                let (scalars, c) = ([argument!(4 as f64), argument!(5 as f64)], argument!(6 as Matrix));
                let parts = Matrix { origin, shape: [splits * c.shape[0], c.shape[1]], strides: [pitch, 1] };
                Box::new(move |memory| {
                    let (parts, c) = (parts.checked(memory), c.checked(memory));
                    c.update(scalars, |i, j| (0..splits).map(|split| parts.get(split * c.shape[0] + i, j)).sum());
                })
            }
            "scan_tiles" | "in_registers" => {
                let matrices = argument!(0 as [Matrix; 2]);
                Box::new(move |memory| {
                    let [input, output] = matrices.map(|matrix| matrix.checked(memory));
                    output
                        .set_each(|i, j| (i..=i + input.shape[0] - output.shape[0]).map(|row| input.get(row, j)).sum());
                })
            }
            _ => Box::new(|_| {}),
        }
    }
}

/// The first product of a batch only.
fn multiply(memory: &Memory, problem: Problem, are_k_major: [bool; 2]) {
    let Problem { factors, c, depth, split_depth, split_stride, scalars, .. } = problem;
    let [a, b] = [0, 1].map(|side| {
        let (origin, pitch) = factors[side];
        Matrix {
            origin,
            shape: [c.shape[side], depth],
            strides: if are_k_major[side] { [pitch, 1] } else { [1, pitch] },
        }
        .checked(memory)
    });
    for (split, first) in (0..depth).step_by(split_depth as usize).enumerate() {
        let c = Matrix { origin: c.origin + 8 * split * split_stride as usize, ..c }.checked(memory);
        let line = |of: Matrix, i| (first..depth.min(first + split_depth)).map(|p| of.get(i, p)).collect::<Vec<_>>();
        let [rows, cols] = [a, b].map(|of| (0..of.shape[0]).map(|i| line(of, i)).collect::<Vec<_>>());
        c.update(scalars, |i, j| rows[i as usize].iter().zip(&cols[j as usize]).map(|(a, b)| a * b).sum());
    }
}
