//! `stencil` on grids.

mod common;

use common::Folder;
use tilewright::Mat;
use tilewright_io::{Array, ReadOptions};

const STAR: &str = "0,1,0\n1,0,1\n0,1,0\n";

#[test]
fn weights_of_two_dimensions_give_a_result_for_each_cell() {
    let folder = Folder::with(&[("x.csv", "day,a,b,c\nMon,1,2,3\nTue,4,5,6\nWed,7,8,9\n"), ("star.csv", STAR)]);
    let reflected = "day,a,b,c\nMon,8.0,11.0,14.0\nTue,17.0,20.0,23.0\nWed,26.0,29.0,32.0\n";
    assert_eq!(folder.output("stencil x.csv --weights star.csv"), reflected);
    let fixed = folder.output("stencil x.csv --weights star.csv --boundary fixed --add x.csv --steps 100 --no-labels");
    assert_eq!(fixed, "a,b,c\n1.0,2.0,3.0\n4.0,25.0,6.0\n7.0,8.0,9.0\n");
    folder.refuses("stencil x.csv --weights star.csv --skip-nan", &["--skip-nan", "grid"]);
}

#[test]
fn a_gap_in_a_grid_is_refused() {
    let folder =
        Folder::with(&[("cell.csv", "1,2,3\n4,,6\n7,8,9\n"), ("row.csv", "1,2,3\n,,\n7,8,9\n"), ("star.csv", STAR)]);
    for name in ["cell.csv", "row.csv"] {
        folder.refuses(&format!("stencil {name} --weights star.csv"), &[name, "row 2"]);
    }
}

#[test]
fn a_list_of_weights_lies_along_the_axis() {
    let folder = Folder::with(&[("x.csv", "1.5,2\n3,4\n")]);
    assert_eq!(folder.output("stencil x.csv --weights 1,0,0 --boundary wrap --steps 101"), "3.0,4.0\n1.5,2.0\n");
    let along_rows = folder.output("stencil x.csv --weights 1,0,0 --boundary constant --constant -1 --axis 1");
    assert_eq!(along_rows, "-1.0,1.5\n-1.0,3.0\n");
}

#[test]
fn three_dimensions_go_through_npy() {
    let folder = Folder::with(&[]);
    let cube = |values: Vec<f32>, planes: usize, cols: usize| {
        let rows = values.len() / cols;
        Array::matrix(Mat::from_vec(values, rows, cols, tilewright::Order::RowMajor).unwrap())
            .with_planes(planes)
            .unwrap()
    };
    tilewright_io::write(folder.path("x.npy"), &cube(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 3, 2)).unwrap();
    tilewright_io::write(folder.path("up.npy"), &cube(vec![1.0, 0.0], 2, 1)).unwrap();
    folder.output("stencil x.npy --weights up.npy --boundary wrap -o y.npy");
    let found = tilewright_io::read_with(folder.path("y.npy"), &ReadOptions::new().grids(true)).unwrap();
    assert_eq!(found, cube(vec![5.0, 6.0, 1.0, 2.0, 3.0, 4.0], 3, 2));
    folder.refuses("stencil x.npy --weights up.npy -o y.csv", &["three dimensions", ".npy"]);
    folder.refuses("window sum x.npy --width 2", &["3 dimensions"]);
}
