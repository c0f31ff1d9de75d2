//! The driver's entry points, with the signatures of cuda.h. A stream's handle is its index plus one.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::card::{Card, Stream, Work, card, setting};
use crate::kernels::Function;
use crate::memory::Kind;

const OUT_OF_MEMORY: i32 = 2;
const NOT_READY: i32 = 600;
const UNKNOWN: i32 = 999;

static RESETS: AtomicU64 = AtomicU64::new(0);
thread_local!(static CONTEXTS: Cell<usize> = const { Cell::new(0) });

fn capacity() -> usize {
    setting("MEMORY", 1 << 30)
}

fn is_concurrent() -> bool {
    setting("CONCURRENT", 1) == 1
}

fn enter(name: &'static str, rules: &str, body: impl FnOnce(&mut Card) -> Result<(), i32>) -> i32 {
    assert!(rules == "anywhere" || CONTEXTS.get() > 0, "{name} was called with no current context");
    assert!(
        rules == "anywhere" || RESETS.load(Ordering::Relaxed) == 0,
        "{name} was called with handles that a reset destroyed"
    );
    let mut card = card();
    if rules == "fallible" && card.fails(name) {
        return if name.contains("Alloc") { OUT_OF_MEMORY } else { UNKNOWN };
    }
    let guards_managed = card.memory.held(&[Kind::Managed, Kind::ManagedOnHost]) > 0 && !is_concurrent();
    if guards_managed {
        card.memory.close_managed(false);
    }
    let status = body(&mut card).err().unwrap_or(0);
    if guards_managed {
        card.memory.close_managed(card.has_kernels());
    }
    status
}

/// Each is callable `anywhere`, or needs a context and is `sure` or `fallible`.
macro_rules! entry_points {
    ($card:ident; $($rules:ident fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, unused_variables, reason = "some have no raw pointer, or no use for the card")]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            enter(stringify!($name), stringify!($rules), |$card| {
                // SAFETY: the caller keeps to cuda.h.
                unsafe { $body };
                Ok(())
            })
        }
    )*};
}

/// One side of `CUDA_MEMCPY2D`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Side {
    offsets: [usize; 2],
    kind: u32,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

#[repr(C)]
struct Copy2D {
    sides: [Side; 2],
    line: usize,
    lines: usize,
}

/// The start of `CUlaunchConfig`.
#[repr(C)]
struct Launch {
    shape: [u32; 7],
    stream: usize,
}

impl Card {
    fn allocate(&mut self, bytes: usize, kind: Kind) -> Result<usize, i32> {
        self.calls.push(format!("allocate {kind:?} {bytes}"));
        let is_over = kind != Kind::Pinned && self.memory.on_card() + bytes > capacity();
        assert!(!is_over || (kind == Kind::Device && self.holdings().managed_bytes == 0), "the card would hang");
        if is_over { Err(OUT_OF_MEMORY) } else { self.memory.allocate(bytes, kind).ok_or(OUT_OF_MEMORY) }
    }

    fn free(&mut self, start: usize) {
        self.calls.push(format!("free {:?}", self.memory.blocks[&start].kind));
        self.memory.free(start);
    }

    /// Each side is an address and a pitch.
    fn copy(&mut self, stream: usize, is_upload: bool, [from, to]: [(usize, usize); 2], (lines, line): (usize, usize)) {
        let ((host, _), (device, pitch)) = if is_upload { (from, to) } else { (to, from) };
        assert!(from.1.min(to.1) >= line, "the lines of a copy overlap");
        let memory = if self.memory.find(host, 1).is_some() { "pinned" } else { "pageable" };
        self.calls.push(format!(
            "{} {memory} {} on {}",
            if is_upload { "upload" } else { "download" },
            lines * line,
            stream - 1
        ));
        let copy = move |memory: &mut crate::memory::Memory| {
            memory.check_on_card(device, (lines - 1) * pitch + line);
            for index in 0..lines {
                // SAFETY: the device's side was checked. A host side that has gone by now is the caller's fault.
                unsafe { ((to.0 + index * to.1) as *mut u8).copy_from((from.0 + index * from.1) as *const u8, line) };
            }
        };
        self.queue(stream - 1, Work::Copy(Box::new(copy)));
    }
}

