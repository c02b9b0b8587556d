//! Joins a [`Plugin`] to the WIT world. Only `export!` should name anything here.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::time::Duration;

use bindings::exports::pillion::plugin::handler::Guest;
use bindings::pillion::plugin::{config, log, types as wit};

use crate::packed::{Column, Records};
use crate::{Batch, Error, Output, Plugin, Tick, metrics, plugin};

pub(crate) mod host;

#[allow(unsafe_code, clippy::all, reason = "generated code")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_handler",
    });
}

thread_local! {
    static INSTANCE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub struct Adapter<P>(PhantomData<P>);

impl<P: Plugin> Guest for Adapter<P> {
    fn init() -> Result<wit::Needs, String> {
        std::panic::set_hook(Box::new(|panic| log::log(log::Level::Panic, &panic.to_string())));
        let plugin: P = plugin::configure(&config::json()).map_err(|error| error.reason().to_owned())?;
        let needs = wit::Needs { state: P::STATE, tick_interval_ms: plugin.tick_interval().map(millis) };
        INSTANCE.set(Some(Box::new(plugin)));
        Ok(needs)
    }

    fn handle(batch: wit::Batch) -> Result<wit::Effects, wit::Failure> {
        let batch = Batch {
            topic: batch.topic,
            partition: batch.partition,
            offsets: Column::from_bytes(batch.offsets),
            timestamps: Column::from_bytes(batch.timestamps),
            records: Records::from_parts(batch.records.ends, batch.records.data),
        };
        call(|plugin: &mut P, out| plugin.handle(&batch, out))
    }

    fn tick(topic: String, partition: i32, now: i64) -> Result<wit::Effects, wit::Failure> {
        call(|plugin: &mut P, out| plugin.tick(Tick { topic: &topic, partition, now }, out))
    }
}

fn call<P: Plugin>(body: impl FnOnce(&mut P, &mut Output) -> crate::Result) -> Result<wit::Effects, wit::Failure> {
    let mut out = Output::new();
    let outcome = INSTANCE.with_borrow_mut(|instance| {
        body(instance.as_mut().and_then(|any| any.downcast_mut()).expect("the host calls init first"), &mut out)
    });
    metrics::flush();
    outcome.map(|()| effects(out)).map_err(failure)
}

fn blobs((ends, data): (Vec<u8>, Vec<u8>)) -> wit::Blobs {
    wit::Blobs { ends, data }
}

fn millis(span: Duration) -> u64 {
    span.as_millis().try_into().unwrap_or(u64::MAX)
}

fn effects(out: Output) -> wit::Effects {
    let (rejections, writes) = (out.rejections.into_iter(), out.state.into_writes());
    wit::Effects {
        records: blobs(out.records.into_parts()),
        sources: out.sources.into_bytes(),
        targets: out.targets.into_bytes(),
        target_names: out.target_names,
        rejections: rejections.map(|(source, reason)| wit::Rejection { source, reason }).collect(),
        state: wit::StateWrites {
            entries: blobs(writes.entries.into_parts()),
            lifetimes: writes.lifetimes.into_bytes(),
        },
    }
}

fn failure(error: Error) -> wit::Failure {
    match error {
        Error::Reject(reason) => wit::Failure::Failed(reason),
        Error::RetryLater { reason, after } => {
            wit::Failure::RetryLater(wit::Retry { reason, after_ms: after.map(millis) })
        }
    }
}
