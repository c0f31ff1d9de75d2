//! The commands as a person types them.

mod common;

use common::Folder;
use tilewright::DType;
use tilewright_io::{Array, read, write};

fn samples() -> Folder {
    Folder::with(&[
        ("a.csv", "1,2\n3,4\n"),
        ("b.csv", "5,6\n7,8\n"),
        ("row.csv", "5,11\n"),
        ("column.csv", "5\n11\n"),
        ("wide.csv", "1,2,3\n4,5,6\n"),
        ("singular.csv", "1,1,1\n2,2,3\n4,4,5\n"),
        ("swap.csv", "0,2\n4,0\n"),
        ("bad.csv", "1,2\n3,four\n"),
    ])
}

#[test]
fn matmul_scales_and_adds() {
    let folder = samples();
    assert_eq!(folder.output("matmul a.csv b.csv"), "19.0,22.0\n43.0,50.0\n");
    assert_eq!(
        folder.output("matmul a.csv b.csv --alpha -1 --beta 2 --add a.csv --threads 1"),
        "-17.0,-18.0\n-37.0,-42.0\n"
    );
    assert_eq!(folder.output("matmul a.csv b.csv --add a.csv --dtype f32"), "20.0,24.0\n46.0,54.0\n");
}

#[test]
fn a_row_or_a_column_serves_as_a_vector() {
    let folder = samples();
    for vector in ["row.csv", "column.csv"] {
        assert_eq!(folder.output(&format!("matmul a.csv {vector}")), "27.0\n59.0\n");
        assert_eq!(folder.output(&format!("matmul {vector} a.csv")), "38.0,54.0\n");
        assert_eq!(folder.output(&format!("solve swap.csv {vector}")), "2.75\n2.5\n");
    }
    assert_eq!(folder.output("matmul column.csv row.csv"), "25.0,55.0\n55.0,121.0\n");
}

#[test]
fn npy_keeps_its_type_and_its_one_dimension() {
    let folder = samples();
    write(folder.path("x.npy"), &Array::vector(vec![2f32, 4.0])).unwrap();
    folder.output("inv swap.csv --dtype f32 -o inverse.npy");
    folder.output("matmul inverse.npy x.npy -o y.npy");
    assert_eq!(read(folder.path("y.npy")).unwrap(), Array::vector(vec![1f32, 1.0]));
    folder.output("solve swap.csv x.npy -o z.npy");
    assert_eq!(read(folder.path("z.npy")).unwrap(), Array::vector(vec![1f64, 1.0]));
}

#[test]
fn det_prints_text_or_json() {
    let folder = samples();
    assert_eq!(folder.output("det swap.csv"), "sign       -1\nlogabsdet  2.0794415416798357\ndet        -8.0\n");
    assert_eq!(folder.output("det singular.csv --json"), "{\"sign\": 0, \"logabsdet\": \"-inf\", \"det\": 0.0}\n");
}

#[test]
fn lu_saves_factors_as_scipy_does() {
    let folder = samples();
    folder.output("lu wide.csv -o f.npz --block 1");
    assert_eq!(read(folder.path("f.npz:piv")).unwrap(), Array::vector(vec![1i32, 1]));
    let factors = read(folder.path("f.npz:lu")).unwrap();
    assert_eq!((factors.dtype(), factors.shape()), (DType::F64, (2, 3)));
    assert_eq!(factors.into_mat::<f64>().unwrap().as_slice(), [4.0, 5.0, 6.0, 0.25, 0.75, 1.5]);
    folder.output("lu a.csv -o f.npz --no-pivot");
    assert_eq!(folder.output("matmul f.npz:lu swap.csv"), "8.0,2.0\n-8.0,6.0\n");
    folder.refuses("lu swap.csv -o f.npz --no-pivot", &["swap.csv", "turn pivoting on"]);
}

