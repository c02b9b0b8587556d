//! Stands before a sink that is not Kafka, and passes each unit on once its dead letters are acknowledged.

use crossbeam_channel::Receiver;

use super::outlet::Outlet;
use super::{Answer, Answers, Request, Sink};
use crate::threads;

pub struct Relay {
    pub outlet: Outlet,
    pub sink: Box<dyn Sink>,
}

impl Sink for Relay {
    fn is_transactional(&self) -> bool {
        self.sink.is_transactional()
    }

    fn run(self: Box<Self>, requests: Receiver<Request>, answers: Answers) {
        let Self { mut outlet, sink } = *self;
        let ((onward, relayed), sinks_answers) = (crossbeam_channel::unbounded(), answers.clone());
        threads::spawn("sink", move || sink.run(relayed, sinks_answers));
        outlet.connect(&answers);
        for request in requests {
            if let Request::Take(unit) = &request
                && !unit.outputs.letters.is_empty()
                && !unit.lease.is_cancelled()
                && let Err(error) = outlet.send_letters(&unit.outputs, 0).and_then(|()| outlet.flush(&answers))
            {
                unit.lease.cancel();
                let undelivered = outlet.producer.take_undelivered();
                let report = outlet.report(&error, undelivered.get(&0), unit.checkpoint.position.offset);
                answers(Answer::Reports(vec![(unit.lease.clone(), report)]));
                outlet.reconnect(&answers);
            }
            let _ = onward.send(request);
        }
    }
}
