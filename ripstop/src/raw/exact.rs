//! Sums that do not depend on how their terms are spread over the ranks.

use std::sync::LazyLock;

use ripstop_ops::{Element, ExactSum, Operator};

use crate::Result;
use crate::arguments::{Collective, Reduction};
use crate::datatype::Datatype;
use crate::engine::Communicator;
use crate::operation::Operation;

impl Communicator {
    /// An empty sum, on the instruction set that the settings chose.
    pub fn new_exact_sum(&self) -> ExactSum {
        ExactSum::with_isa(self.inner.process().kernels.isa()).expect("the engine runs on it")
    }

    /// The total of all ranks' sums, by one small allreduce of integers.
    pub fn combine_exact(&self, mine: &ExactSum) -> Result<ExactSum> {
        static WORD: LazyLock<Datatype> =
            LazyLock::new(|| Datatype::basic(Element::I64, "words of an exact sum"));
        let (mine, mut total) = (mine.words(), [0; ExactSum::WORDS]);
        let data = Reduction {
            send: Some(mine.as_ptr().cast()),
            receive: total.as_mut_ptr().cast(),
            count: ExactSum::WORDS,
            datatype: &WORD,
            operation: &Operation::Predefined(Operator::Sum),
        };
        // SAFETY: both arrays hold that many words, and outlive the call.
        unsafe { self.run(Collective::Allreduce(data)) }?;
        Ok(ExactSum::from_words(total))
    }
}