#[test]
fn window_keeps_integers_exact() {
    let folder = Folder::with(&[
        ("big.csv", "9007199254740993\n2\n3\n"),
        ("wraps.csv", "4611686018427387904\n4611686018427387904\n1\n"),
        ("row.csv", "1e34,1e17,1,2,inf,3,4"),
    ]);
    assert_eq!(folder.output("window sum big.csv --width 2"), "9007199254740995\n5\n");
    assert_eq!(folder.output("window sum row.csv --width 2"), "1e34,1e17,3.0,inf,inf,7.0\n");
    write(folder.path("narrow.npy"), &Array::vector(vec![i32::MAX, 1])).unwrap();
    assert_eq!(folder.output("window sum narrow.npy --width 2"), "2147483648\n");
    folder.refuses("window sum wraps.csv --width 2", &["wraps.csv", "overflow", "window 0"]);
    folder.refuses("window sum big.csv --width 4", &["big.csv", "width is 4"]);
}

#[test]
fn a_matrix_that_is_singular_but_for_rounding_gets_a_warning_or_an_error() {
    let finished = Folder::with(&[("near.csv", "3,2,1\n2,2,0\n1,0,1\n")]).run("inv near.csv");
    assert!(finished.stderr.contains("singular"), "{finished:?}");
    assert_eq!(samples().run("inv a.csv").stderr, "");
}

#[test]
fn bad_data_gets_one_line_and_leaves_the_output_alone() {
    let folder = samples();
    folder.refuses("matmul a.csv bad.csv -o b.csv", &["bad.csv", "row 2, column 2", "`four`"]);
    folder.refuses("matmul wide.csv a.csv -o b.csv", &["wide.csv", "a.csv", "2×3 by 2×2"]);
    folder.refuses("inv singular.csv -o b.csv", &["singular.csv", "pivot 1"]);
    folder.refuses("solve singular.csv a.csv -o b.csv", &["a.csv", "has 2 rows"]);
    folder.refuses("det wide.csv", &["wide.csv", "square"]);
    folder.refuses("inv absent.csv -o new.csv", &["absent.csv"]);
    folder.refuses("inv a.csv -o new.xlsx", &["new.xlsx", "extension"]);
    folder.refuses("inv a.csv -o absent/new.csv", &["folder absent does not exist"]);
    assert_eq!(std::fs::read_to_string(folder.path("b.csv")).unwrap(), "5,6\n7,8\n");
    assert_eq!(folder.path("").read_dir().unwrap().count(), 8);
}

#[test]
fn bad_usage_exits_with_2() {
    let folder = samples();
    let lines =
        ["", "inv", "inv a.csv --device gpu", "inv a.csv --threads 0", "inv a.csv --dtype i32", "lu a.csv -o f.csv"];
    for line in lines.into_iter().chain([
        "matmul a.csv b.csv --beta 1",
        "window sum row.csv --width 0",
        "bench gemm --sizes 1x2",
    ]) {
        assert_eq!(folder.run(line).code, Some(2), "{line}");
    }
}

#[test]
fn the_environment_forces_a_tier_and_a_bad_value_is_an_error() {
    let forced = samples().variable("TILEWRIGHT_CPU_ISA", "portable").variable("TILEWRIGHT_THREADS", "3");
    assert!(forced.output("info").contains("portable kernels, 3 threads"));
    samples().variable("TILEWRIGHT_CPU_ISA", "avx").refuses("inv a.csv", &["TILEWRIGHT_CPU_ISA", "avx2"]);
}

#[test]
fn selftest_counts_what_it_ran() {
    let folder = samples();
    assert!(folder.output("selftest --device cpu portable::solve::empty").ends_with("4 passed, 0 failed, 0 skipped\n"));
    assert_eq!(folder.run("selftest no-such-check").code, Some(1));
}

#[test]
fn a_missing_peer_is_reported_as_missing() {
    let output =
        samples().variable("TILEWRIGHT_OPENBLAS", "absent").output("bench gemm --quick --device cpu --sizes 9");
    assert!(output.contains("OpenBLAS    missing: ") && !output.contains("× "), "{output}");
}

