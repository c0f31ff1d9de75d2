//! Stored reports keep opening, and their text is safe to show.

use tilewright_bench::report::Report;

/// Never edit this file: it stands for what people have stored.
const VERSION_1: &str = include_str!("data/report-v1.json");

#[test]
fn version_1_opens_whole() {
    let report = Report::from_json(VERSION_1).unwrap();
    let parsed = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(parsed(&report.to_json().unwrap()), parsed(VERSION_1));

    let (comparison, ours) = (&report.comparisons[0], &report.comparisons[0].rows[1]);
    assert_eq!((ours.median(), ours.trimmed_mean(), ours.spread()), (Some(2.0), Some(7.0 / 3.0), Some(0.75)));
    assert_eq!((comparison.speed_up(ours), comparison.rate(ours)), (Some(4.0), Some(1.0)));
    assert_eq!(report.failures(), 1);
}

#[test]
fn a_newer_version_is_refused() {
    let error = Report::from_json(&VERSION_1.replace("\"version\": 1", "\"version\": 2")).unwrap_err();
    assert!(error.to_string().contains("update tilewright"));
}

#[test]
fn the_page_escapes_all_text() {
    let mut hostile = VERSION_1.to_owned();
    for text in [
        "example",
        "triple loop",
        "multiply-add units",
        "not found",
        "1 mismatches",
        "original input",
        "2000.0\"",
        "1000×",
    ] {
        assert!(hostile.contains(text));
        hostile = hostile.replace(text, &format!("<script>&{text}"));
    }
    let mut report = Report::from_json(&hostile).unwrap();
    let bars = report.to_html().unwrap();
    report
        .comparisons
        .extend(Report::from_json(&hostile.replace("\"size\": 1000.0", "\"size\": 2000.0")).unwrap().comparisons);
    for page in [bars, report.to_html().unwrap()] {
        assert!(!page.contains("<script") && page.contains("&lt;script&gt;&amp;triple loop") && page.contains("<svg"));
    }
}
