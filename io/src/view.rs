//! Which bytes of a file a rank sees, and which of them an access touches.
//!
//! Nothing here lists a whole view: it is asked about one range at a time.

use std::ops::Range;

use ripstop::raw::{self, Buffer, Datatype, RunOrder, Runs};
use ripstop::{ErrorKind, Result};

use crate::error::ensure;

/// The length of the longest file.
const LIMIT: usize = isize::MAX as usize;

/// How numbers are stored in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// As in memory.
    Native,
    /// As the library likes, which is as in memory.
    Internal,
    /// In MPI's portable format.
    External32,
}

impl Representation {
    /// The one that MPI calls `name`.
    pub fn named(name: &str) -> Result<Self> {
        let all = [Self::Native, Self::Internal, Self::External32];
        all.into_iter().find(|it| it.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let text = format_args!("{name:?} is not native, internal or external32");
            raw::error(ErrorKind::Representation, text)
        })
    }

    /// Its name in MPI.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
        }
    }

    /// A type as it lies in a file.
    pub fn of(self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::External32 => {
                datatype.external().map_err(|it| raw::error(ErrorKind::Datatype, it))
            }
            _ => Ok(datatype.clone()),
        }
    }

    /// The bytes that one item takes in a file.
    pub(crate) fn size_of(self, datatype: &Datatype) -> usize {
        if self == Self::External32 { datatype.external_size() } else { datatype.size() }
    }
}

/// A rank's view of a file: from a displacement on, the data of one filetype after another.
#[derive(Clone)]
pub struct View {
    /// In bytes.
    pub displacement: usize,
    /// The unit of offsets.
    pub etype: Datatype,
    /// The pattern that is repeated.
    pub filetype: Datatype,
    /// How numbers are stored.
    pub representation: Representation,
    /// The filetype as it lies in the file.
    tile: Datatype,
    /// The etype's size in the file.
    unit: usize,
}

impl View {
    /// Checks what MPI asks of all views.
    pub fn new(
        displacement: usize,
        etype: Datatype,
        filetype: Datatype,
        representation: Representation,
    ) -> Result<Self> {
        let (tile, unit) = (representation.of(&filetype)?, representation.size_of(&etype));
        let size = tile.size();
        ensure!(
            size == 0 || size.is_multiple_of(unit),
            Datatype,
            "the filetype has {size} bytes, which are no whole number of etypes of {unit}"
        );
        // MPICH and Open MPI give these the class of any other failure of a file.
        ensure!(
            size == 0 || (tile.extent() >= 0 && tile.spread().order != RunOrder::Descending),
            Io,
            "the filetype's displacements decrease; sort them, and arrange the buffer to match"
        );
        let is_inside = displacement.checked_add_signed(tile.true_lower_bound()).is_some();
        ensure!(is_inside, Io, "the filetype reaches before the start of the file");
        Ok(Self { displacement, etype, filetype, representation, tile, unit })
    }

    /// Checks what MPI asks of the view of a file that may be written.
    pub(crate) fn check_for_writing(&self) -> Result<()> {
        ensure!(
            self.tile.size() == 0 || self.tile.spread().order == RunOrder::Ascending,
            Io,
            "the filetype overlaps itself, which it may only if the file is opened for reading alone"
        );
        Ok(())
    }

    /// The whole file, byte by byte.
    pub(crate) fn of_bytes() -> Self {
        let byte = Buffer::unused().datatype;
        Self::new(0, byte.clone(), byte.clone(), Representation::Native).expect("bytes are a view")
    }

    /// How many etypes a buffer's data takes.
    pub(crate) fn etypes_in(&self, buffer: &Buffer<'_>) -> Result<usize> {
        let (bytes, unit) =
            (buffer.count * self.representation.size_of(buffer.datatype), self.unit);
        ensure!(
            bytes.is_multiple_of(unit),
            Datatype,
            "the buffer has {bytes} bytes, which are no whole number of etypes of {unit}"
        );
        Ok(bytes.checked_div(unit).unwrap_or(0))
    }

