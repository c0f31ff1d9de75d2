//! Rolling statistics on tables, with their labels and groups.

mod common;

use common::Folder;

const PRICES: &str = "date,close,note,volume\n2024-01-02,1,a,6\n2024-01-03,3,\"b, \"\"c\"\"\",4\n2024-01-04,7,=1+1,0\n";

#[test]
fn each_result_has_the_labels_of_its_row() {
    let folder = Folder::with(&[("p.csv", PRICES), ("index.csv", ",x\n007,1\n8,2\n-9,4\n")]);
    let full = "date,close,note,volume\n2024-01-03,2.0,\"b, \"\"c\"\"\",2.0\n2024-01-04,8.0,'=1+1,8.0\n";
    assert_eq!(folder.output("window var p.csv --width 2"), full);
    assert_eq!(folder.output("window var p.csv --width 2 --ddof 0 --no-labels"), "close,volume\n1.0,1.0\n4.0,4.0\n");
    let centered = folder.output("window max p.csv --width 3 --align centered --skip-nan --columns close");
    assert!(centered.starts_with("date,close,note\n2024-01-02,3,a\n2024-01-03,7,"), "{centered}");
    assert_eq!(folder.output("window sum index.csv --width 1"), ",x\n'007,1\n8,2\n'-9,4\n");

    folder.output("window min p.csv --width 1 -o again.tsv");
    assert_eq!(folder.output("window var again.tsv --width 2"), full);
    folder.output("window sum p.csv --width 2 -o sums.npy");
    assert_eq!(folder.output("window sum sums.npy --width 1"), "4,10\n10,4\n");
}

#[test]
fn dates_that_are_numbers_are_labels() {
    let folder = Folder::with(&[("p.csv", "Date,x\n20240102,1\n20240103,3\n")]);
    for flags in ["", "--columns x"] {
        assert_eq!(folder.output(&format!("window sum p.csv --width 2 {flags}")), "Date,x\n20240103,4\n");
    }
    assert_eq!(folder.output("window min p.csv --width 2 --columns Date,x"), "Date,x\n20240102,1\n");
}

#[test]
fn windows_stay_inside_their_groups() {
    let folder = Folder::with(&[("t.csv", "id,name,x\n1,a,1\n2,a,10\n1,a,2\n2,a,20\n3,b,5\n1,b,4\n")]);
    assert_eq!(folder.output("window sum t.csv --width 2 --by id"), "id,name,x\n1,a,3\n2,a,30\n1,b,6\n");
    let by_both = folder.output("window sum t.csv --width 2 --by id,2 --align trailing --skip-nan --no-labels");
    assert_eq!(by_both, "x\n1\n10\n3\n30\n5\n4\n");
    assert_eq!(folder.output("stencil t.csv --weights -1,1 --by id --no-labels"), "x\n1.0\n10.0\n2.0\n");
    assert!(folder.output("ewm t.csv --alpha 0.5 --by id").contains("\n3,b,5.0\n"));
    folder.refuses_after_notices("window sum t.csv --width 4 --by id", "no group");
    folder.refuses("window sum t.csv --width 2 --by ticker", &["no column", "name"]);
    folder.refuses_after_notices("window sum t.csv --width 1 --by id --axis 1", "--by");
}

#[test]
fn pairs_come_from_one_table_or_from_two() {
    let market = "date,ticker,level\n2024-01-02,M,2\n2024-01-03,M,4\n2024-01-04,M,2\n";
    let folder = Folder::with(&[("p.csv", PRICES), ("m.csv", market), ("late.csv", &market.replace("-04", "-05"))]);
    assert_eq!(folder.output("window cov p.csv --width 2 --no-labels"), "close and volume\n-2.0\n-8.0\n");
    assert_eq!(folder.output("window cov p.csv m.csv --width 2 --no-labels"), "close,volume\n2.0,-2.0\n-4.0,4.0\n");
    let last = folder.output("window corr p.csv --width 3 --no-labels").lines().last().unwrap().parse::<f64>().unwrap();
    assert!((last + 1.0).abs() < 1e-15, "{last}");
    folder.refuses_after_notices("window corr p.csv late.csv --width 2", "labels disagree");
    folder.refuses_after_notices("window corr m.csv --width 2", "pick two");
    folder.refuses_after_notices("window corr m.csv p.csv --width 2", "3×2");
    folder.refuses("window sum p.csv m.csv --width 2", &["only cov and corr"]);
}

#[test]
fn weighted_means_leave_gaps_out() {
    let folder = Folder::with(&[("x.csv", "4\n8\nNA\n")]);
    assert_eq!(folder.output("stencil x.csv --weights 1,3 --skip-nan --mean"), "7.0\n8.0\n");
    assert_eq!(folder.output("ewm x.csv --span 1"), "4.0\n8.0\n8.0\n");
    assert_eq!(folder.output("ewm x.csv --halflife 1"), folder.output("ewm x.csv --alpha 0.5"));
    assert_eq!(folder.run("ewm x.csv --span 3 --alpha 0.5").code, Some(2));
    folder.refuses_after_notices("ewm x.csv --alpha 2", "at most 1");
}
