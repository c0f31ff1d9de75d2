//! Each format's forms and faults, and round trips.

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tilewright::{Complex, Mat, Order};
use tilewright_io::internal::write_atomically;
use tilewright_io::{Array, ReadOptions, read, read_from, write, write_npz};

fn read_bytes(name: &str, bytes: impl AsRef<[u8]>) -> Result<Array, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    read(folder.path().join(name)).map_err(|error| error.to_string())
}

fn rows(name: &str, bytes: impl AsRef<[u8]>) -> Vec<Vec<f64>> {
    let matrix = read_bytes(name, bytes).unwrap().into_mat::<f64>().unwrap();
    (0..matrix.rows()).map(|i| (0..matrix.cols()).map(|j| matrix[(i, j)]).collect()).collect()
}

#[track_caller]
fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, cause: &str) {
    let message = read_bytes(name, bytes).unwrap_err();
    assert!(message.contains(name) && message.contains(cause) && !message.contains('\n'), "{message}");
}

fn market(form: &str, body: &str) -> String {
    format!("%%MatrixMarket matrix {form}\n% a comment\n{body}\n")
}

fn npy(version: u8, descr: &str, fortran: bool, shape: &str, values: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), values].concat()
}

#[test]
fn matrix_market_forms() {
    let read = |form, body| rows("a.mtx", market(form, body));
    assert_eq!(read("array real general", "2 3\n1\n2\n3\n4\n5\n6"), [[1., 3., 5.], [2., 4., 6.]]);
    assert_eq!(read("array integer symmetric", "2 2\n1\n2\n3"), [[1., 2.], [2., 3.]]);
    assert_eq!(read("array real skew-symmetric", "3 3\n1\n2\n3"), [[0., -1., -2.], [1., 0., -3.], [2., 3., 0.]]);
    assert_eq!(read("coordinate real general", "2 2 3\n1 2 1.5D+02\n\n2 1 +1.5\n2 1 1"), [[0., 150.], [2.5, 0.]]);
    assert_eq!(read("coordinate pattern symmetric", "2 2 2\n1 1\n2 1"), [[1., 1.], [1., 0.]]);
    assert_eq!(read("coordinate integer skew-symmetric", "2 2 1\n2 1 7"), [[0., -7.], [7., 0.]]);
    assert_eq!(rows("bare", &market("coordinate real symmetric", "2 2 1\n1 2 5")[1..]), [[0., 5.], [5., 0.]]);
    let shouted = market("array real general", "1 2\n1.5-100\n2").to_uppercase().replace('\n', "\r");
    let wide: Vec<u8> = format!("\u{feff}{shouted}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(rows("a.mtx", wide), [[1.5e-100, 2.]]);
}

#[test]
fn matrix_market_faults() {
    let general = |body| market("coordinate real general", body);
    assert_refused("a.mtx", general("2 2 3\n1 1 1"), "promises 3 entries, but it ends after 1");
    assert_refused("a.mtx", general("2 2 1\n1 1 1\n2 2 1"), "line 5: there are more entries");
    assert_refused("a.mtx", general("2 2 1\n3 1 1"), "line 4: entry (3, 1) is outside");
    assert_refused("a.mtx", general("2 2 1\n0 1 1"), "indices start at 1");
    assert_refused("a.mtx", general("2 2 1\n1 1 x"), "line 4: `x` is not a number");
    assert_refused("a.mtx", general("2 2 1\n1 1 1 2"), "line 4: expected a row, a column and a value");
    assert_refused("a.mtx", general("4000000000 4000000000 0"), "line 3: out of memory");
    assert_refused("a.mtx", market("array real symmetric", "2 3"), "must be square");
    assert_refused("a.mtx", market("array integer general", "1 1\n1.5"), "not a 64-bit integer");
    assert_refused("a.mtx", market("coordinate real skew-symmetric", "1 1 1\n1 1 2"), "zeros on its diagonal");
    assert_refused("a.mtx", market("coordinate real symmetric", "2 2 2\n2 1 5\n1 2 5"), "both (2, 1) and (1, 2)");
    assert_refused("a.mtx", "1 2\n", "line 1: expected a banner");
}

#[test]
fn other_names_are_read_by_content() {
    assert_eq!(rows("housing.data", " 1.5  2\n"), [[1.5, 2.]]);
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.NPY", "a.npz", "a.Mtx", "a.csv", "a.tsv", "a.MTX.GZ", "a.npy.gz", "a.csv.gz"] {
        let array = Array::matrix(Mat::from_fn(2, 3, |i, j| i as f64 - 0.5 * j as f64).unwrap());
        write(folder.path().join(name), &array).unwrap();
        let mut bytes = std::fs::read(folder.path().join(name)).unwrap();
        assert_eq!((read_bytes(name, &bytes).unwrap(), read_bytes("bare", &bytes).unwrap()), (array.clone(), array));
        if name.to_lowercase().ends_with(".gz") {
            *bytes.iter_mut().nth_back(5).unwrap() ^= 1;
            assert_refused(name, bytes, "checksum");
        }
    }
}

