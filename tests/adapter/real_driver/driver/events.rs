//! Where the driver's events block or leave stale data. An adapter has to steer clear of these.

use std::time::Duration;

use testkit::xe::{Hold, Recording};
use ur_l0_sys::ze::*;

use super::card::{Card, Event, FOREVER, NO_EVENT, finish};
use crate::real_driver::held::MUST_RETURN;
use crate::real_driver::{is_tiger_lake, needs_l3_flush};

on_real_driver! { with super::super::card::run =>
    a_wait_for_a_counter_based_event_waits_for_later_work_where_l3_needs_a_flush
    a_wait_for_an_ordinary_event_waits_for_nothing_later
    a_counter_based_event_is_complete_before_l3_is_flushed
    an_ordinary_event_is_complete_after_l3_is_flushed
    a_query_of_a_timed_counter_based_event_waits_for_the_kernel
}

/// A call that is known to block is given this long to prove that it doesn't.
pub const BLOCKS: Duration = Duration::from_millis(200);

fn poll(event: ze_event_handle_t) {
    while try_ze!(zeEventQueryStatus(event)) == ze_result_t::NOT_READY {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Waits for the event of a kernel that has ended, with a later kernel held: on the same list and
/// on another, for ever and for no time.
fn check_waits(card: &Card, kind: Event, blocks: bool) {
    let (list, other) = (card.list(), card.list());
    for (later, timeout) in [(list, FOREVER), (list, 0), (other, FOREVER), (other, 0)] {
        let (event, recording, hold) = (card.event(kind), Recording::start(), Hold::new(5));
        card.launch(list, 3, event);
        card.launch(later, 5, NO_EVENT);
        recording.kernel(5);
        assert!(recording.kernel(3).has_ended());
        let limit = if blocks { BLOCKS } else { MUST_RETURN };
        let (_, returned) = hold.during(limit, || try_ze!(zeEventHostSynchronize(event, timeout)));
        assert_eq!(returned, !blocks, "the same list: {}, a timeout of {timeout}", later == list);
        finish(later);
    }
}

fn a_wait_for_a_counter_based_event_waits_for_later_work_where_l3_needs_a_flush(card: &Card) {
    check_waits(card, Event::CounterBased, needs_l3_flush());
}

fn a_wait_for_an_ordinary_event_waits_for_nothing_later(card: &Card) {
    check_waits(card, Event::Ordinary, false);
}

/// Whether L3 has been flushed after a kernel, once a query says that its event is complete, and
/// then after a wait.
fn flushes(card: &Card, kind: Event) -> [bool; 2] {
    let (list, event, recording) = (card.list(), card.event(kind), Recording::start());
    // The driver flushes when it stops an idle ring. A list that waits keeps the ring busy.
    let mut gate = card.event(Event::Ordinary);
    let hold = Hold::new(3);
    card.launch(list, 3, event);
    ze!(zeCommandListAppendWaitOnEvents(list, 1, &mut gate));
    drop(hold);
    poll(event);
    let after_query = recording.kernel(3).is_flushed;
    ze!(zeEventHostSignal(gate));
    ze!(zeEventHostSynchronize(event, FOREVER));
    let after_wait = recording.kernel(3).is_flushed;
    finish(list);
    [after_query, after_wait]
}

/// Tiger Lake's walkers have no post-sync, so a `PIPE_CONTROL` signals there, and flushes.
fn a_counter_based_event_is_complete_before_l3_is_flushed(card: &Card) {
    assert_eq!(flushes(card, Event::CounterBased), [is_tiger_lake(), needs_l3_flush()]);
}

fn an_ordinary_event_is_complete_after_l3_is_flushed(card: &Card) {
    assert_eq!(flushes(card, Event::Ordinary), [needs_l3_flush(); 2]);
}

fn a_query_of_a_timed_counter_based_event_waits_for_the_kernel(card: &Card) {
    let list = card.list();
    let query = |list, kind, limit| {
        let (event, recording, hold) = (card.event(kind), Recording::start(), Hold::new(3));
        card.launch(list, 3, event);
        recording.kernel(3);
        let outcome = hold.during(limit, || try_ze!(zeEventQueryStatus(event)));
        finish(list);
        outcome
    };
    let pending = (ze_result_t::NOT_READY, true);
    assert_eq!(query(list, Event::CounterBased, MUST_RETURN), pending);
    assert_eq!(query(card.out_of_order_list(), Event::OrdinaryTimed, MUST_RETURN), pending);
    let (limit, expected) = if is_tiger_lake() {
        (MUST_RETURN, pending)
    } else {
        (BLOCKS, (ze_result_t::SUCCESS, false))
    };
    assert_eq!(query(list, Event::CounterBasedTimed, limit), expected);
}
