//! Each test breaks one rule, in a copy of this process, and expects to be stopped for it.

use std::process::Command;

use super::*;
use crate::objects::{Domain, Handle};

const BREAKING: &str = "RIPSTOP_TEST_BREAKING";

fn stops(rule: u32, mistake: impl FnOnce()) {
    if std::env::var_os(BREAKING).is_some() {
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
        return mistake();
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut copy = Command::new(std::env::current_exe().unwrap());
    let output = copy.args(["--exact", &test]).env(BREAKING, "1").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "the mistake went unnoticed");
    assert!(said.starts_with(&format!("libfabric double: rule {rule}: ")), "{said}");
}

macro_rules! mistakes {
    ($($name:ident breaks $rule:literal: $mistake:expr;)*) => {
        $(#[test] fn $name() { stops($rule, || { $mistake; }) })*
    };
}

mistakes! {
    a_read_that_was_not_asked_for breaks 1:
        pair(EFA, |hints| hints.caps &= !FI_READ).0.try_read(bytes(1, 0), 0, 0);
    a_receive_that_names_its_source breaks 1:
        call!(efa_pair().0.endpoint, msg.recv(null_mut(), 0, null_mut(), PEER, context()));
    a_large_inject breaks 2:
        call!(efa_pair().0.endpoint, msg.inject(bytes(65, 0).cast(), 65, PEER));
    a_large_message breaks 2: efa_pair().0.send(bytes(crate::profile::MESSAGE_BYTES + 1, 0));
    an_address_map breaks 3: {
        let mut map = fi_av_attr { type_: FI_AV_MAP, ..Default::default() };
        call!(efa_pair().0.domain, ops.av_open(&mut map, &mut null_mut(), null_mut()))
    };
    a_send_to_no_known_address breaks 3: End::new(EFA, |_| {}).send(bytes(1, 0));
    a_peer_that_was_not_inserted breaks 3: {
        let (a, b) = (End::new(EFA, |_| {}), End::new(EFA, |_| {}));
        a.learn(b);
        a.send(bytes(1, 0));
        (a.drain(), b.drain())
    };
    efa_without_an_event_queue breaks 4: End::unfinished(EFA, |_| {}).enable();
    offering_efa_a_prefix breaks 4: query(EFA, |hints| hints.mode = FI_MSG_PREFIX).ok();
    a_missing_descriptor breaks 5: {
        let (a, _) = pair(EFA, |hints| unsafe { (*hints.domain_attr).mr_mode |= FI_MR_LOCAL });
        a.send(bytes(1, 0))
    };
    a_descriptor_of_other_memory breaks 6: {
        let (a, _) = efa_pair();
        let descriptor = unsafe { (*a.register(bytes(8, 0), FI_SEND)).mem_desc };
        retry(|| a.try_send(bytes(8, 0), descriptor, context()))
    };
    sending_from_a_region_for_receiving breaks 7: {
        let (a, buffer) = (efa_pair().0, bytes(8, 0));
        let descriptor = unsafe { (*a.register(buffer, FI_RECV)).mem_desc };
        retry(|| a.try_send(buffer, descriptor, context()))
    };
    a_key_that_is_in_use breaks 8: {
        let (a, _) = pair(TCP, |_| {});
        (0..2).for_each(|_| _ = a.register(bytes(8, 0), FI_REMOTE_READ))
    };
    closing_a_region_in_use breaks 10: {
        let (a, buffer) = (efa_pair().0, bytes(8, 0));
        let region = a.register(buffer, FI_SEND);
        retry(|| a.try_send(buffer, unsafe { (*region).mem_desc }, context()));
        close(region)
    };
    unmapping_a_region breaks 10: {
        let buffer = page(libc::PROT_READ | libc::PROT_WRITE);
        let region = pair(TCP, |_| {}).0.register(buffer, FI_SEND);
        unsafe { libc::munmap(buffer.cast(), buffer.len()) };
        close(region)
    };
    changing_a_send_buffer breaks 11: {
        let (a, buffer) = (efa_pair().0, bytes(8, 0));
        a.send(buffer);
        unsafe { (*buffer)[7] = 1 };
        a.drain()
    };
    changing_a_receive_buffer breaks 11: {
        let ((a, b), buffer) = (efa_pair(), bytes(8, 0));
        b.receive(buffer);
        unsafe { (*buffer)[7] = 1 };
        a.send(bytes(1, 0));
        (a.drain(), b.drain())
    };
    a_null_context breaks 12: {
        let (a, _) = efa_pair();
        retry(|| a.try_send(bytes(1, 0), null_mut(), null_mut()))
    };
    a_shared_context breaks 12: {
        let (a, _) = efa_pair();
        let first = a.send(bytes(1, 0));
        retry(|| a.try_send(bytes(1, 0), null_mut(), first))
    };
    changing_a_context breaks 12: {
        let (a, _) = efa_pair();
        unsafe { *a.send(bytes(1, 0)).cast::<u8>().add(63) = 0 };
        a.drain()
    };
    a_second_thread breaks 15: {
        let (a, _) = efa_pair();
        // This thread stands still inside the domain, as if in the middle of a call.
        let _inside = unsafe { Handle::<fid_domain, Domain>::state(a.domain) }.enter();
        let queue = a.queue.expose_provenance();
        let read = move || call!(queue as *mut fid_cq, ops.read(null_mut(), 0));
        std::thread::spawn(read).join().ok()
    };
    more_operations_than_completions breaks 21: {
        let (a, _) = efa_pair();
        (0..33).for_each(|_| _ = a.receive(bytes(1, 0)))
    };
    a_flood_of_unmatched_messages breaks 23: {
        let (a, b) = pair(TCP, |_| {});
        for _ in 0..=crate::profile::QUEUE_DEPTH {
            a.send(bytes(1, 0));
            _ = (a.drain(), b.drain());
        }
    };
    reading_an_error_without_a_buffer breaks 24:
        call!(efa_pair().0.queue, ops.readerr(&mut Default::default(), 0));
    closing_a_queue_before_its_endpoint breaks 30: close(efa_pair().0.queue);
    closing_an_endpoint_before_its_region breaks 30: {
        let (a, _) = pair(CXI, |_| {});
        call!(a.register(bytes(8, 0), FI_REMOTE_READ).cast::<fid>(), ops.bind(a.endpoint.cast(), 0));
        close(a.endpoint)
    };
    closing_a_domain_before_its_table breaks 30: {
        let (a, _) = efa_pair();
        close(a.endpoint);
        close(a.queue);
        close(a.domain)
    };
}
