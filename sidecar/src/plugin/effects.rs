//! Checks what a guest returned. None of it is trusted.

use pillion_sdk::packed::{Blobs, Column, NO_INDEX, Records, Writes};

use super::bindings::pillion::plugin::types as wit;
use super::instance::{Call, Needs};
use crate::letter::{Cause, Kind};
use crate::logging::one_line;
use crate::record::{Outputs, Route};

const MAX_TARGETS: usize = 1024;

/// What a call that returned has done.
#[derive(Debug, Default)]
pub struct Effects {
    pub outputs: Outputs,
    /// By their rising index in the batch. None of them has an output.
    pub rejections: Vec<(usize, Cause)>,
    pub writes: Writes,
}

impl Effects {
    /// For a batch of one record.
    pub fn rejecting(cause: Cause) -> Self {
        Self { rejections: vec![(0, cause)], ..Self::default() }
    }
}

/// The error says why the call counts for nothing, in words that follow "the plugin".
pub fn accept(effects: wit::Effects, call: Call<'_>, needs: Needs) -> Result<Effects, String> {
    if !needs.state && !effects.state.entries.ends.is_empty() {
        return Err("wrote state, though it did not ask for any".into());
    }
    let unpacked = match call {
        Call::Handle(_, batch) => {
            let place = |index| (batch.offsets.get(index), batch.timestamps.get(index));
            // An output of the whole batch stands where its last record does.
            unpack(effects, batch.len(), |source| place(source.unwrap_or(batch.len() - 1)))
        }
        Call::Tick(_, at) => unpack(effects, 0, |_| (at.offset, at.timestamp)),
    };
    unpacked.map_err(|flaw| format!("returned malformed output: {flaw}"))
}

/// `place` gives the offset and the timestamp for a source among the `inputs`, or for none.
fn unpack(
    mut effects: wit::Effects,
    inputs: usize,
    place: impl Fn(Option<usize>) -> (i64, i64),
) -> Result<Effects, &'static str> {
    effects.rejections.sort_by_key(|rejection| rejection.source);
    effects.rejections.dedup_by_key(|rejection| rejection.source);
    let mut rejected = vec![false; inputs];
    for rejection in &effects.rejections {
        *rejected.get_mut(rejection.source as usize).ok_or("it rejects a record that is not in the batch")? = true;
    }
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
        if rejected.get(source as usize) == Some(&true) {
            return Err("a rejected record has an output");
        }
        let source = (source != NO_INDEX).then_some(source as usize);
        let target = (target != NO_INDEX).then_some(target);
        if source >= Some(inputs) || target.is_some_and(|target| target as usize >= target_names.len()) {
            return Err("a source or a target is out of range");
        }
        let (offset, timestamp) = place(source);
        routes.push(Route { offset, timestamp, target });
    }
    let rejections = effects.rejections.iter().map(|wit::Rejection { source, reason }| {
        (*source as usize, Cause::new(Kind::Rejected, ["the plugin rejected the record: ", &one_line(reason)].concat()))
    });
    Ok(Effects {
        outputs: Outputs { records, routes, target_names, ..Outputs::default() },
        rejections: rejections.collect(),
        writes: writes(effects.state)?,
    })
}

fn writes(wit::StateWrites { entries, lifetimes }: wit::StateWrites) -> Result<Writes, &'static str> {
    let (entries, lifetimes) = (Blobs::from_parts(entries.ends, entries.data), Column::from_bytes(lifetimes));
    entries.check(2)?;
    if !lifetimes.holds(entries.len() / 2) {
        return Err("the lifetimes do not match the state writes in number");
    }
    Ok(Writes { entries, lifetimes })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::record::{Batch, Partition};

    /// For a batch of offsets 10 and 12.
    fn accept_parts(ends: &[u32], sources: &[u32], targets: &[u32], rejected: &[u32]) -> Result<Effects, String> {
        let mut batch = Batch::default();
        for offset in [10, 12] {
            batch.offsets.push(offset);
            batch.timestamps.push(offset * 100);
        }
        let column = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
        let effects = wit::Effects {
            records: wit::BlobsResult { ends: column(ends), data: b"kv".to_vec() },
            sources: column(sources),
            targets: column(targets),
            target_names: vec!["audit".into()],
            rejections: rejected.iter().map(|&source| wit::Rejection { source, reason: "no".into() }).collect(),
            state: wit::StateWrites { entries: wit::BlobsResult { ends: vec![], data: vec![] }, lifetimes: vec![] },
        };
        accept(effects, Call::Handle(&Partition::new("orders", 0), &batch), Needs::default())
    }

    fn accept_one(sources: &[u32], targets: &[u32]) -> Result<Route, String> {
        accept_parts(&[1, 2, 2], sources, targets, &[]).map(|effects| effects.outputs.routes[0])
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

    #[test]
    fn spans_and_indexes_that_overlap_or_are_huge_are_refused_and_the_rest_can_be_used() {
        let mut accepted = 0;
        for seed in 0..20_000 {
            let mut rng = Rng::with_seed(seed);
            let mut damage = |sound: &[u32]| {
                let odd = [0, 1, 2, 3, 1 << 31, (1 << 31) + 2, (1 << 31) - 1, NO_INDEX];
                let mut numbers = sound.to_vec();
                numbers.iter_mut().for_each(|it| *it = if rng.u8(..8) == 0 { rng.choice(odd).unwrap() } else { *it });
                numbers.resize(rng.choice([0, 7].into_iter().chain([sound.len(); 20]).collect::<Vec<_>>()).unwrap(), 2);
                numbers
            };
            let (sources, rejected) = (damage(&[0, NO_INDEX]), damage(&[1, 1]));
            let Ok(effects) = accept_parts(&damage(&[1, 1, 1, 1, 2, 2]), &sources, &damage(&[0, NO_INDEX]), &rejected)
            else {
                continue;
            };
            accepted += 1;
            let (outputs, mut bytes) = (effects.outputs, Vec::<u8>::new());
            for (index, route) in outputs.routes.iter().enumerate() {
                assert!([10, 12].contains(&route.offset) && outputs.target_name(route).is_none_or(|it| it == "audit"));
                bytes.extend(outputs.records.key(index).into_iter().chain(outputs.records.value(index)).flatten());
            }
            assert_eq!(bytes, b"kv", "seed {seed}");
            let indexes = Vec::from_iter(effects.rejections.iter().map(|&(index, _)| index as u32));
            assert_eq!(indexes, Vec::from_iter((0..2).filter(|index| rejected.contains(index))), "seed {seed}");
            assert!(rejected.iter().all(|index| *index < 2 && !sources.contains(index)), "seed {seed}");
        }
        assert!((1000..10_000).contains(&accepted), "{accepted}");
    }
}