#[test]
fn more_than_memory_is_refused_from_the_header() {
    let vast = npy(1, "'<f8'", false, "(3000000, 3000000)", &[0; 8]);
    let message = read_from(&vast[..], "a stream", &ReadOptions::new()).unwrap_err().to_string();
    assert!(message.starts_with("a stream: out of memory: this needs 72000.0 GB"), "{message}");
    assert_refused("a.mtx", market("coordinate real general", "3000000 3000000 0"), "needs 72000.0 GB");

    let folder = tempfile::tempdir().unwrap();
    write(folder.path().join("a.npz"), &Array::vector(vec![1.0])).unwrap();
    let mut bytes = std::fs::read(folder.path().join("a.npz")).unwrap();
    // The index has the unpacked size after the member's name and the tag of its extra field.
    let size = bytes.windows(9).rposition(|name| name == b"arr_0.npy").unwrap() + 13;
    bytes[size..size + 8].copy_from_slice(&72_000_000_000_000u64.to_le_bytes());
    assert_refused("a.npz", bytes, "needs 72000.0 GB");
}

#[test]
fn npy_forms() {
    let little: Vec<u8> = [1f64, 2., 3., 4.].iter().flat_map(|x| x.to_le_bytes()).collect();
    let big: Vec<u8> = [1f32, 2., 3., 4.].iter().flat_map(|x| x.to_be_bytes()).collect();
    for version in 1..=3 {
        assert_eq!(rows("a.npy", npy(version, "'<f8'", false, "(2, 2)", &little)), [[1., 2.], [3., 4.]]);
    }
    assert_eq!(rows("a.npy", npy(1, "'<f8'", true, "(2, 2)", &little)), [[1., 3.], [2., 4.]]);
    assert_eq!(rows("a.npy", npy(1, "'>f4'", false, "(2L, 2L)", &big)), [[1., 2.], [3., 4.]]);
    assert_eq!(rows("a.npy", npy(1, "'<f8'", false, "(2L,)", &little[..16])), [[1.], [2.]]);
    for (kind, wanted) in [('i', -1.0), ('u', 255.0)] {
        assert_eq!(rows("a.npy", npy(1, &format!("'|{kind}1'"), false, "()", &[255])), [[wanted]]);
        for size in [2, 4, 8] {
            let bytes = &258u64.to_be_bytes()[8 - size..];
            assert_eq!(rows("a.npy", npy(1, &format!("'>{kind}{size}'"), false, "(1,)", bytes)), [[258.]]);
        }
    }
}

#[test]
fn npy_faults() {
    assert_refused("a.npy", npy(1, "'<c32'", false, "(1,)", &[0; 32]), "complex256");
    assert_refused("a.npy", npy(1, "'|O'", false, "(1,)", &[0; 16]), "object");
    assert_refused("a.npy", npy(1, "[('x', '<f8')]", false, "(1,)", &[0; 8]), "structured");
    assert_refused("a.npy", npy(1, "'<f8'", false, "(1, 1, 1)", &[0; 8]), "3 dimensions");
    assert_refused("a.npy", npy(1, "'<f8'", false, "(100000, 100000)", &[0; 8]), "cut short");
    assert_refused("a.npy", npy(1, "'<f8'", false, "(99999999999, 99999999999)", &[]), "too large");
    assert_refused("a.npy", npy(1, "'<u8'", false, "(1,)", &[255; 8]), "does not fit i64");
    assert_refused("a.npy", "1,2,3,4,5,6", "not a .npy file");
}

#[test]
fn npz_members() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pair.npz");
    let (first, second) = (Array::vector(vec![1.25, 2.0]), Array::vector(vec![3]));
    write_npz(&path, &[("first", &first), ("second", &second)]).unwrap();
    assert_eq!(read(folder.path().join("pair.npz:first")).unwrap(), first);
    assert_eq!(read(folder.path().join("pair.npz:second.npy")).unwrap(), second);
    for name in ["pair.npz", "pair.npz:third"] {
        assert!(read(folder.path().join(name)).unwrap_err().to_string().contains("`first`, `second`"));
    }

    write(&path, &first).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    let value = bytes.windows(8).position(|window| window == 1.25f64.to_le_bytes()).unwrap();
    bytes[value] ^= 1;
    assert_refused("damaged.npz", bytes, "checksum");
}

