//! Counts bytes that are held, so that whoever adds to them can stop at a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Clone)]
pub struct Budget(Arc<Account>);

struct Account {
    limit: usize,
    used: AtomicUsize,
    on_room: Box<dyn Fn() + Send + Sync>,
}

impl Budget {
    /// `on_room` is called whenever a spent budget has room again.
    pub fn new(limit: usize, on_room: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Account { limit, used: AtomicUsize::new(0), on_room: Box::new(on_room) }))
    }

    pub fn is_spent(&self) -> bool {
        self.0.used.load(Relaxed) >= self.0.limit
    }

    /// Never refuses: the bytes exist already.
    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { budget: self.clone(), bytes: 0 };
        charge.set(bytes);
        charge
    }
}

/// Bytes counted against a budget until this is dropped.
pub struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Charge {
    pub fn set(&mut self, bytes: usize) {
        let account = &self.budget.0;
        let change = bytes.wrapping_sub(self.bytes);
        let before = account.used.fetch_add(change, Relaxed);
        self.bytes = bytes;
        if before >= account.limit && before.wrapping_add(change) < account.limit {
            (account.on_room)();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
