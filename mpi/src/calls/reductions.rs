//! Collectives that combine data.

#![allow(clippy::too_many_arguments, reason = "the standard fixes them")]

use ripstop::raw::{Collective, Operation, Reduction};

use super::collectives::{Role, is_in_place};
use super::data::Data;
use super::mode::Mode::{self, Immediate};
use super::prelude::*;

/// A reduction's arguments, checked.
struct Operands {
    /// `None` if in place.
    send: Option<*const u8>,
    receive: Data,
    operation: Operation,
}

impl Operands {
    /// Checks all but the buffers, of which a rank may use one, both or neither.
    #[inline(always)]
    fn new(
        comm: &Comm,
        send: *const u8,
        receive: *mut u8,
        count: i64,
        datatype: Handle<Type>,
        op: Handle<Op>,
    ) -> Result<Self> {
        let receive = Data::unchecked(receive, count, datatype)?;
        let operation = receive.operation(op, datatype)?;
        Ok(Self { send: (!is_in_place(comm, send)?).then_some(send), receive, operation })
    }

    #[inline]
    fn check_send(&self) -> Result {
        self.send.map_or(Ok(()), |send| self.receive.check(send))
    }

    #[inline]
    fn check_both(&mut self, comm: &Comm) -> Result {
        self.check_send()?;
        self.receive.check(self.receive.address)?;
        if self.send == Some(self.receive.address) {
            // Programs pass one variable for both, which other libraries happen to allow.
            ensure!(
                self.receive.count <= 1 || self.receive.address.is_null(),
                MPI_ERR_BUFFER,
                "the send and receive buffers are the same; pass MPI_IN_PLACE as the send buffer"
            );
            self.send = self.send.filter(|_| comm.raw.is_inter());
        }
        Ok(())
    }

    #[inline]
    fn reduction(&self) -> Reduction<'_> {
        let Data { address, count, ref datatype } = self.receive;
        let (send, operation) = (self.send, &self.operation);
        Reduction { send, receive: address, count, datatype: &datatype.layout, operation }
    }
}

#[inline(always)]
pub(crate) unsafe fn allreduce(
    send: *const u8,
    receive: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let mut operands = Operands::new(&comm, send, receive, count, datatype, op)?;
    operands.check_both(&comm)?;
    let collective = Collective::Allreduce(operands.reduction());
    // SAFETY: the program vouches for the buffers.
    unsafe {
        match mode {
            Immediate(request) => Request::issue(comm.raw.start(collective)?, Some(comm), request),
            _ => mode.call_quickly(comm, collective),
        }
    }
}

pub(crate) unsafe fn reduce(
    send: *const u8,
    receive: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
    root: c_int,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let Role { root, is_root, is_leaf } = Role::new(&comm, root)?;
    let (count, datatype, op) =
        if is_root || is_leaf { (count, datatype, op) } else { (0, MPI_INT, MPI_SUM) };
    let mut operands = Operands::new(&comm, send, receive, count, datatype, op)?;
    match (is_root, is_leaf) {
        (true, true) => operands.check_both(&comm)?,
        (true, false) => operands.receive.check(receive)?,
        (false, _) => {
            let sends = operands.send.is_some();
            ensure!(sends, MPI_ERR_BUFFER, "only the root may pass MPI_IN_PLACE");
            operands.check_send()?;
        }
    }
    // SAFETY: the program vouches for the buffers that this rank uses.
    unsafe { mode.call_quickly(comm, Collective::Reduce { data: operands.reduction(), root }) }
}

pub(crate) unsafe fn scan(
    send: *const u8,
    receive: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.intra()?;
    let mut operands = Operands::new(&comm, send, receive, count, datatype, op)?;
    operands.check_both(&comm)?;
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call(comm, Collective::Scan(operands.reduction())) }
}

pub(crate) unsafe fn exscan(
    send: *const u8,
    receive: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.intra()?;
    let mut operands = Operands::new(&comm, send, receive, count, datatype, op)?;
    if comm.raw.rank() == 0 && operands.send.is_some() {
        operands.check_send()?;
    } else {
        operands.check_both(&comm)?;
    }
    // SAFETY: the program vouches for the buffers that this rank uses.
    unsafe { mode.call(comm, Collective::Exscan(operands.reduction())) }
}

pub(crate) unsafe fn reduce_scatter_block(
    send: *const u8,
    receive: *mut u8,
    count: i64,
    datatype: Handle<Type>,
    op: Handle<Op>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    let mut operands = Operands::new(&comm, send, receive, count, datatype, op)?;
    operands.check_both(&comm)?;
    let data = operands.reduction();
    // SAFETY: the program vouches for the buffers.
    unsafe { mode.call_quickly(comm, Collective::ReduceScatter { data, counts: None }) }
}

pub(crate) unsafe fn reduce_scatter(
    send: *const u8,
    receive: *mut u8,
    counts: Array<impl Width>,
    datatype: Handle<Type>,
    op: Handle<Op>,
    comm: Handle<Comm>,
    mode: Mode,
) -> Result {
    let comm = comm.get()?;
    // SAFETY: the program passes a count for each rank of its own group.
    let counts = unsafe { counts.take(comm.raw.size()) }?.iter();
    let counts = counts.map(|count| argument::count(count.widen())).collect::<Result<Vec<_>>>()?;
    let total = counts.iter().fold(0, |total: i64, &count| total.saturating_add(count as i64));
    let mut operands = Operands::new(&comm, send, receive, total, datatype, op)?;
    if counts[comm.raw.rank()] == 0 && operands.send.is_some() {
        operands.check_send()?;
    } else {
        operands.check_both(&comm)?;
    }
    let data = operands.reduction();
    // SAFETY: the program vouches for the buffers that this rank uses.
    unsafe { mode.call(comm, Collective::ReduceScatter { data, counts: Some(&counts) }) }
}
