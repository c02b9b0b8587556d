//! Joins a [`Plugin`] to the WIT world. Only `export!` should name anything here.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use bindings::exports::pillion::plugin::handler::Guest;
pub(crate) use bindings::pillion::plugin::log;
use bindings::pillion::plugin::{config, types as wit};

use crate::packed::{Column, Records};
use crate::{Batch, Error, Output, Plugin, plugin};

#[allow(unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated code")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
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
        INSTANCE.set(Some(Box::new(plugin)));
        Ok(wit::Needs { state: false, tick_interval_ms: None })
    }

    fn handle(batch: wit::Batch) -> Result<wit::Effects, wit::Failure> {
        let batch = Batch {
            topic: batch.topic,
            partition: batch.partition,
            offsets: Column::from_bytes(batch.offsets),
            timestamps: Column::from_bytes(batch.timestamps),
            records: Records::from_parts(batch.records.ends, batch.records.data),
        };
        let mut out = Output::new();
        INSTANCE.with_borrow_mut(|instance| {
            let plugin = instance.as_mut().and_then(|any| any.downcast_mut::<P>());
            plugin.expect("the host calls init first").handle(&batch, &mut out).map_err(failure)
        })?;
        Ok(effects(out))
    }

    fn tick(_topic: String, _partition: i32, _now_ms: i64) -> Result<wit::Effects, wit::Failure> {
        Ok(effects(Output::new()))
    }
}

fn effects(out: Output) -> wit::Effects {
    let (ends, data) = out.records.into_parts();
    let rejections = out.rejections.into_iter();
    wit::Effects {
        records: wit::Blobs { ends, data },
        sources: out.sources.into_bytes(),
        targets: out.targets.into_bytes(),
        target_names: out.target_names,
        rejections: rejections.map(|(source, reason)| wit::Rejection { source, reason }).collect(),
        state: wit::StateWrites { entries: wit::Blobs { ends: Vec::new(), data: Vec::new() }, lifetimes: Vec::new() },
    }
}

fn failure(error: Error) -> wit::Failure {
    match error {
        Error::Reject(reason) => wit::Failure::Failed(reason),
        Error::RetryLater { reason, after } => wit::Failure::RetryLater(wit::Retry {
            reason,
            after_ms: after.map(|after| after.as_millis().try_into().unwrap_or(u64::MAX)),
        }),
    }
}
