//! The list of cases.

mod accuracy;
mod batch;
mod cholesky;
mod complex;
mod device;
mod doubt;
mod gemm;
mod grid;
mod growth;
mod host;
mod huge;
mod lu;
mod lu_batch;
mod means;
mod panels;
mod qr;
mod refine;
mod residues;
mod rolling;
mod solve;
mod spoiled;
mod stencil;
mod threads;
mod triangular;
mod window;

use tilewright::{Device, Memory};

use crate::Case;
use crate::checked::{complex64, complex128};

/// The device, set to give its kernels whole products of host operands, so that a large one reaches the fastest.
fn untiled(device: &Device) -> Device {
    device.clone().with_memory(if device.memory().is_managed() { device.memory() } else { Memory::Pageable })
}

/// Lists `module::function` once, or once for each of the types after it.
macro_rules! case_list {
    ($($module:ident :: $function:ident $(<$($type:ident),+>)?),* $(,)?) => {{
        let mut all = Vec::new();
        $(case_list!(@add all, $module, $function $($(, $type)+)?);)*
        all
    }};
    (@add $all:ident, $module:ident, $function:ident) => {
        $all.push(Case { name: concat!(stringify!($module), "::", stringify!($function)).into(), check: $module::$function })
    };
    (@add $all:ident, $module:ident, $function:ident $(, $type:ident)+) => {$(
        $all.push(Case {
            name: [stringify!($module), stringify!($function), stringify!($type)].join("::"),
            check: $module::$function::<$type>,
        });
    )+};
}

