//! Checks what a guest returned. None of it is trusted.

use pillion_sdk::packed::{Column, NO_INDEX, Records};

use super::bindings::pillion::plugin::types as wit;
use crate::logging::one_line;
use crate::record::{Batch, Outputs, Route};

const MAX_TARGETS: usize = 1024;

/// The outputs, or why the call counts for nothing.
pub fn accept(effects: wit::Effects, batch: &Batch) -> Result<Outputs, String> {
    if let Some(rejection) = effects.rejections.first() {
        return Err(format!("the plugin rejected the record: {}", one_line(&rejection.reason)));
    }
    if !effects.state.entries.ends.is_empty() {
        return Err("the plugin wrote state, though it did not ask for any".into());
    }
    unpack(effects, batch).map_err(|flaw| format!("the plugin returned malformed output: {flaw}"))
}

fn unpack(effects: wit::Effects, batch: &Batch) -> Result<Outputs, &'static str> {
    let records = Records::from_parts(effects.records.ends, effects.records.data);
    records.check()?;
    let (sources, targets) = (Column::<u32>::from_bytes(effects.sources), Column::<u32>::from_bytes(effects.targets));
    if !sources.holds(records.len()) || !targets.holds(records.len()) {
        return Err("the sources or the targets do not match the records in number");
    }
    let target_names = effects.target_names;
    if target_names.len() > MAX_TARGETS {
        return Err("it names more than 1024 targets");
    }
    let mut routes = Vec::with_capacity(records.len());
    for (source, target) in sources.iter().zip(targets.iter()) {
        // An output of the whole batch stands where its last record does.
        let source = if source == NO_INDEX { batch.len() - 1 } else { source as usize };
        let target = (target != NO_INDEX).then_some(target);
        if source >= batch.len() || target.is_some_and(|target| target as usize >= target_names.len()) {
            return Err("a source or a target is out of range");
        }
        routes.push(Route { offset: batch.offsets.get(source), timestamp: batch.timestamps.get(source), target });
    }
    Ok(Outputs { records, routes, target_names })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns one output for a batch of offsets 10 and 12.
    fn accept_one(sources: &[u32], targets: &[u32]) -> Result<Route, String> {
        let mut batch = Batch::default();
        for offset in [10, 12] {
            batch.offsets.push(offset);
            batch.timestamps.push(offset * 100);
        }
        let column = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
        let effects = wit::Effects {
            records: wit::BlobsResult { ends: column(&[1, 2, 2]), data: b"kv".to_vec() },
            sources: column(sources),
            targets: column(targets),
            target_names: vec!["audit".into()],
            rejections: Vec::new(),
            state: wit::StateWrites { entries: wit::BlobsResult { ends: vec![], data: vec![] }, expiries: vec![] },
        };
        accept(effects, &batch).map(|outputs| outputs.routes[0])
    }

    #[test]
    fn an_output_takes_its_sources_offset_and_timestamp() {
        assert_eq!(accept_one(&[0], &[0]), Ok(Route { offset: 10, timestamp: 1000, target: Some(0) }));
        assert_eq!(accept_one(&[NO_INDEX], &[NO_INDEX]), Ok(Route { offset: 12, timestamp: 1200, target: None }));
    }

    #[test]
    fn columns_that_do_not_fit_are_refused() {
        for (sources, targets) in [(&[2][..], &[0][..]), (&[0], &[1]), (&[], &[0]), (&[0], &[0, 0])] {
            assert!(accept_one(sources, targets).unwrap_err().contains("malformed"), "{sources:?} {targets:?}");
        }
    }
}
