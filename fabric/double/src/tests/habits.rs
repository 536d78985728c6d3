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
    let ordered = query(EFA, |hints| unsafe { (*hints.tx_attr).msg_order |= FI_ORDER_SAS >> 1 });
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
fn a_device_answers_a_read_that_has_the_provider_s_key_and_an_address_in_the_region() {
    let ((a, b), source, copy) = (efa_pair(), bytes(8, 1), bytes(8, 0));
    let (address, key) =
        (source.addr() as u64, unsafe { (*b.register(source, FI_REMOTE_READ)).key });
    // Only the first waits for the peer to poll.
    retry(|| a.try_read(bytes(8, 0), address, key));
    assert!(a.drain().is_empty() && b.drain().is_empty() && a.wait().is_ok());
    for (address, key) in [(address, 7), (0, key), (address + 1, key)] {
        retry(|| a.try_read(bytes(8, 0), address, key));
        assert!(a.wait().is_err() && a.error().err != 0);
    }
    retry(|| a.try_read(copy, address, key));
    assert!(a.wait().is_ok() && first_byte(copy) == 1);
}

#[test]
fn without_a_device_a_read_takes_an_offset_and_waits_for_its_peer_to_poll() {
    let ((a, b), copy) = (pair(TCP, |_| {}), bytes(8, 0));
    b.register(bytes(8, 1), FI_REMOTE_READ);
    retry(|| a.try_read(copy, 0, 7));
    assert_eq!([a, b, a].map(|end| end.drain().len()), [0, 0, 1]);
    assert_eq!(first_byte(copy), 1);
}

#[test]
fn cxi_has_no_key_for_a_region_until_it_is_bound_and_enabled() {
    let (a, _) = pair(CXI, |_| {});
    let region = a.register(bytes(8, 1), FI_REMOTE_READ);
    let enable = || call!(region.cast::<fid>(), ops.control(FI_ENABLE, null_mut()));
    assert_eq!((enable(), unsafe { (*region).key }), (-FI_EINVAL, !0));
    call!(region.cast::<fid>(), ops.bind(a.endpoint.cast(), 0));
    assert!(enable() == 0 && unsafe { (*region).key } != !0);
}

#[test]
fn efa_cannot_register_read_only_memory() {
    let (start, domain) = (page(libc::PROT_READ).cast(), efa_pair().0.domain);
    let code =
        call!(domain, mr.reg(start, 1, FI_REMOTE_READ, 0, 0, 0, &mut null_mut(), null_mut()));
    assert_eq!(code, -libc::EFAULT);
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