    /// The bytes of so many etypes from this one on. A view with no data has none.
    pub(crate) fn footprint(&self, first: usize, etypes: usize) -> Result<Footprint> {
        let stream = match etypes == 0 || self.tile.size() == 0 {
            true => 0..0,
            false => self.stream(first, etypes)?,
        };
        Ok(Footprint::new(self.displacement, self.tile.part(stream)))
    }

    /// Where in the file an etype begins.
    pub(crate) fn offset_of(&self, etype: usize) -> Result<usize> {
        if self.tile.size() == 0 {
            return Ok(self.displacement);
        }
        let position = self.stream(etype, 1)?.start;
        Ok(self.displacement.wrapping_add_signed(self.tile.offset_of(position)))
    }

    /// The first etype that begins at or after `offset`.
    pub(crate) fn etype_at(&self, offset: usize) -> usize {
        let tiles = match self.tile.extent() {
            ..=0 => 1,
            extent => (offset + self.tile.true_lower_bound().unsigned_abs()) / extent as usize + 1,
        };
        let etypes = tiles.saturating_mul(self.tile.size().checked_div(self.unit).unwrap_or(0));
        first_that(etypes, |etype| self.offset_of(etype).ok().is_none_or(|at| at >= offset))
    }

    /// Where some etypes are in the view's stream, if a file can be long enough to hold them.
    fn stream(&self, first: usize, etypes: usize) -> Result<Range<usize>> {
        let tile = &self.tile;
        let end = first.saturating_add(etypes).saturating_mul(self.unit);
        let last_tile = ((end - 1) / tile.size()) as i128 * tile.extent() as i128;
        let reach = last_tile + tile.true_lower_bound() as i128 + tile.true_extent() as i128;
        ensure!(
            end <= LIMIT && self.displacement as i128 + reach <= LIMIT as i128,
            Argument,
            "offset {first} of this view lies beyond the end of any file"
        );
        Ok(first * self.unit..end)
    }
}

/// The bytes of a file that an access touches. A position counts those bytes alone.
#[derive(Clone)]
pub(crate) struct Footprint {
    origin: usize,
    layout: Datatype,
    pub(crate) run_count: usize,
    /// Whether each byte lies after the one before.
    pub(crate) ascends: bool,
}

impl Footprint {
    fn new(origin: usize, layout: Datatype) -> Self {
        let spread = layout.spread();
        Self {
            origin,
            layout,
            run_count: spread.runs,
            ascends: spread.order == RunOrder::Ascending,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.layout.size()
    }

    /// From its lowest byte to just past its highest.
    pub(crate) fn span(&self) -> Range<usize> {
        let start = self.origin.wrapping_add_signed(self.layout.true_lower_bound());
        start..start + self.layout.true_extent() as usize
    }

    pub(crate) fn part(&self, positions: Range<usize>) -> Self {
        Self::new(self.origin, self.layout.part(positions))
    }

    pub(crate) fn runs(&self, positions: Range<usize>) -> Vec<Runs> {
        self.layout.part(positions).runs(self.origin as isize)
    }

    /// `None` past its end.
    pub(crate) fn offset_of(&self, position: usize) -> Option<usize> {
        let inside = (position < self.len()).then(|| self.layout.offset_of(position))?;
        Some(self.origin.wrapping_add_signed(inside))
    }

    /// How many of its bytes lie before `offset`, if it ascends.
    pub(crate) fn before(&self, offset: usize) -> usize {
        match self.span() {
            span if offset <= span.start => 0,
            span if offset >= span.end => self.len(),
            _ => first_that(self.len(), |position| self.offset_of(position) >= Some(offset)),
        }
    }
}

/// The bytes of each run.
pub(crate) fn each_run(runs: &Runs) -> impl Iterator<Item = Range<usize>> + use<> {
    let Runs { offset, len, stride, count } = *runs;
    (0..count as isize)
        .map(move |index| (offset + index * stride) as usize)
        .map(move |it| it..it + len)
}

/// The first number below `end` for which `holds`, or else `end`. It holds for all later ones.
fn first_that(mut end: usize, holds: impl Fn(usize) -> bool) -> usize {
    let mut start = 0;
    while start < end {
        let middle = start.midpoint(end);
        if holds(middle) { end = middle } else { start = middle + 1 }
    }
    start
}
