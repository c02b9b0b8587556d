//! A sink whose work is durable as soon as a function returns.

use crossbeam_channel::Receiver;

use super::{Answer, Answers, Request, Sink, Unit};
use crate::partition::Report;

pub struct Direct(pub fn(&Unit) -> Result<(), String>);

impl Sink for Direct {
    fn is_transactional(&self) -> bool {
        false
    }

    fn run(self: Box<Self>, requests: Receiver<Request>, answers: Answers) {
        let mut failed = false;
        for request in requests {
            let report = match request {
                Request::Claim(lease) => (lease, Report::Opened(None)),
                Request::Release(lease) => (lease, Report::Released),
                Request::Take(unit) if !failed && !unit.lease.is_cancelled() => match (self.0)(&unit) {
                    Ok(()) => (unit.lease, Report::Durable(unit.checkpoint.position)),
                    Err(cause) => {
                        failed = true;
                        answers(Answer::Failed(cause));
                        continue;
                    }
                },
                Request::Take(_) | Request::Idle => continue,
            };
            answers(Answer::Reports(vec![report]));
        }
    }
}
