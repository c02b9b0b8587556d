//! A deadline that counts only the guest's own time.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use crate::threads;

/// `None` once `guest` has computed or slept for `limit`. Time in which the thread was throttled or frozen says
/// nothing about a record, and is left out. The future must stay on one thread.
pub async fn within<T>(limit: Duration, guest: impl Future<Output = T>) -> Option<T> {
    let (mut guest, mut alarm) = (pin!(guest), pin!(tokio::time::sleep(limit)));
    let (cpu_before, mut slept, mut paused) = (threads::cpu_time(), Duration::ZERO, None::<Instant>);
    poll_fn(|context| {
        slept += paused.map_or(Duration::ZERO, |since| since.elapsed());
        if let Poll::Ready(returned) = guest.as_mut().poll(context) {
            return Poll::Ready(Some(returned));
        }
        let Some(left) = limit.checked_sub(threads::cpu_time() - cpu_before + slept) else { return Poll::Ready(None) };
        let now = *paused.insert(Instant::now());
        alarm.as_mut().reset((now + left).into());
        if alarm.as_mut().poll(context).is_ready() {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await
}
