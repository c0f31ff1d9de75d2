//! The command line's memory modes and traces.

use libtest_mimic::Trial;
use serde_json::Value;
use tilewright::Memory;
use tilewright_bench::report::{Outcome, Report};

use crate::common::Folder;

pub fn trials() -> [Trial; 3] {
    let tests: [(_, fn()); 3] =
        [("modes_and_traces", modes_and_traces), ("bench_transfer", bench_transfer), ("bench_classic", bench_classic)];
    tests.map(|(name, test)| {
        Trial::test(format!("commands::{name}"), move || {
            test();
            Ok(())
        })
    })
}

fn modes_and_traces() {
    let folder = Folder::with(&[("a.csv", "1,2\n3,4")]).with_stand_in();
    for memory in Memory::ALL {
        let line = format!("matmul a.csv a.csv --device cuda --memory {memory} --memory-limit 3MiB --trace t.json");
        assert_eq!(folder.output(&line), "7.0,10.0\n15.0,22.0\n");
        let trace: Value = serde_json::from_slice(&std::fs::read(folder.path("t.json")).unwrap()).unwrap();
        let count = |key: &str, value: &str| {
            trace["traceEvents"].as_array().unwrap().iter().filter(|event| event[key] == value).count()
        };
        assert_eq!((count("name", "read a file"), count("cat", "kernel")), (2, 1));
        assert_eq!(count("cat", "upload"), if memory.is_managed() { 0 } else { 2 });
        assert_eq!(count("cat", "prefetch"), if *memory == Memory::ManagedPrefetch { 4 } else { 0 });
    }
    folder.refuses("det a.csv --trace a.csv", &["only a .json file"]);
    for flags in ["--memory shared", "--memory-limit 5", "--memory-limit much"] {
        assert_eq!(folder.run(&format!("det a.csv {flags}")).code, Some(2));
    }
}

fn bench_transfer() {
    let folder = Folder::with(&[]).with_stand_in().variable("TILEWRIGHT_CUBLAS", "none");
    let flags = "--dtype f64 --sizes 90 --quick --device cuda --modes managed,managed-prefetch,pinned";
    let table = folder.output(&format!("bench transfer {flags} --json r.json --report r.html"));
    assert_eq!(table.matches("ms (5) release").count(), 3, "{table}");
    let report = Report::from_json(&std::fs::read_to_string(folder.path("r.json")).unwrap()).unwrap();
    let row = report.comparisons[0].rows.iter().find(|row| row.method == "tilewright, managed-prefetch").unwrap();
    let Outcome::Passed { findings, .. } = &row.outcome else { panic!("{row:?}") };
    assert!(
        findings.timeline.iter().any(|interval| interval.kind == "prefetch" && interval.bytes == Some(8 * 90 * 90))
    );
    assert!(std::fs::read_to_string(folder.path("r.html")).unwrap().contains("<title>prefetch to device: "));
}

/// The stand-in does not run the textbook kernel, so only the library's row can pass.
fn bench_classic() {
    let folder = Folder::with(&[]).with_stand_in().variable("TILEWRIGHT_CUBLAS", "none");
    for (memory, expected) in [("managed-prefetch", "prefetch to device"), ("pinned", "allocate pinned")] {
        folder.run(&format!(
            "bench classic polybench-gemm --dtype f64 --sizes 70 --quick --device cuda --memory {memory} --json r.json"
        ));
        let report = Report::from_json(&std::fs::read_to_string(folder.path("r.json")).unwrap()).unwrap();
        let row = report.comparisons[0].rows.iter().find(|row| row.method == "GPU tilewright").unwrap();
        let Outcome::Passed { findings, .. } = &row.outcome else { panic!("{row:?}") };
        assert!(findings.timeline.iter().filter(|interval| interval.name == expected).count() >= 3, "{findings:?}");
    }
}
