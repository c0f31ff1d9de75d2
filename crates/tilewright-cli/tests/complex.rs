//! Complex files.

mod common;

use common::Folder;

const FILES: [(&str, &str); 3] = [
    ("a.mtx", "%%MatrixMarket matrix array complex hermitian\n2 2\n4 0\n0 2\n10 0\n"),
    ("b.csv", "6\n12j\n"),
    ("real.csv", "1\n2\n"),
];

#[test]
fn products_and_solves() {
    let folder = Folder::with(&FILES);
    for line in ["solve a.mtx b.csv", "solve a.mtx b.csv --positive-definite", "solve a.mtx b.csv --dtype complex64"] {
        assert_eq!(folder.output(line), "(1+0j)\n1j\n", "{line}");
    }
    folder.output("lu a.mtx -o lu.npz");
    assert_eq!(folder.output("solve lu.npz b.csv"), "(1+0j)\n1j\n");
    assert_eq!(folder.output("matmul a.mtx real.csv"), "(4-4j)\n(20+2j)\n");
    assert_eq!(folder.output("matmul b.csv b.csv --transpose-a --conjugate-a --alpha 1+1j"), "(180+180j)\n");
    assert!(folder.output("det a.mtx").contains("(36+0j)"));
    folder.refuses("solve a.mtx b.csv --dtype f64", &["-2j does not fit f64"]);
}

#[test]
fn windows() {
    let folder = Folder::with(&FILES);
    assert_eq!(folder.output("window mean b.csv --width 2"), "(3+6j)\n");
    assert_eq!(folder.output("stencil b.csv --weights 1,-1"), "(6-12j)\n");
    folder.refuses("window max b.csv --width 2", &["complex"]);
}
