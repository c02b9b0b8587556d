//! A plugin's own metrics. They are gathered here, and reach the host once for each call.

use std::cell::RefCell;

use crate::host;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub name: String,
    pub kind: Kind,
    pub labels: Vec<(String, String)>,
    pub value: f64,
}

thread_local! {
    /// Sorted by kind, name and labels.
    static TOTALS: RefCell<Vec<Sample>> = const { RefCell::new(Vec::new()) };
    static OBSERVATIONS: RefCell<Vec<Sample>> = const { RefCell::new(Vec::new()) };
}

/// Adds to a counter.
pub fn count(name: &str, labels: &[(&str, &str)], amount: f64) {
    update(Kind::Counter, name, labels, |total| total + amount);
}

/// Sets a gauge.
pub fn gauge(name: &str, labels: &[(&str, &str)], value: f64) {
    update(Kind::Gauge, name, labels, |_| value);
}

/// Adds a value to a histogram.
pub fn observe(name: &str, labels: &[(&str, &str)], value: f64) {
    OBSERVATIONS.with_borrow_mut(|samples| samples.push(sample(Kind::Histogram, name, labels, value)));
}

pub(crate) fn flush() {
    let mut samples = TOTALS.take();
    samples.extend(OBSERVATIONS.take());
    if !samples.is_empty() {
        host::report(samples);
    }
}

fn update(kind: Kind, name: &str, labels: &[(&str, &str)], change: impl FnOnce(f64) -> f64) {
    TOTALS.with_borrow_mut(|totals| {
        let found = totals.binary_search_by(|total| {
            let own_labels = total.labels.iter().map(|(name, value)| (&**name, &**value));
            (total.kind, &*total.name).cmp(&(kind, name)).then_with(|| own_labels.cmp(labels.iter().copied()))
        });
        match found {
            Ok(index) => totals[index].value = change(totals[index].value),
            Err(index) => totals.insert(index, sample(kind, name, labels, change(0.0))),
        }
    });
}

fn sample(kind: Kind, name: &str, labels: &[(&str, &str)], value: f64) -> Sample {
    let labels = labels.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
    Sample { name: name.to_owned(), kind, labels, value }
}