/// Every case.
#[allow(clippy::vec_init_then_push, reason = "the macro adds a varying number of cases for each line")]
pub fn cases() -> Vec<Case> {
    case_list![
        device::copies<f32, f64, i32, i64>,
        device::conversions,
        device::raw_views,
        device::bad_arguments,
        device::out_of_memory,
        device::shared_by_threads,
        gemm::small_examples<f32, f64, complex64, complex128>,
        gemm::every_layout<f32, f64, complex64, complex128>,
        gemm::tile_edges<f32, f64, complex64, complex128>,
        gemm::large_shapes<f32, f64, complex64, complex128>,
        gemm::large_outputs<f32, f64, complex64, complex128>,
        gemm::random_shapes<f32, f64, complex64, complex128>,
        gemm::zero_scalars<f32, f64, complex64, complex128>,
        gemm::broadcast<f32, f64, complex64, complex128>,
        gemm::small_entries_count<f32, f64, complex64, complex128>,
        gemm::non_finite<f32, f64, complex64, complex128>,
        gemm::same_bits<f32, f64, complex64, complex128>,
        gemm::vectors_at_any_address<f32, f64, complex64, complex128>,
        accuracy::families<f32, f64>,
        accuracy::more_and_more_tiny_entries,
        accuracy::slabs<f32, f64, complex64, complex128>,
        doubt::realistic_factors,
        doubt::wide_ranges,
        doubt::foreseen_doubt,
        doubt::batches,
        doubt::symmetric_products,
        residues::families<f64, complex128>,
        residues::realistic_factors<f64, complex128>,
        residues::special_lines<f64, complex128>,
        residues::updates<f64, complex128>,
        batch::stacks<f32, f64, complex64, complex128>,
        batch::strided_and_repeated<f32, f64, complex64, complex128>,
        batch::bad_arguments,
        lu::families<f32, f64, complex64, complex128>,
        lu::random_shapes<f32, f64, complex64, complex128>,
        lu::tall_and_wide<f32, f64, complex64, complex128>,
        lu::singular<f32, f64, complex64, complex128>,
        lu::without_pivoting<f32, f64, complex64, complex128>,
        lu::non_finite<f32, f64, complex64, complex128>,
        lu::same_bits<f32, f64, complex64, complex128>,
        lu::in_place<f32, f64, complex64, complex128>,
        panels::families<f32, f64, complex64, complex128>,
        panels::zero_columns<f32, f64, complex64, complex128>,
        panels::ties<f32, f64, complex64, complex128>,
        panels::non_finite<f32, f64, complex64, complex128>,
        lu_batch::orders<f32, f64, complex64, complex128>,
        lu_batch::irregular_members<f32, f64, complex64, complex128>,
        lu_batch::many_strided<f32, f64, complex64, complex128>,
        lu_batch::bad_arguments,
        refine::converges<f64, complex128>,
        refine::rivals_f64<f64, complex128>,
        refine::falls_back<f64, complex128>,
        refine::bad_arguments,
        solve::families<f32, f64, complex64, complex128>,
        solve::right_sides<f32, f64, complex64, complex128>,
        solve::determinants<f32, f64, complex64, complex128>,
        solve::subnormal_pivots<f32, f64, complex64, complex128>,
        solve::singular_but_for_rounding<f32, f64, complex64, complex128>,
        solve::empty<f32, f64, complex64, complex128>,
        solve::borrowed_factors<f32, f64, complex64, complex128>,
        solve::long_cycles<f32, complex128>,
        growth::solutions<f32, f64, complex64, complex128>,
        growth::large_batches<f32, f64, complex64>,
        growth::above_the_diagonal<f32, f64, complex64, complex128>,
        growth::beyond_refinement<f32, f64, complex64, complex128>,
        growth::overflow<f32, f64, complex64, complex128>,
        growth::determinants<f32, f64, complex64, complex128>,
        growth::cancelled_pivot<f32, f64, complex64, complex128>,
        growth::moved_matrix<f32, f64, complex64, complex128>,
        spoiled::refinement,
        spoiled::reports<f32, f64, complex64, complex128>,
        spoiled::some_among_many<f32, f64, complex64, complex128>,
        spoiled::screened_solutions<f32, f64, complex64, complex128>,
        spoiled::failing_member,
        spoiled::determinants<f32, f64, complex64, complex128>,
        spoiled::alpha_comes_first,
        spoiled::nan_is_no_pivot<f32, f64, complex64, complex128>,
        cholesky::symmetric_products<f32, f64, complex64, complex128>,
        cholesky::families<f32, f64, complex64, complex128>,
        cholesky::kernel_matrices<f32, f64, complex64, complex128>,
        cholesky::batches<f32, f64, complex64, complex128>,
        cholesky::indefinite<f32, f64, complex64, complex128>,
        cholesky::refinement<f64, complex128>,
        qr::families<f32, f64, complex64, complex128>,
        qr::tall_panels<f32, f64, complex64, complex128>,
        qr::kernel_matrices<f32, f64, complex64, complex128>,
        qr::batches<f32, f64, complex64, complex128>,
        qr::least_squares<f32, f64, complex64, complex128>,
        qr::large_fits<f64, complex128>,
        qr::ranks<f32, f64, complex64, complex128>,
        qr::least_squares_in_batches<f32, f64, complex64, complex128>,
        qr::least_squares_near_overflow<f32, f64, complex128>,
        qr::right_sides_are_independent<f32, f64, complex128>,
        qr::special_systems,
        triangular::forms<f32, f64, complex64, complex128>,
        triangular::few_right_sides<f32, f64, complex64, complex128>,
        triangular::special_values,
        complex::conjugated_copies<complex64, complex128>,
        complex::conjugated_systems<complex64, complex128>,
        complex::families<complex64, complex128>,
        complex::small_parts<complex64, complex128>,
        complex::pivots<complex64, complex128>,
        complex::extreme_moduli<complex64, complex128>,
        complex::windows<complex64, complex128>,
        complex::grids<complex64, complex128>,
        window::small_examples,
        window::bad_arguments,
        window::widths_across<f32, f64, i32, i64>,
        window::widths<f32, f64, i32, i64>,
        window::random_shapes<f32, f64, i32, i64>,
        window::constant_input<f32, f64>,
        window::no_trace<f32, f64>,
        window::overflow<i32, i64>,
        window::widened_sums,
        window::same_bits<f32, f64>,
        means::flat<f32, f64>,
        means::extremes<f32, f64>,
        means::short_series<f32, f64, i64>,
        grid::random_footprints<f32, f64>,
        grid::slabs<f32, f64>,
        grid::many_steps<f32, f64>,
        grid::heat,
        grid::filters<f32, f64>,
        grid::large_filters,
        grid::bad_arguments,
        rolling::widths<f32, f64>,
        rolling::random_shapes<f32, f64>,
        rolling::no_trace<f32, f64>,
        rolling::ends_of_the_range,
        rolling::decay<f32, f64>,
        rolling::weighted_means<f32, f64>,
        stencil::taps<f32, f64>,
        stencil::random_shapes<f32, f64>,
        stencil::no_trace<f32, f64>,
        threads::products<f32, f64, complex64, complex128>,
        threads::solves<f32, f64, complex64, complex128>,
        host::copies,
        host::pinned,
        host::products<f32, f64, complex64, complex128>,
        host::batches<f64, complex128>,
        host::windows<f32, i64>,
        host::stencils,
        host::rolling_statistics,
        host::overflow,
        host::factors<f32, f64, complex64, complex128>,
        host::batches_of_factors<f64, complex128>,
        host::triangles<f64, complex128>,
        host::refinement<f64, complex128>,
        host::too_little_memory,
        huge::product,
        huge::window,
        huge::contiguous_windows,
    ]
}
