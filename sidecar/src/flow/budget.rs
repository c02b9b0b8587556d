//! Counts bytes that are held, so that whoever adds to them can stop at a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One pipeline's part of the process's memory budget, by what it is for.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// Fetches, while they are unpacked.
    pub fetches: usize,
    /// The backlogs of partitions that are slow, held to a rate, or filling a window.
    pub waiting: usize,
    /// Records on their way to a worker, and outputs on their way to the sink. It is for each of the two.
    pub flowing: usize,
    /// What the sink's producer has queued.
    pub producer: usize,
}

impl Shares {
    pub fn of(bytes: usize) -> Self {
        let twentieth = bytes / 20;
        Self { fetches: 10 * twentieth, waiting: 3 * twentieth, flowing: twentieth, producer: 5 * twentieth }
    }

    /// For a pipeline whose partitions are each held to a rate: all of them wait, and none needs large fetches.
    pub fn for_waiting(self) -> Self {
        Self { fetches: self.fetches / 2, waiting: self.waiting + self.fetches / 2, ..self }
    }
}

#[derive(Clone)]
pub struct Budget(Arc<Account>);

struct Account {
    limit: AtomicUsize,
    used: AtomicUsize,
    on_room: Box<dyn Fn() + Send + Sync>,
}

impl Budget {
    /// `on_room` is called whenever a spent budget has room again.
    pub fn new(limit: usize, on_room: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Arc::new(Account { limit: limit.into(), used: AtomicUsize::new(0), on_room: Box::new(on_room) }))
    }

    pub fn is_spent(&self) -> bool {
        self.0.used.load(Relaxed) >= self.limit()
    }

    pub fn limit(&self) -> usize {
        self.0.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: usize) {
        self.0.limit.store(limit, Relaxed);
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
        let (account, limit) = (&self.budget.0, self.budget.limit());
        let change = bytes.wrapping_sub(self.bytes);
        let before = account.used.fetch_add(change, Relaxed);
        self.bytes = bytes;
        if before >= limit && before.wrapping_add(change) < limit {
            (account.on_room)();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
