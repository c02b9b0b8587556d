//! Transactions that are interrupted at their worst moments.

use std::sync::Arc;

use crate::support::proxy::Trap;
use crate::support::{Broker, Proxy, Setup, Sidecar, Topic, api, kafka, proxy, until};

/// An exactly-once copy behind a proxy, which has committed the record "first".
struct Copier {
    input: Topic<'static>,
    output: Topic<'static>,
    setup: Setup,
    sidecar: Sidecar,
    proxy: Proxy,
}

impl Copier {
    fn start(transaction_timeout_ms: &str) -> Self {
        let (input, output, proxy) = (kafka().topic("in", 1), kafka().topic("out", 1), proxy());
        // From `latest`, a replica that took an unreadable commit for none would skip records.
        let setup = Setup::reading(&input).to(&output).with("start = 'latest'");
        let setup = setup.property("session.timeout.ms", "3000").property("heartbeat.interval.ms", "200");
        let setup = setup.property("transaction.timeout.ms", transaction_timeout_ms);
        let copier = Self { sidecar: setup.start_behind(&proxy), input, output, setup, proxy };
        copier.input.wait_until_consumed(&copier.setup.group);
        copier.copy("first");
        copier
    }

    #[track_caller]
    fn copy(&self, value: &str) {
        self.input.write(0, [value]);
        self.input.wait_until_consumed(&self.setup.group);
    }

    /// The transaction has its output and its offsets. Returns its commit, which has not reached the broker.
    fn kill_in_a_commit(&mut self) -> Arc<Trap> {
        let commit = self.proxy.delay_next(api::END_TXN);
        self.input.write(0, ["interrupted"]);
        commit.wait_until_caught();
        self.sidecar.kill();
        commit
    }

    #[track_caller]
    fn assert_copied_once(&self) {
        self.copy("last");
        assert_eq!(self.output.values(), self.input.values());
        self.sidecar.assert_unharmed();
    }
}

/// Longer than a test waits, so only the sidecar can end the transaction.
const NEVER: &str = "600000";

#[test]
fn a_restart_on_the_same_volume_ends_the_transaction_that_holds_its_offsets() {
    let mut copier = Copier::start(NEVER);
    copier.kill_in_a_commit();
    copier.sidecar.restart();
    copier.assert_copied_once();
}

#[test]
fn an_heir_waits_for_the_transaction_that_holds_its_offsets_and_follows_its_outcome() {
    let mut copier = Copier::start(NEVER);
    let commit = copier.kill_in_a_commit();
    copier.input.write(0, ["meanwhile"]);
    copier.sidecar = copier.setup.start();
    copier.sidecar.wait_for_log("waiting to read its offsets");
    assert_eq!(copier.input.committed(&copier.setup.group), [1]);
    commit.release();
    copier.assert_copied_once();
}

#[test]
fn an_heir_goes_over_the_records_of_a_transaction_that_expired_with_its_offsets_sent() {
    let mut copier = Copier::start("6000");
    copier.kill_in_a_commit();
    copier.sidecar = copier.setup.start();
    copier.assert_copied_once();
}

#[test]
fn a_commit_that_the_ledger_never_heard_of_is_not_repeated_after_a_restart() {
    let mut copier = Copier::start(NEVER);
    let commit = copier.kill_in_a_commit();
    commit.release();
    copier.input.wait_until_consumed(&copier.setup.group);
    copier.sidecar.restart();
    copier.assert_copied_once();
}

#[test]
fn a_commit_whose_reply_is_lost_is_not_repeated() {
    let copier = Copier::start("8000");
    let commit = copier.proxy.drop_next_reply(api::END_TXN);
    copier.copy("answered at the second attempt");
    commit.wait_until_answered();
    copier.copy("between");

    // Now the retry never arrives either, so only the group's commit tells the outcome.
    let commit = copier.proxy.drop_next_reply(api::END_TXN);
    let retry = copier.proxy.delay_next(api::END_TXN);
    copier.copy("never answered");
    commit.wait_until_answered();
    retry.wait_until_caught();
    copier.assert_copied_once();
}

#[test]
fn a_commit_that_arrives_after_its_own_retry_does_not_end_the_next_transaction() {
    let mut copier = Copier::start(NEVER);
    let late = copier.proxy.hold_next(api::END_TXN);
    copier.copy("committed by the retry");
    assert!(late.has_caught());

    // The next transaction has its output but not its offsets when the late commit arrives.
    let offsets = copier.proxy.delay_next(api::ADD_OFFSETS_TO_TXN);
    copier.input.write(0, ["in the next transaction"]);
    offsets.wait_until_caught();
    late.release();
    copier.sidecar.kill();
    copier.sidecar.restart();
    copier.assert_copied_once();
}

#[test]
fn records_flow_after_an_idle_spell_in_which_the_broker_forgot_the_producer() {
    let forgetful = [
        "transactional.id.expiration.ms=2000",
        "transaction.remove.expired.transaction.cleanup.interval.ms=200",
        "producer.id.expiration.ms=1000",
        "producer.id.expiration.check.interval.ms=200",
    ];
    let broker = Broker::start(&[], &forgetful);
    let (input, output) = (broker.topic("in", 1), broker.topic("out", 1));
    let setups = [Setup::reading(&input).to(&output), Setup::reading(&input).to(&output).at_least_once()];
    let sidecar = setups[0].clone().and(&setups[1]).start();
    let copy = |value| {
        input.write(0, [value]);
        setups.iter().for_each(|setup| input.wait_until_consumed(&setup.group));
    };
    copy("before");
    until("the id has expired", || !broker.tool("TransactionsCommand", &["list"], "").contains(&setups[0].group));
    copy("after");
    assert_eq!(output.values(), ["before", "before", "after", "after"]);
    sidecar.assert_unharmed();
}
