//! The collectives by which a file's ranks come to one view of a call, and to one result.

use std::sync::LazyLock;

use bytemuck::Pod;
use ripstop::raw::{
    self, Blocks, Buffer, Collective, Composite, Datatype, Element, Operation, Operator, Reduction,
    Root,
};
use ripstop::{Error, ErrorKind, Result};

use crate::error::{decode, encode};
use crate::storage::Site;

/// A file's ranks, in one collective call.
pub(crate) struct Ranks {
    pub(crate) call: Composite,
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

impl Ranks {
    /// Gives each rank its own `outcome` if all have succeeded, and else the lowest rank's error.
    pub(crate) async fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.least(outcome, &mut []).await
    }

    /// Like [`agree`](Self::agree), and makes each of `values` the least that any rank has.
    pub(crate) async fn least<T>(&self, outcome: Result<T>, values: &mut [usize]) -> Result<T> {
        static WORD: LazyLock<Datatype> = LazyLock::new(|| Datatype::basic(Element::U64, "u64"));
        let failed = if outcome.is_err() { self.rank } else { usize::MAX };
        let mut words = [&[failed], &*values].concat();
        let reducing = {
            let (receive, count) = (words.as_mut_ptr().cast(), words.len());
            let operation = &Operation::Predefined(Operator::Min);
            let data = Reduction { send: None, receive, count, datatype: &WORD, operation };
            // SAFETY: `words` is left alone until this has been awaited.
            unsafe { self.call.collective(Collective::Allreduce(data)) }
        };
        reducing.await?;
        values.copy_from_slice(&words[1..]);
        match words[0] {
            usize::MAX => outcome,
            failed => Err(self.hear(failed, outcome.err()).await?),
        }
    }

    /// Like [`agree`](Self::agree), and gives all ranks rank 0's `value`, which is whole words.
    pub(crate) async fn follow<T, V: Pod>(&self, outcome: Result<T>, value: &mut V) -> Result<T> {
        let words = bytemuck::cast_slice_mut(std::slice::from_mut(value));
        if self.rank != 0 {
            words.fill(usize::MAX);
        }
        self.least(outcome, words).await
    }

    /// Like [`agree`](Self::agree), and fails unless all ranks have the same `value` of `what`.
    pub(crate) async fn concur<T>(
        &self,
        site: &Site,
        outcome: Result<T>,
        what: &str,
        value: usize,
    ) -> Result<T> {
        let mut extremes = [value, !value];
        let result = self.least(outcome, &mut extremes).await?;
        if extremes[0] == !extremes[1] {
            return Ok(result);
        }
        let mut first = value;
        self.follow(Ok(()), &mut first).await?;
        self.agree(if value == first { Ok(result) } else { Err(dissent(site, what)) }).await
    }

    /// The error of the rank that has `failed`.
    async fn hear(&self, failed: usize, mine: Option<Error>) -> Result<Error> {
        let mut bytes = mine.as_ref().map(encode).unwrap_or_default();
        let mut len = [bytes.len()];
        self.bcast(&mut len, failed).await?;
        bytes.resize(len[0], 0);
        self.bcast(&mut bytes, failed).await?;
        Ok(decode(&bytes))
    }

    async fn bcast<T: Pod>(&self, values: &mut [T], root: usize) -> Result<()> {
        let root = Root::Rank(root);
        // SAFETY: the slice is borrowed until this has been awaited, and any bytes are valid in it.
        let sending =
            unsafe { self.call.collective(Collective::Bcast { buffer: written(values), root }) };
        sending.await
    }

    pub(crate) async fn allgather<T: Pod>(&self, mine: T) -> Result<Vec<T>> {
        let mut all = vec![mine; self.size];
        let gathering = {
            let receive = Blocks::Uniform(first_of(&mut all));
            // SAFETY: `all` is left alone until this has been awaited, and any bytes are valid in it.
            unsafe { self.call.collective(Collective::Allgather { send: None, receive }) }
        };
        gathering.await.map(|()| all)
    }

    /// Sends each rank its value, and gives those that come back.
    pub(crate) async fn alltoall<T: Pod>(&self, mut values: Vec<T>) -> Result<Vec<T>> {
        let mut received = values.clone();
        let exchanging = {
            let [send, receive] = [&mut values, &mut received].map(|it| first_of(it));
            // SAFETY: both are left alone until this has been awaited, and any bytes are valid.
            unsafe { self.exchange(Blocks::Uniform(send), Blocks::Uniform(receive)) }
        };
        exchanging.await.map(|()| received)
    }

    /// Sends each rank its list, and gives the lists of these lengths that come back.
    pub(crate) async fn alltoall_lists<T: Pod>(
        &self,
        mut lists: Vec<Vec<T>>,
        lengths: Vec<usize>,
    ) -> Result<Vec<Vec<T>>> {
        let mut received = Vec::from_iter(lengths.into_iter().map(|len| vec![T::zeroed(); len]));
        let exchanging = {
            let [send, receive] = [&mut lists, &mut received]
                .map(|lists| Vec::from_iter(lists.iter_mut().map(|it| written(it))));
            // SAFETY: both are left alone until this has been awaited, and any bytes are valid.
            unsafe { self.exchange(Blocks::Varying(&send), Blocks::Varying(&receive)) }
        };
        exchanging.await.map(|()| received)
    }

    /// # Safety
    /// The buffers are lent until the result has been awaited or dropped.
    pub(crate) unsafe fn exchange(
        &self,
        send: Blocks<'_>,
        receive: Blocks<'_>,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        // SAFETY: the caller's promise is the same.
        unsafe { self.call.collective(Collective::Alltoall { send: Some(send), receive }) }
    }
}

/// The error of a rank that has not passed what its communicator's first rank has.
pub(crate) fn dissent(site: &Site, what: &str) -> Error {
    let text = format_args!("all ranks must pass the same {what}, but its own is not the first's");
    site.claim(raw::error(ErrorKind::Mismatch, text))
}

fn written<T: Pod>(values: &mut [T]) -> Buffer<'static> {
    Buffer::of_bytes(values.as_mut_ptr().cast(), size_of_val(values))
}

/// The first of one block for each rank.
fn first_of<T: Pod>(values: &mut [T]) -> Buffer<'static> {
    Buffer { count: size_of::<T>(), ..written(values) }
}
