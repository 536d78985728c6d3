//! The providers that are imitated, and their limits.

use std::ffi::{CStr, c_int};

use crate::sys::*;

pub const INJECT_BYTES: usize = 64;
pub const MESSAGE_BYTES: usize = 128 << 10;
/// Of sends, and of receives.
pub const QUEUE_DEPTH: usize = 256;

/// A provider to imitate.
pub struct Profile {
    pub name: &'static CStr,
    /// Each one's name, and its speed in Gb/s.
    pub devices: &'static [(&'static CStr, usize)],
    pub protocol: u32,
    pub name_bytes: usize,
    /// What a program must put up with to use RMA.
    pub memory_modes: c_int,
    pub events: Events,
    /// What it would allow, of sends and of receives.
    pub queues: (usize, usize),
}

/// What becomes of an event queue.
#[derive(Clone, Copy, PartialEq)]
pub enum Events {
    Needed,
    Taken,
    /// Binding one fails with this code.
    Refused(c_int),
    /// Opening one fails.
    Unknown,
}

const PINNED: c_int = FI_MR_ALLOCATED | FI_MR_PROV_KEY;
const PLAIN: Profile = Profile {
    name: c"tcp",
    devices: &[(c"eth0", 10)],
    protocol: 0,
    name_bytes: 16,
    memory_modes: 0,
    events: Events::Taken,
    queues: (QUEUE_DEPTH, QUEUE_DEPTH),
};

/// The worst come first, so that taking the first is not enough.
pub static PROFILES: [Profile; 8] = [
    Profile {
        name: c"psm2",
        devices: &[(c"hfi1_0", 100), (c"hfi1_1", 100)],
        events: Events::Refused(FI_ENOSYS),
        queues: (usize::MAX, usize::MAX),
        ..PLAIN
    },
    Profile { name: c"psm3", events: Events::Refused(FI_ENOSYS), ..PLAIN },
    Profile { name: c"opx", memory_modes: FI_MR_VIRT_ADDR, events: Events::Unknown, ..PLAIN },
    Profile { name: c"ucx", memory_modes: FI_MR_RAW, events: Events::Refused(FI_EINVAL), ..PLAIN },
    PLAIN,
    Profile {
        name: c"verbs;ofi_rxm",
        devices: &[
            (c"mlx5_0", 25),
            (c"mlx5_1", 200),
            (c"mlx5_2", 200),
            (c"mlx5_3", 200),
            (c"mlx5_4", 200),
        ],
        protocol: FI_PROTO_RXM,
        memory_modes: PINNED | FI_MR_VIRT_ADDR,
        ..PLAIN
    },
    Profile {
        name: c"cxi",
        devices: &[(c"cxi0", 200), (c"cxi1", 200), (c"cxi2", 200), (c"cxi3", 200)],
        memory_modes: PINNED | FI_MR_ENDPOINT,
        ..PLAIN
    },
    Profile {
        name: c"efa",
        devices: &[(c"efa_0", 100), (c"efa_1", 100), (c"efa_2", 100), (c"efa_3", 100)],
        protocol: FI_PROTO_EFA,
        name_bytes: 32,
        memory_modes: PINNED | FI_MR_VIRT_ADDR,
        events: Events::Needed,
        queues: (4096, 8192),
    },
];

impl Profile {
    pub fn is_efa(&self) -> bool {
        self.protocol == FI_PROTO_EFA
    }

    pub fn is_verbs(&self) -> bool {
        self.protocol == FI_PROTO_RXM
    }

    pub fn has(&self, memory_mode: c_int) -> bool {
        self.memory_modes & memory_mode != 0
    }

    /// Whether a device locks registered pages.
    pub fn pins(&self) -> bool {
        self.has(FI_MR_ALLOCATED)
    }
}
