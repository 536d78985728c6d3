//! What the double does to a program that keeps the rules.

use super::*;

fn first_byte(buffer: *mut [u8]) -> u8 {
    unsafe { (*buffer)[0] }
}

/// Sends bytes 0 to 7 as messages, and returns them in the order of matching and of completion.
fn orders(a: End, b: End) -> (Vec<u8>, Vec<u8>) {
    let buffers: Vec<_> = (0..8).map(|_| bytes(1, 0)).collect();
    let contexts: Vec<_> = buffers.iter().map(|&buffer| b.receive(buffer)).collect();
    (0..8).for_each(|byte| _ = a.send(bytes(1, byte)));
    a.drain();
    let place = |entry: &fi_cq_data_entry| contexts.iter().position(|&c| c == entry.op_context);
    let completed = b.drain().iter().map(|entry| place(entry).unwrap() as u8).collect();
    (buffers.into_iter().map(first_byte).collect(), completed)
}

#[test]
fn completions_are_shuffled_and_so_are_messages_unless_order_is_asked_for() {
    let (a, b) = efa_pair();
    let (matched, completed) = orders(a, b);
    assert_eq!(matched, [0, 1, 2, 3, 4, 5, 6, 7]);
    assert!(completed.len() == 8 && !completed.is_sorted());
    let (a, b) = pair(EFA, |hints| unsafe { (*hints.rx_attr).msg_order = 0 });
    assert!(!orders(a, b).0.is_sorted());
}

#[test]
fn what_it_does_not_have_is_not_offered() {
    const TAGGED: u64 = 1 << 3;
    assert_eq!(query(EFA, |hints| hints.caps |= TAGGED).err(), Some(-FI_ENODATA));
    let ordered = query(EFA, |hints| unsafe { (*hints.tx_attr).msg_order |= FI_ORDER_SAW });
    assert_eq!(ordered.err(), Some(-FI_ENODATA));
    let offsets = query(VERBS, |hints| unsafe { (*hints.domain_attr).mr_mode = 0 });
    assert_eq!(offsets.err(), Some(-FI_ENODATA));
}

#[test]
fn nothing_moves_until_both_poll_and_a_buffer_is_poison_until_then() {
    let ((a, b), buffer) = (efa_pair(), bytes(1, 0));
    b.receive(buffer);
    retry(|| call!(a.endpoint, msg.inject(bytes(1, 5).cast(), 1, PEER)));
    assert!(b.drain().is_empty());
    assert!(a.drain().is_empty(), "an inject has no completion");
    assert_eq!(first_byte(buffer), 0xdb);
    assert_eq!((b.drain().len(), first_byte(buffer)), (1, 5));
}

#[test]
fn verbs_connects_first_and_completes_a_send_only_once_it_is_matched() {
    let (a, b) = pair(VERBS, |_| {});
    for _ in 0..EVER {
        assert_eq!(a.try_send(bytes(1, 0), null_mut(), context()), AGAIN);
        assert!(a.read().is_err());
    }
    _ = (b.drain(), a.drain());
    a.send(bytes(1, 0));
    assert_eq!([a, b, a].map(|end| end.drain().len()), [0, 0, 0]);
    b.receive(bytes(1, 0));
    assert_eq!([b, a].map(|end| end.drain().len()), [1, 1]);
}

#[test]
fn a_write_needs_the_provider_s_key_and_an_address_in_the_region() {
    let ((a, b), target) = (efa_pair(), bytes(8, 0));
    let (address, key) =
        (target.addr() as u64, unsafe { (*b.register(target, FI_REMOTE_WRITE)).key });
    for (address, key) in [(address, 7), (0, key), (address + 1, key)] {
        retry(|| a.try_write(bytes(8, 1), address, key, 0));
        _ = (a.drain(), b.drain());
        assert_ne!(a.error().err, 0);
    }
    assert_eq!(first_byte(target), 0);
    retry(|| a.try_write(bytes(8, 1), address, key, 42));
    a.drain();
    assert_eq!((b.drain()[0].data, first_byte(target)), (42, 1));
}

#[test]
fn writes_overtake_each_other_but_not_an_unmatched_message() {
    let ((a, b), target) = (efa_pair(), bytes(1, 0));
    let key = unsafe { (*b.register(target, FI_REMOTE_WRITE)).key };
    a.send(bytes(1, 0));
    a.drain();
    (1..=8).for_each(|byte| retry(|| a.try_write(bytes(1, byte), target.addr() as u64, key, 0)));
    assert_eq!([a, b].map(|end| end.drain().len()), [0, 0]);
    b.receive(bytes(1, 0));
    assert_eq!(b.drain().len(), 9);
    assert_ne!(first_byte(target), 8);
}

#[test]
fn efa_never_writes_from_read_only_memory() {
    let ((a, _), source) = (efa_pair(), page(libc::PROT_READ));
    assert!((0..EVER).all(|_| a.try_write(source, 0, 0, 0) == AGAIN));
}

#[test]
fn truncation_and_cancelling_are_errors_of_the_receive() {
    let (a, b) = efa_pair();
    let short = b.receive(bytes(1, 0));
    a.send(bytes(2, 0));
    assert_eq!(a.drain().len(), 1);
    let error = b.error();
    assert_eq!((error.op_context, error.err, error.len, error.olen), (short, FI_ETRUNC, 0, 0));

    let unmatched = b.receive(bytes(1, 0));
    assert_eq!([context(), unmatched].map(|c| call!(b.endpoint, ops.cancel(c))), [0, 0]);
    let error = b.error();
    assert_eq!((error.op_context, error.err), (unmatched, FI_ECANCELED));
}

#[test]
fn a_dead_peer_is_silent_and_closing_ends_what_was_pending() {
    let (a, b) = efa_pair();
    a.send(bytes(1, 0));
    close(b.endpoint);
    assert!((0..EVER).all(|_| a.read().err() == Some(AGAIN)));
    assert!((0..EVER).all(|_| a.try_send(bytes(1, 0), null_mut(), context()) == AGAIN));
    close(a.endpoint);
    assert_eq!(a.read().err(), Some(AGAIN));
    close(a.queue);
}
