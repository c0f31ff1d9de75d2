//! `cholesky`, `qr`, `lstsq`, and solves from stored factors.

mod common;

use common::Folder;

const FILES: [(&str, &str); 5] = [
    ("positive.csv", "4,2\n2,10\n"),
    ("b.csv", "8\n22\n"),
    ("tall.csv", "1,0\n1,1\n1,2\n"),
    ("y.csv", "1\n4\n4\n"),
    ("flat.csv", "1,1\n1,1\n"),
];

fn assert_numbers(text: &str, wanted: &[f64]) {
    let found: Vec<f64> =
        text.split([',', '\n']).filter(|cell| !cell.is_empty()).map(|cell| cell.parse().unwrap()).collect();
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(|(x, y)| (x - y).abs() < 1e-13), "{text}");
}

#[test]
fn cholesky_factors_and_solves() {
    let folder = Folder::with(&FILES);
    assert_numbers(&folder.output("cholesky positive.csv"), &[2.0, 0.0, 1.0, 3.0]);
    assert_numbers(&folder.output("cholesky positive.csv --upper"), &[2.0, 1.0, 0.0, 3.0]);
    for flags in ["", " --refine"] {
        assert_numbers(&folder.output(&format!("solve positive.csv b.csv --positive-definite{flags}")), &[1.0, 2.0]);
    }
    folder.refuses("cholesky flat.csv", &["flat.csv", "leading minor of order 2"]);
    folder.refuses("cholesky tall.csv", &["tall.csv", "square"]);
}

#[test]
fn least_squares_of_any_shape_and_rank() {
    let folder = Folder::with(&FILES);
    assert_numbers(&folder.output("lstsq tall.csv y.csv"), &[1.5, 1.5]);
    let deficient = folder.run("lstsq flat.csv b.csv");
    assert_numbers(&deficient.stdout, &[7.5, 7.5]);
    assert!(deficient.stderr.contains("rank 1 of 2"), "{}", deficient.stderr);
    assert_numbers(&folder.output("lstsq positive.csv b.csv --rcond 2"), &[0.0, 0.0]);
    folder.refuses("lstsq tall.csv b.csv", &["tall.csv", "b.csv", "2 rows"]);
    folder.refuses("solve tall.csv y.csv", &["lstsq"]);
}

#[test]
fn each_kind_of_stored_factors_solves() {
    let folder = Folder::with(&FILES);
    for command in ["lu", "cholesky", "cholesky --upper", "qr"] {
        folder.output(&format!("{command} positive.csv -o f.npz"));
        assert_numbers(&folder.output("solve f.npz b.csv"), &[1.0, 2.0]);
        folder.refuses("solve f.npz y.csv", &["f.npz", "y.csv has 3"]);
        folder.refuses("solve f.npz b.csv --refine", &["only its factors"]);
        folder.refuses("solve f.npz b.csv -o f.npz", &["also an input"]);
    }
    folder.output("qr tall.csv -o f.npz");
    assert_numbers(&folder.output("solve f.npz y.csv"), &[1.5, 1.5]);
    assert_numbers(&folder.output("matmul f.npz:q f.npz:r"), &[1.0, 0.0, 1.0, 1.0, 1.0, 2.0]);
    folder.output("lu flat.csv -o f.npz");
    folder.refuses("solve f.npz b.csv", &["singular"]);
    folder.output("matmul positive.csv positive.csv -o plain.npz");
    assert_numbers(
        &folder.output("solve plain.npz positive.csv"),
        &[10.0 / 36.0, -2.0 / 36.0, -2.0 / 36.0, 4.0 / 36.0],
    );
}

#[test]
fn factors_from_the_first_release_solve() {
    let folder = Folder::with(&[("b.csv", "7\n6\n32\n")]);
    std::fs::write(folder.path("old.npz"), include_bytes!("stored/lu-fa4f1fe.npz")).unwrap();
    assert_numbers(&folder.output("solve old.npz b.csv"), &[1.0, 2.0, 3.0]);
}

#[test]
fn either_factor_of_a_product_can_be_transposed() {
    let folder = Folder::with(&FILES);
    assert_numbers(&folder.output("matmul tall.csv tall.csv --transpose-a"), &[3.0, 3.0, 3.0, 5.0]);
    assert_numbers(&folder.output("matmul tall.csv y.csv --transpose-a"), &[9.0, 12.0]);
    assert_numbers(&folder.output("matmul flat.csv tall.csv --transpose-b"), &[1.0, 2.0, 3.0, 1.0, 2.0, 3.0]);
    assert_numbers(&folder.output("matmul b.csv b.csv --transpose-b"), &[64.0, 176.0, 176.0, 484.0]);
    assert_numbers(&folder.output("matmul b.csv flat.csv --transpose-a --transpose-b"), &[30.0, 30.0]);
    folder.refuses("matmul tall.csv flat.csv --transpose-a", &["inner sizes"]);
}
