//! What the operating system has given this process so far.

use std::ops::{Add, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// The CPU time of all threads in the process's code.
    pub user_seconds: f64,
    /// The same in the system's code.
    pub system_seconds: f64,
    /// The pages that had to be read from a disk.
    pub pages_from_disk: f64,
}

impl Usage {
    #[cfg(unix)]
    pub fn so_far() -> Option<Usage> {
        let mut usage = std::mem::MaybeUninit::<libc::rusage>::uninit();
        // SAFETY: the call only writes to `usage`.
        if unsafe { libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) } != 0 {
            return None;
        }
        // SAFETY: the call has succeeded, and so has filled the structure.
        let usage = unsafe { usage.assume_init() };
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6;
        Some(Usage {
            user_seconds: seconds(usage.ru_utime),
            system_seconds: seconds(usage.ru_stime),
            pages_from_disk: usage.ru_majflt as f64,
        })
    }

    #[cfg(not(unix))]
    pub fn so_far() -> Option<Usage> {
        None
    }

    fn zip(self, other: Usage, join: fn(f64, f64) -> f64) -> Usage {
        Usage {
            user_seconds: join(self.user_seconds, other.user_seconds),
            system_seconds: join(self.system_seconds, other.system_seconds),
            pages_from_disk: join(self.pages_from_disk, other.pages_from_disk),
        }
    }
}

impl Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        self.zip(other, f64::add)
    }
}

impl Sub for Usage {
    type Output = Usage;

    fn sub(self, earlier: Usage) -> Usage {
        self.zip(earlier, f64::sub)
    }
}
