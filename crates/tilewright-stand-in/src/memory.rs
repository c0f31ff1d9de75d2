//! The stand-in's allocations. All are mapped in the host's address space.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Pinned,
    Managed,
    /// Managed, and attached to the host.
    ManagedOnHost,
}

pub struct Block {
    pub bytes: usize,
    pub kind: Kind,
    /// It has been freed in stream order, and lasts until its stream gets that far.
    pub is_given_up: bool,
}

#[derive(Default)]
pub struct Memory {
    pub blocks: BTreeMap<usize, Block>,
    pub peak_bytes: usize,
}

impl Memory {
    pub fn held(&self, kinds: &[Kind]) -> usize {
        self.blocks
            .values()
            .filter(|block| kinds.contains(&block.kind) && !block.is_given_up)
            .map(|block| block.bytes)
            .sum()
    }

    pub fn on_card(&self) -> usize {
        self.held(&[Kind::Device, Kind::Managed, Kind::ManagedOnHost])
    }

    pub fn allocate(&mut self, bytes: usize, kind: Kind) -> Option<usize> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: this asks for new pages.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
        let start = (start != libc::MAP_FAILED).then_some(start as usize)?;
        self.blocks.insert(start, Block { bytes, kind, is_given_up: false });
        self.peak_bytes = self.peak_bytes.max(self.on_card());
        Some(start)
    }

    pub fn free(&mut self, start: usize) {
        let block = self.blocks.remove(&start).expect("only what was allocated is freed");
        // SAFETY: these pages were mapped above. Whatever still uses them deserves its fault.
        unsafe { libc::munmap(start as *mut _, block.bytes) };
    }

    /// The allocation that holds all of a range.
    pub fn find(&self, address: usize, bytes: usize) -> Option<(usize, &Block)> {
        let (&start, block) = self.blocks.range(..=address).next_back()?;
        (address + bytes <= start + block.bytes).then_some((start, block))
    }

    pub fn check_on_card(&self, address: usize, bytes: usize) {
        let kind = self.find(address, bytes).map(|(_, block)| block.kind);
        assert!(matches!(kind, Some(Kind::Device | Kind::Managed)), "the card touched {bytes} bytes of {kind:?}");
    }

    /// Makes the host fault on managed memory that is open to the card, or stop doing so.
    pub fn close_managed(&self, is_closed: bool) {
        for (&start, block) in self.blocks.iter().filter(|(_, block)| block.kind == Kind::Managed) {
            let access = if is_closed { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
            // SAFETY: these pages were mapped above.
            unsafe { libc::mprotect(start as *mut _, block.bytes, access) };
        }
    }
}
