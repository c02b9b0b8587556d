//! What work carries from thread to thread, so that the work of an ended claim can be dropped.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::offsets::checkpoint::ClaimId;
use crate::record::Partition;

#[derive(Clone, Debug)]
pub struct Lease(Arc<Terms>);

#[derive(Debug)]
pub struct Terms {
    pub partition: Partition,
    pub claim: ClaimId,
    cancelled: AtomicBool,
}

impl Lease {
    pub fn new(partition: Partition, claim: ClaimId) -> Self {
        Self(Arc::new(Terms { partition, claim, cancelled: AtomicBool::new(false) }))
    }

    /// Always happens before the group hears that the partition is given up.
    pub fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }
}

impl Deref for Lease {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.0
    }
}
