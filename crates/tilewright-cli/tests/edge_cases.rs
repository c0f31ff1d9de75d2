//! Inputs and outputs that simpler code gets wrong without a word.

mod common;

use common::Folder;

#[test]
fn factors_from_the_first_release_open() {
    let folder = Folder::with(&[("a.csv", "0,2,1\n4,1,0\n2,3,8\n")]);
    std::fs::write(folder.path("old.npz"), include_bytes!("stored/lu-fa4f1fe.npz")).unwrap();
    folder.output("lu a.csv -o new.npz");
    let members = |name: &str| {
        ["lu", "piv"].map(|member| tilewright_io::read(folder.path(&format!("{name}.npz:{member}"))).unwrap())
    };
    let [lu, pivots] = members("old");
    assert_eq!(members("new"), [lu.clone(), pivots.clone()]);
    let entries: Vec<f64> = lu.into_mat().unwrap().view().iter().collect();
    assert_eq!(entries, [4.0, 1.0, 0.0, 0.5, 2.5, 8.0, 0.0, 0.8, -5.4]);
    assert_eq!(pivots.into_mat::<i32>().unwrap().as_slice(), [1, 2, 2]);
}

#[test]
fn refinement_reports_what_a_plain_solve_does() {
    let folder = Folder::with(&[("a.csv", "7,3,0\n-4,-4,-9\n3,-1,-9\n"), ("b.csv", "27\n-65\n-38\n")]);
    for flag in ["", "--refine"] {
        assert!(folder.run(&format!("solve a.csv b.csv {flag}")).stderr.contains("singular"), "{flag}");
    }
}

#[test]
fn element_growth_is_refined_away() {
    // Large enough to be worth factoring in place, with Wilkinson's matrix in the last 60 rows.
    let (n, x) = (400usize, |j: usize| (j as f64).sin());
    let entry =
        |i: usize, j: usize| if i == j || (i >= 340 && j == n - 1) { 1.0 } else { -f64::from(i > j && j >= 340) };
    let a: String =
        (0..n).map(|i| (0..n).map(|j| entry(i, j).to_string()).collect::<Vec<_>>().join(",") + "\n").collect();
    let b: String = (0..n).map(|i| format!("{:?}\n", (0..n).map(|j| entry(i, j) * x(j)).sum::<f64>())).collect();
    let folder = Folder::with(&[("a.csv", &a), ("b.csv", &b)]);
    let solution = folder.output("solve a.csv b.csv");
    assert_eq!(
        solution.lines().zip(0..).filter(|&(found, j)| (found.parse::<f64>().unwrap() - x(j)).abs() < 1e-12).count(),
        n
    );
    assert!(folder.run("lu a.csv -o f.npz").stderr.contains("element growth"));
}

#[test]
fn element_growth_makes_no_matrix_singular() {
    let entry =
        |i: usize, j: usize| if j >= 58 { i32::from((i, j) != (59, 58)) } else { i32::from(i == j) - i32::from(i > j) };
    let a: String =
        (0..60).map(|i| (0..60).map(|j| entry(i, j).to_string()).collect::<Vec<_>>().join(",") + "\n").collect();
    let folder = Folder::with(&[("a.csv", &a)]);
    let det: f64 = folder.output("det a.csv").split_whitespace().last().unwrap().parse().unwrap();
    assert!((det / 2f64.powi(58) - 1.0).abs() < 1e-13, "{det}");
    let warnings = folder.run("lu a.csv -o f.npz").stderr;
    assert!(warnings.contains("element growth") && !warnings.contains("singular"), "{warnings}");
}

#[test]
fn integers_are_exact_or_refused() {
    let folder = Folder::with(&[
        ("root.csv", "94906267\n"),
        ("big.csv", "9007199254740993\n2\n"),
        ("gap.csv", "9007199254740993\nNA\n2\n"),
    ]);
    assert_eq!(folder.output("window sum big.csv --width 2"), "9007199254740995\n");
    for line in
        ["matmul root.csv root.csv", "window sum big.csv --width 2 --align trailing", "stencil big.csv --weights -1,1"]
    {
        folder.refuses(line, &["2^53", "--dtype f64"]);
        folder.output(&format!("{line} --dtype f64"));
    }
    folder.refuses("window sum gap.csv --width 1", &["would round", "9007199254740993"]);
}

#[test]
fn a_short_history_and_a_list_of_weights() {
    let folder = Folder::with(&[("x.csv", "3\n5\n")]);
    assert_eq!(folder.output("window mean x.csv --width 3 --align trailing --min-count 1"), "3.0\n4.0\n");
    assert_eq!(folder.output("stencil x.csv --weights 1,10,100 --align centered --min-count 1"), "530.0\n53.0\n");
    assert_eq!(folder.output("stencil x.csv --weights 1,-1"), "-2.0\n");
}

#[cfg(target_os = "linux")]
#[test]
fn outputs_are_written_as_the_shell_would() {
    use std::fs::{File, hard_link, metadata, read_to_string};
    use std::os::unix::fs::{MetadataExt, chown, symlink};

    let folder = Folder::with(&[("a.csv", "2\n"), ("log", "before\n"), ("linked.csv", "old"), ("theirs.csv", "old")]);
    symlink("/dev/stdout", folder.path("out.csv")).unwrap();
    let log = File::options().append(true).open(folder.path("log")).unwrap();
    assert!(folder.command("inv a.csv -o out.csv").stdout(log).status().unwrap().success());
    assert_eq!(read_to_string(folder.path("log")).unwrap(), "before\n0.5\n");
    assert_eq!(folder.output("inv a.csv -o /dev/null"), "");

    symlink("target.csv", folder.path("dangling.csv")).unwrap();
    hard_link(folder.path("linked.csv"), folder.path("twin.csv")).unwrap();
    // Only root can give a file away. For others the owner must stay their own.
    let _ = chown(folder.path("theirs.csv"), Some(1234), Some(4321));
    let owner = || metadata(folder.path("theirs.csv")).map(|file| (file.uid(), file.gid())).unwrap();
    let before = owner();
    for (name, written) in [("dangling.csv", "target.csv"), ("linked.csv", "twin.csv"), ("theirs.csv", "theirs.csv")] {
        folder.output(&format!("inv a.csv -o {name}"));
        assert_eq!(read_to_string(folder.path(written)).unwrap(), "0.5\n");
    }
    assert!(folder.path("dangling.csv").is_symlink() && owner() == before);
}