#[test]
fn classic_says_what_it_left_out_and_shows_values() {
    let output = samples().output("bench classic k-stencil --quick --device cpu --len 100 --show 3");
    assert!(
        output.contains("missing: no GPU is in use") && output.contains("trimmed mean; starts 6 10 14\n"),
        "{output}"
    );
    let output = samples().output("bench classic k-stencil --quick --device cpu --len 400000 -k 200000");
    assert!(output.contains("--slow runs it"), "{output}");
}

#[test]
fn a_failed_check_prints_its_mismatches_and_exits_with_1() {
    let finished = samples().run("bench classic blocked-lu --quick --device cpu --matrix swap.csv");
    assert!(
        finished.code == Some(1)
            && finished.stdout.contains("3 mismatches; [0][1] is NaN, not 2.0; [1][0] is NaN, not 4.0"),
        "{finished:?}"
    );
}

#[test]
fn a_benchmark_saves_its_page() {
    let folder = samples();
    folder.output("bench lu --quick --device cpu --sizes 8,16 --dtype f64 --report page.html");
    let page = std::fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(page.contains("<svg") && page.contains("CPU multiply-add units, f64") && page.contains("16×16"));
    folder.refuses("bench lu --json absent/report.json", &["folder absent does not exist"]);
}

#[test]
fn a_refined_solve_reports_its_steps_and_any_fallback() {
    let folder = Folder::with(&[("a.csv", "3,1\n1,2\n"), ("big.csv", "1e60,0\n0,1e40\n"), ("b.csv", "1\n0\n")]);
    let refined = folder.run("solve a.csv b.csv --refine --dtype f64");
    let x: Vec<f64> = refined.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!((x[0] - 0.4).abs() < 2e-16 && (x[1] + 0.2).abs() < 2e-16, "{x:?}");
    assert!(refined.stderr.contains("factored in f32, and refined in 2 steps"), "{}", refined.stderr);

    let fallen = folder.run("solve big.csv b.csv --refine");
    assert!(fallen.stderr.contains("after 0 steps of refinement: the matrix does not fit"), "{}", fallen.stderr);
    assert!(fallen.stderr.contains("singular to the precision of f64"), "{}", fallen.stderr);
    assert_eq!(fallen.stdout, folder.run("solve big.csv b.csv").stdout);
    assert_eq!(folder.run("solve a.csv b.csv --refine --dtype f32").code, Some(2));
}

fn series() -> Folder {
    Folder::with(&[
        ("table.csv", "a,b\n1,10\n2,\n4,30\n8,20\n"),
        ("counts.csv", "1\n2\n4\n8\n"),
        ("gap.csv", "x\n1\n\n3\n5\n\n"),
        ("slope.csv", "-1,1\n"),
        ("grid.csv", "1,2,4\n9,7,3\n"),
    ])
}

#[test]
fn windows_go_along_either_axis_and_keep_the_header() {
    let folder = series();
    assert_eq!(folder.output("window min grid.csv --width 2"), "1,2,3\n");
    assert_eq!(folder.output("window max grid.csv --width 2 --axis 1"), "2,4\n9,7\n");
    assert_eq!(folder.output("window mean grid.csv --width 2 --axis -1"), "1.5,3.0\n8.0,5.0\n");
    assert_eq!(folder.output("stencil grid.csv --weights slope.csv --axis 1"), "1.0,2.0\n-2.0,-4.0\n");
    assert_eq!(folder.run("stencil table.csv --weights slope.csv").stdout, "a,b\n1.0,nan\n2.0,nan\n4.0,-10.0\n");
    assert!(folder.run("window sum table.csv --width 2 --axis 1").stderr.contains("header line is left out"));
    assert!(folder.run("window sum table.csv --width 2 -o x.npy").stderr.contains("only a table"));
    write(folder.path("vector.npy"), &Array::vector(vec![1f32, 2.0, 4.0])).unwrap();
    assert_eq!(folder.output("window sum vector.npy --width 2 --axis -1"), "3.0\n6.0\n");
    folder.refuses("window sum grid.csv --width 3", &["grid.csv", "width is 3"]);
    assert_eq!(folder.run("window sum grid.csv --width 1 --axis 2").code, Some(2));
}

