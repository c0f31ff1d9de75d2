//! Each scenario runs in a process of its own, which loads the stand-in with the card that it asks for.

mod commands;
mod faults;
mod managed;
mod ordering;
mod streams;

use std::process::Command;

use libtest_mimic::Trial;
use tilewright::{Device, Mat};
use tilewright_conformance::data::Random;
use tilewright_stand_in::Control;

const MIB: usize = 1 << 20;

type Scenario = (&'static str, fn(&Control), &'static [(&'static str, &'static str)]);

const OLD_CARD: &[(&str, &str)] = &[("STAND_IN_CONCURRENT", "0"), ("STAND_IN_POOLS", "0")];
const SMALL_CARD: &[(&str, &str)] = &[("STAND_IN_MEMORY", "8388608")];

const SCENARIOS: &[Scenario] = &[
    ("ordering::streamed_results_are_right", ordering::streamed_results_are_right, &[]),
    ("ordering::streamed_results_are_right_on_an_old_card", ordering::streamed_results_are_right, OLD_CARD),
    ("ordering::each_mode_takes_its_way", ordering::each_mode_takes_its_way, &[]),
    ("ordering::the_limit_holds", ordering::the_limit_holds, &[]),
    ("ordering::the_default_limit_is_what_is_free", ordering::the_default_limit_is_what_is_free, SMALL_CARD),
    ("ordering::a_trace_has_each_call_and_none_costs_nothing", ordering::tracing, &[]),
    ("ordering::auto_starts_cuda_only_when_it_pays", ordering::auto_starts_cuda_only_when_it_pays, &[]),
    ("ordering::auto_keeps_what_does_not_fit", ordering::auto_keeps_what_does_not_fit, &[]),
    (
        "ordering::auto_waits_for_the_gpu_that_worked",
        ordering::auto_waits_for_the_gpu_that_worked,
        &[("STAND_IN_COUNT", "2")],
    ),
    ("streams::launches_go_there", streams::launches_go_there, &[]),
    ("streams::threads_take_turns", streams::threads_take_turns, &[]),
    ("streams::a_fault_leaves_the_stream_behind", streams::a_fault_leaves_the_stream_behind, &[]),
    ("streams::callers_streams_are_independent", streams::callers_streams_are_independent, &[]),
    ("streams::a_reset_by_the_host_is_an_error", streams::a_reset_by_the_host_is_an_error, &[]),
    ("managed::each_operand_is_prefetched_on_its_own_stream", managed::prefetches, &[]),
    ("managed::the_host_waits_for_kernels", managed::host_access, &[]),
    ("managed::the_host_keeps_clear_of_an_old_card", managed::host_access, OLD_CARD),
    ("managed::more_than_is_free_is_refused", managed::more_than_is_free_is_refused, SMALL_CARD),
    ("managed::a_card_without_it_says_so", managed::unsupported, &[("STAND_IN_MANAGED", "0")]),
    ("faults::overlapped", faults::overlapped, &[]),
    ("faults::an_output_is_whole_or_said_not_to_be", faults::an_output_is_whole_or_said_not_to_be, &[]),
    ("faults::pageable", faults::pageable, &[]),
    ("faults::managed", faults::managed, &[]),
    ("faults::managed_on_an_old_card", faults::managed, OLD_CARD),
];

pub fn trials() -> Vec<Trial> {
    if let Ok(name) = std::env::var("STAND_IN_SCENARIO") {
        SCENARIOS.iter().find(|scenario| scenario.0 == name).unwrap().1(&Control::connect());
        std::process::exit(0);
    }
    let in_a_process = |&(name, _, card): &Scenario| {
        Trial::test(name, move || {
            let (folder, mut command) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
            command.envs(tilewright_stand_in::install(folder.path())).envs(card.iter().copied());
            let output = command.env("STAND_IN_SCENARIO", name).output()?;
            let failure = || format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)).into();
            output.status.success().then_some(()).ok_or_else(failure)
        })
    };
    SCENARIOS.iter().map(in_a_process).chain(commands::trials()).collect()
}

fn random(rows: usize, cols: usize) -> Mat<f64> {
    Random::new((rows * 7 + cols) as u64).integers(rows, cols, 99).unwrap()
}

fn check_product(device: &Device, (m, k, n): (usize, usize, usize)) {
    let (a, b, c) = (random(m, k), random(n, k), random(m, n));
    let mut result = c.clone();
    device.gemm(2.0, &a, b.t(), -1.0, result.view_mut()).unwrap();
    assert_eq!(result, {
        let mut exact = c.clone();
        Device::cpu().gemm(2.0, &a, b.t(), -1.0, exact.view_mut()).map(|()| exact).unwrap()
    });
}

fn count(calls: &[String], start: &str) -> usize {
    calls.iter().filter(|call| call.starts_with(start)).count()
}
