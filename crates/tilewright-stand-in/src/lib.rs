//! A stand-in for the NVIDIA driver and NVRTC, with one card, for testing what tilewright asks of them.
//!
//! It takes every liberty that the driver's documentation allows. Queued work runs at random moments, in any order that
//! streams and events permit, or not until it is waited for. On a card without concurrent managed access, the host
//! faults if it touches managed memory at the wrong time. Any call can be made to fail. A call that breaks a rule ends
//! the process with a message. Only fills, copies, products and window sums are computed; other kernels do nothing.

#![cfg(target_os = "linux")]

mod card;
mod compiler;
mod control;
mod driver;
mod kernels;
mod memory;

pub use control::{Control, Holdings, install};