entry_points! { card;
    anywhere fn cuDriverGetVersion(out: &mut i32) { *out = setting("VERSION", 12040) as i32 }
    anywhere fn cuInit() { card.calls.push("init".into()) }
    anywhere fn cuGetErrorString(status: i32, out: &mut *const c_char) { *out = c"a planted fault".as_ptr() }
    anywhere fn cuDeviceGetCount(out: &mut i32) { *out = setting("COUNT", 1) as i32 }
    anywhere fn cuDeviceGet(out: &mut i32) { *out = 0 }
    anywhere fn cuDeviceGetName(out: &mut [u8; 9]) { *out = *b"Stand-in\0" }
    anywhere fn cuDeviceTotalMem_v2(out: &mut usize) { *out = capacity() }
    anywhere fn cuDeviceGetAttribute(out: &mut i32, name: i32) {
        *out = match name {
            16 => 8,
            75 => 8,
            76 => 0,
            83 => setting("MANAGED", 1),
            89 => is_concurrent().into(),
            97 => 160 << 10,
            115 => setting("POOLS", 1),
            _ => panic!("the stand-in has no attribute {name}"),
        } as i32
    }
    anywhere fn cuDevicePrimaryCtxRetain(out: &mut usize) { *out = 1 }
    anywhere fn cuDevicePrimaryCtxReset_v2() { RESETS.fetch_add(1, Ordering::Relaxed) }
    anywhere fn cuCtxGetId(context: usize, out: &mut u64) { *out = RESETS.load(Ordering::Relaxed) }
    anywhere fn cuThreadExchangeStreamCaptureMode() {}
    anywhere fn cuCtxPushCurrent_v2() { CONTEXTS.set(CONTEXTS.get() + 1) }
    sure fn cuCtxPopCurrent_v2() { CONTEXTS.set(CONTEXTS.get() - 1) }
    sure fn cuCtxSynchronize() { (0..card.streams.len()).for_each(|stream| card.run_to(card.end_of(stream))) }

    fallible fn cuStreamCreateWithPriority(out: &mut usize) {
        card.streams.push(Stream::default());
        *out = card.streams.len()
    }
    sure fn cuStreamIsCapturing(stream: usize, out: &mut u32) { *out = 0 }
    sure fn cuStreamDestroy_v2(stream: usize) { card.streams[stream - 1].is_destroyed = true }
    sure fn cuStreamSynchronize(stream: usize) { card.run_to(card.end_of(stream - 1)) }
    fallible fn cuStreamWaitEvent(stream: usize, event: usize) {
        let point = card.events[&event].expect("a stream waited for an event that was never recorded");
        card.calls.push(format!("wait for {} on {}", point.0, stream - 1));
        card.queue(stream - 1, Work::Wait(point))
    }
    fallible fn cuEventCreate(out: &mut usize) {
        *out = card.events.last_key_value().map_or(1, |(last, _)| last + 1);
        card.events.insert(*out, None)
    }
    sure fn cuEventDestroy_v2(event: usize) { card.events.remove(&event).expect("a live event") }
    fallible fn cuEventRecord(event: usize, stream: usize) {
        card.calls.push(format!("record on {}", stream - 1));
        card.queue(stream - 1, Work::Mark);
        card.events.insert(event, Some(card.end_of(stream - 1))).expect("a live event")
    }
    sure fn cuEventSynchronize(event: usize) { card.events[&event].map(|point| card.run_to(point)) }
    sure fn cuEventQuery(event: usize) { card.events[&event].map(|point| card.time_of(point).ok_or(NOT_READY)).transpose()? }
    sure fn cuEventElapsedTime(out: &mut f32, start: usize, end: usize) {
        let [start, end] = [start, end].map(|event| card.events[&event].and_then(|point| card.time_of(point)));
        *out = 1e3 * (end.ok_or(NOT_READY)? - start.ok_or(NOT_READY)?).as_secs_f32()
    }

    // Managed memory that has not been touched takes nothing from what is free.
    sure fn cuMemGetInfo_v2(free: &mut usize) { *free = capacity() - card.memory.held(&[Kind::Device]) }
    sure fn cuMemPoolCreate(out: &mut usize) { *out = 1 }
    anywhere fn cuMemPoolSetAttribute() {}
    anywhere fn cuMemPoolGetAttribute() {}
    sure fn cuMemPoolTrimTo() {}
    fallible fn cuMemAlloc_v2(out: &mut usize, bytes: usize) { *out = card.allocate(bytes, Kind::Device)? }
    fallible fn cuMemAllocFromPoolAsync(out: &mut usize, bytes: usize) { *out = card.allocate(bytes, Kind::Device)? }
    fallible fn cuMemAllocManaged(out: &mut usize, bytes: usize) { *out = card.allocate(bytes, Kind::Managed)? }
    fallible fn cuMemHostAlloc(out: &mut usize, bytes: usize) { *out = card.allocate(bytes, Kind::Pinned)? }
    sure fn cuMemFree_v2(start: usize) { card.free(start) }
    sure fn cuMemFreeHost(start: usize) { card.free(start) }
    sure fn cuMemFreeAsync(start: usize, stream: usize) {
        card.memory.blocks.get_mut(&start).filter(|block| block.kind == Kind::Device).expect("device memory").is_given_up = true;
        card.queue(stream - 1, Work::Other(Box::new(move |memory| memory.free(start))))
    }
    sure fn cuPointerGetAttributes(count: u32, names: *const u32, values: &[*mut usize; 4], address: usize) {
        assert_eq!(std::slice::from_raw_parts(names, count as usize), [2, 8, 11, 12]);
        if let Some((start, block)) = card.memory.find(address, 1).filter(|(_, block)| block.kind == Kind::Pinned) {
            values[0].cast::<u32>().write(1);
            values[2].write(start);
            values[3].write(block.bytes)
        }
    }
    fallible fn cuMemPrefetchAsync(address: usize, bytes: usize, to: i32, stream: usize) {
        assert!(is_concurrent(), "this card cannot prefetch");
        assert!(card.memory.find(address, bytes).is_some_and(|(_, block)| block.kind == Kind::Managed));
        card.calls.push(format!("prefetch {bytes} to {} on {}", if to == -1 { "host" } else { "card" }, stream - 1));
        card.queue(stream - 1, Work::Other(Box::new(move |memory| memory.check_on_card(address, bytes))))
    }
    fallible fn cuStreamAttachMemAsync(stream: usize, start: usize, bytes: usize, flags: u32) {
        assert!(bytes == 0 && (1..=2).contains(&flags));
        let kind = if flags == 2 { Kind::ManagedOnHost } else { Kind::Managed };
        card.calls.push(format!("attach {kind:?}"));
        let attach = move |memory: &mut crate::memory::Memory| memory.blocks.get_mut(&start).expect("a live block").kind = kind;
        card.queue(stream - 1, Work::Other(Box::new(attach)))
    }

    fallible fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        card.copy(stream, true, [(from, bytes), (to, bytes)], (1, bytes))
    }
    fallible fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        card.copy(stream, false, [(from, bytes), (to, bytes)], (1, bytes))
    }
    fallible fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) {
        card.copy(stream, true, [(from, bytes), (to, bytes)], (1, bytes))
    }
    fallible fn cuMemcpy2DAsync_v2(copy: &Copy2D, stream: usize) {
        let sides = copy.sides.map(|side| (if side.kind == 1 { side.host } else { side.device }, side.pitch));
        card.copy(stream, copy.sides[0].kind == 1, sides, (copy.lines, copy.line))
    }
    fallible fn cuMemsetD8Async(address: usize, value: u8, bytes: usize, stream: usize) {
        card.queue(stream - 1, Work::Kernel(Box::new(move |memory| memory.check_on_card(address, bytes))))
    }

    fallible fn cuModuleLoadData(out: &mut *const c_char, image: *const c_char) { *out = CString::from(CStr::from_ptr(image)).into_raw() }
    fallible fn cuModuleGetFunction(out: &mut *const Function, module: *const c_char, name: *const c_char) {
        let [name, options] = [name, module].map(|text| CStr::from_ptr(text).to_string_lossy().into());
        *out = Box::into_raw(Box::new(Function { name, options }))
    }
    sure fn cuFuncGetAttribute(out: &mut i32) { *out = 0 }
    sure fn cuFuncSetAttribute() {}
    fallible fn cuLaunchKernelEx(launch: &Launch, function: &Function, arguments: *const *const u8) {
        card.calls.push(format!("launch {} on {}", function.name, launch.stream - 1));
        card.queue(launch.stream - 1, Work::Kernel(function.bind(arguments)))
    }
}