#[test]
fn narrowing_refuses_what_does_not_fit() {
    assert!(Array::vector(vec![1.0, 1e300]).into_mat::<f32>().unwrap_err().to_string().contains("row 2, column 1"));
    assert!(Array::vector(vec![0.5]).into_mat::<i64>().is_err());
    assert!(Array::vector(vec![1i64 << 40]).into_mat::<i32>().is_err());
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    std::fs::write(&path, "old").unwrap();
    let failure =
        write_atomically(&path, |file| file.write_all(&[b'x'; 100_000]).and(Err(std::io::Error::other("disk full"))));
    assert!(failure.unwrap_err().to_string().ends_with("out.csv: disk full"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

fn round_trip<T: tilewright_io::Scalar>(values: Vec<T>, order: Order, extension: &str) {
    let matrix = Mat::from_vec(values, 2, 3, order).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("a.{extension}"));
    write(&path, &Array::matrix(matrix.clone())).unwrap();
    let back = read(&path).unwrap().into_mat::<T>().unwrap();
    let printed = |matrix: &Mat<T>| format!("{:?} {:?}", matrix.shape(), matrix.view().iter().collect::<Vec<_>>());
    assert_eq!(printed(&back), printed(&matrix));
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_format_reads_back_the_same_bits(
        doubles in prop::collection::vec(prop::num::f64::ANY, 6),
        singles in prop::collection::vec(prop::num::f32::ANY, 6),
        integers in prop::collection::vec(any::<i64>(), 6),
        order in prop::sample::select(&[Order::RowMajor, Order::ColMajor]),
        extension in prop::sample::select(&["npy", "npz", "mtx", "csv", "tsv"]),
    ) {
        round_trip(doubles, order, extension);
        round_trip(singles, order, extension);
        round_trip(integers, order, extension);
    }

    #[test]
    fn damage_gives_values_or_one_line(changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let samples = [
            ("a.npy", npy(1, "'<i2'", false, "(2, 2)", &[1; 8])),
            ("a.mtx", market("coordinate integer skew-symmetric", "3 3 2\n2 1 7\n3 1 -2").into_bytes()),
            ("a.csv", b"1,2.5\n-3,4e2\n".to_vec()),
        ];
        for (name, mut bytes) in samples {
            for (place, byte) in &changes {
                *place.get_mut(&mut bytes) = *byte;
            }
            if let Err(message) = read_bytes(name, bytes) {
                prop_assert!(message.contains(name) && !message.contains('\n'), "{}", message);
            }
        }
    }
}

fn complex(name: &str, bytes: impl AsRef<[u8]>) -> Vec<(f64, f64)> {
    let matrix = read_bytes(name, bytes).unwrap().into_mat::<Complex<f64>>().unwrap();
    matrix.view().iter().map(|value| (value.re, value.im)).collect()
}

#[test]
fn complex_forms() {
    let read = |form, body| complex("a.mtx", market(form, body));
    assert_eq!(read("array complex general", "1 2\n1 2\n3 -4"), [(1., 2.), (3., -4.)]);
    assert_eq!(
        read("coordinate complex hermitian", "2 2 2\n1 1 5 0\n2 1 1 2"),
        [(5., 0.), (1., -2.), (1., 2.), (0., 0.)]
    );
    assert_eq!(read("array complex symmetric", "2 2\n1 1\n2 2\n3 3"), [(1., 1.), (2., 2.), (2., 2.), (3., 3.)]);
    assert_eq!(read("coordinate complex skew-symmetric", "2 2 1\n2 1 1 2"), [(0., 0.), (-1., -2.), (1., 2.), (0., 0.)]);
    assert_refused("a.mtx", market("coordinate complex general", "1 1 1\n1 1 5"), "line 4");

    let (little, big) = ([1f32, -2.].map(f32::to_le_bytes).concat(), [1f64, -2.].map(f64::to_be_bytes).concat());
    assert_eq!(complex("a.npy", npy(1, "'<c8'", false, "(1,)", &little)), [(1., -2.)]);
    assert_eq!(complex("a.npy", npy(1, "'>c16'", false, "(1,)", &big)), [(1., -2.)]);

    // As NumPy, Python and MATLAB write them.
    assert_eq!(complex("a.txt", " (1.0e+00+2.0e-01j)  (3.0e+00-4.0e+00j)\n"), [(1., 0.2), (3., -4.)]);
    assert_eq!(complex("a.csv", "a,b\n7,2j\n1+2i,-1-0.5i\n"), [(7., 0.), (0., 2.), (1., 2.), (-1., -0.5)]);
    assert!(read_bytes("a.csv", "1+2j\n").unwrap().into_mat::<f64>().is_err());
}

#[test]
fn complex_values_read_back() {
    let parts = [0.0, -0.0, 0.1, -1e300, 5e-324, f64::INFINITY];
    let matrix = Mat::from_fn(6, 6, |i, j| Complex::new(parts[i], parts[j])).unwrap();
    let bits =
        |matrix: &Mat<Complex<f64>>| matrix.view().iter().map(|z| [z.re, z.im].map(f64::to_bits)).collect::<Vec<_>>();
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.npy", "a.mtx", "a.csv", "a.txt"] {
        write(folder.path().join(name), &Array::matrix(matrix.clone())).unwrap();
        assert_eq!(bits(&read(folder.path().join(name)).unwrap().into_mat().unwrap()), bits(&matrix), "{name}");
    }
}