/// The results are those of pandas' `rolling`.
#[test]
fn windows_can_be_as_long_as_the_input_and_skip_nan() {
    let folder = series();
    for (line, expected) in [
        ("sum counts.csv --width 2 --align trailing", "nan 3.0 6.0 12.0"),
        ("sum counts.csv --width 2 --align trailing --skip-nan", "1 3 6 12"),
        ("max counts.csv --width 3 --align centered --min-count 2", "2 4 8 8"),
        ("mean counts.csv --width 4 --align centered --min-count 3", "nan 2.3333333333333335 3.75 4.666666666666667"),
        ("sum gap.csv --width 2", "x nan nan 8.0"),
        ("mean table.csv --width 2 --skip-nan", "a,b 1.5,10.0 3.0,30.0 6.0,25.0"),
        ("sum gap.csv --width 1 --min-count 0", "x 1.0 0.0 3.0 5.0"),
    ] {
        assert_eq!(folder.run(&format!("window {line}")).stdout.trim().replace('\n', " "), expected, "{line}");
    }
    assert!(folder.run("window sum gap.csv --width 2").stderr.contains("read 1 missing value as NaN"));
    folder.refuses("window sum counts.csv --width 2 --min-count 3", &["least count", "only 2"]);
    folder.refuses("inv table.csv", &["row 3, column 2", "empty"]);
}

#[test]
fn what_is_left_out_of_a_table_is_told_and_flags_settle_doubt() {
    let folder = Folder::with(&[
        ("pandas.csv", ",0,1\n0,2.0,0.0\n1,0.0,4.0\n"),
        ("prices.csv", "Closing prices\n\nday;open;close\n2024-01-30;1,5;2\n2024-01-31;2;3,5\n2024-02-01;1;4\n"),
        ("doubtful.csv", "x\n1,5\n2,5\n"),
        ("weights.csv", "1\n2\n"),
    ]);
    let inverse = folder.run("inv pandas.csv");
    assert_eq!(inverse.stdout, "0.5,0.0\n0.0,0.25\n");
    assert!(inverse.stderr.contains("skipped the header") && inverse.stderr.contains("column 1 as labels"));
    assert_eq!(folder.output("window sum prices.csv --width 2 --columns close --no-labels"), "close\n5.5\n7.5\n");
    folder.refuses("window sum doubtful.csv --width 2", &["doubtful.csv", "row 2", "--decimal"]);
    assert_eq!(folder.output("stencil doubtful.csv --weights weights.csv --decimal comma --header yes"), "x\n6.5\n");
}

#[test]
fn a_dash_is_standard_input_or_output() {
    let folder = samples();
    folder.output("inv swap.csv -o inverse.npy.gz");
    let piped =
        folder.command("inv - -o -").stdin(std::fs::File::open(folder.path("inverse.npy.gz")).unwrap()).output();
    assert_eq!(piped.unwrap().stdout, b"0.0,2.0\n4.0,0.0\n");
    folder.refuses("inv -", &["standard input", "no values"]);
    folder.refuses("matmul - -", &["only one input"]);
}

#[test]
fn completions_know_the_flags_and_their_values() {
    for shell in ["bash", "zsh", "fish"] {
        let script = samples().output(&format!("completions {shell}"));
        assert!(script.contains("row-labels") && script.contains("managed-prefetch"), "{shell}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_benchmark_of_the_gpu_runs_there_even_when_auto_would_not() {
    let line = "bench auto product --sizes 32 --dtype f64 --samples 1 --sample-time 0 --verbose";
    let finished = Folder::with(&[]).with_stand_in().run(line);
    assert!(finished.code == Some(0) && finished.stderr.contains("compil"), "{finished:?}");
}
