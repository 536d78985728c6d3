//! Datatypes: where an item's data lies in memory, and in what order it travels.
//!
//! An **item** is one instance of a type; consecutive items lie one extent apart. The **packed
//! stream** is the data of consecutive items, in the order of the type map, with no gaps.

mod arrays;
mod basic;
mod constructor;
mod contents;
mod copy;
mod external;
mod layout;
mod moves;
mod note;
mod program;
mod runs;
mod signature;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use ripstop_ops::Element;

pub use arrays::{ArrayOrder, DistributedAxis, Distribution, SubarrayAxis};
pub use basic::FortranKind;
pub use constructor::{Block, Constructor};
pub use contents::{Combiner, Contents, Integer};
use copy::Piece;
use layout::{Bounds, Layout};
use moves::{Pack, Unpack};
pub use runs::{RunOrder, Runs, Spread};
use signature::Signature;

/// A description of data in memory: a basic element, or any arrangement of other datatypes that MPI
/// can express.
///
/// A type takes memory in proportion to its description, not its data, and is cheap to clone.
///
/// ```
/// use ripstop::raw::{Constructor, Datatype, Element};
///
/// // A column of a 1000 x 1000 matrix of doubles.
/// let item = Datatype::basic(Element::F64, "f64");
/// let column = Datatype::new(Constructor::Vector { count: 1000, length: 1, stride: 1000, item })?;
/// assert_eq!(column.size(), 8000);
/// # Ok::<(), ripstop::raw::DatatypeError>(())
/// ```
#[derive(Clone)]
pub struct Datatype(Arc<Definition>);

struct Definition {
    layout: Layout,
    bounds: Bounds,
    /// The most items that form one run of bytes.
    contiguous_items: usize,
    signature: Signature,
    name: &'static str,
    origin: Origin,
    /// A hash of its [note](Datatype::noted), or 0.
    note: u64,
}

enum Origin {
    Named,
    Fortran(FortranKind),
    Derived { constructor: Constructor, depth: usize, width: Width },
}

/// Which form of an MPI constructor made a type. It changes nothing but how the type is decoded.
#[derive(Clone, Copy, PartialEq)]
enum Width {
    Int,
    LargeCount,
}

/// Why a datatype cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DatatypeError {
    /// A size, bound or displacement does not fit an address.
    #[error("the datatype's size or bounds do not fit in {} bits", isize::BITS)]
    Overflow,
    /// Types are nested beyond the limit.
    #[error("datatypes nest at most {MAX_DEPTH} deep; list the parts in one struct type instead")]
    TooDeep,
    /// The arguments of a subarray or a distributed array contradict each other.
    #[error("{0}")]
    Array(String),
    /// No Fortran type here has that precision and range.
    #[error("no Fortran type here has {0}")]
    NoSuchKind(FortranKind),
}

/// Packing, decoding and dropping all recurse, and must fit a thread's stack.
const MAX_DEPTH: usize = 1024;

impl Datatype {
    /// Makes a derived type.
    pub fn new(constructor: Constructor) -> Result<Datatype, DatatypeError> {
        Datatype::derive(constructor, Width::Int)
    }

    /// Tells it from every other type that is alive.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Like [`Datatype::new`], but the type [decodes](Datatype::contents) as MPI's large-count
    /// constructors do.
    pub fn with_large_counts(constructor: Constructor) -> Result<Datatype, DatatypeError> {
        Datatype::derive(constructor, Width::LargeCount)
    }

    fn derive(constructor: Constructor, width: Width) -> Result<Datatype, DatatypeError> {
        let item = constructor.item();
        let depth = 1 + item.map_or_else(
            || constructor.items().map(Datatype::depth).max().unwrap_or(0),
            Datatype::depth,
        );
        if depth > MAX_DEPTH {
            return Err(DatatypeError::TooDeep);
        }
        // The layout is worked on in place: moving it about would take longer than all the rest.
        let mut layout = item.map_or_else(Layout::empty, |item| item.0.layout.clone());
        constructor.arrange(&mut layout)?;
        let size = layout.program.size;
        let signature = match item {
            Some(item) if size > 0 => item.0.signature.repeated(size / item.size()),
            _ => Signature::of_parts(constructor.parts(size)),
        };
        let name = constructor.description();
        Datatype::define(layout, signature, name, Origin::Derived { constructor, depth, width })
    }

    #[inline(always)]
    fn define(
        mut layout: Layout,
        signature: Signature,
        name: &'static str,
        origin: Origin,
    ) -> Result<Self, DatatypeError> {
        let bounds = layout.settle_bounds()?;
        let size = layout.program.size;
        let contiguous_items = match layout.program.is_run() {
            true if size == 0 || size as isize == bounds.extent => usize::MAX,
            true => 1,
            false => 0,
        };
        // Allocated first, so that the fields go straight there: `Arc::new` would copy them all.
        let room = Arc::<Definition>::new_uninit();
        let definition =
            Definition { layout, bounds, contiguous_items, signature, name, origin, note: 0 };
        // SAFETY: nothing else refers to the new allocation, and the write fills it.
        unsafe {
            Arc::as_ptr(&room).cast_mut().cast::<Definition>().write(definition);
            Ok(Datatype(room.assume_init()))
        }
    }

    /// Whether an item is one run of bytes, which ends where the next item's begins.
    fn is_dense(&self) -> bool {
        self.size() > 0 && self.0.contiguous_items == usize::MAX
    }

    fn depth(&self) -> usize {
        match self.0.origin {
            Origin::Derived { depth, .. } => depth,
            _ => 0,
        }
    }

    /// Bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.layout.program.size
    }

    /// Bytes from one item to the next, which may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.0.bounds.extent
    }

    /// Where an item starts, for the purpose of arranging it with others.
    pub fn lower_bound(&self) -> isize {
        self.0.bounds.lower
    }

    /// Where an item's lowest byte of data lies.
    pub fn true_lower_bound(&self) -> isize {
        self.0.bounds.true_lower
    }

    /// Bytes from an item's lowest byte of data to just past its highest.
    pub fn true_extent(&self) -> isize {
        self.0.bounds.true_extent
    }

    /// A basic type's name, or a short description of a derived one.
    pub fn name(&self) -> &'static str {
        self.0.name
    }

    /// Whether the type is not derived from others.
    #[inline]
    pub fn is_basic(&self) -> bool {
        !matches!(self.0.origin, Origin::Derived { .. })
    }

    /// Whether both are clones of one type, not merely alike.
    #[inline]
    pub fn is_same(&self, other: &Datatype) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// If the packed stream of `count` items lies in memory as it is, its offset from their base.
    #[inline]
    pub(crate) fn contiguous_offset(&self, count: usize) -> Option<isize> {
        (count <= self.0.contiguous_items).then_some(self.0.layout.program.offset)
    }

    /// The one element type that all of its data has. A padded pair is shorter in the packed stream
    /// than in memory.
    #[inline]
    pub fn element(&self) -> Option<Element> {
        self.0.signature.element
    }

    /// A code that is equal for types which may legally match. Zero matches anything.
    #[inline]
    pub fn representation(&self) -> u8 {
        self.0.signature.representation
    }

    /// Likewise for a predefined operation, to which no type is just bytes.
    #[inline]
    pub(crate) fn representation_as_operand(&self) -> u8 {
        match self.0.signature {
            Signature { representation: 0, element: Some(it), .. } => {
                Signature::of_element(it).representation
            }
            signature => signature.representation,
        }
    }

    /// Copies bytes `offset..offset + len` of the packed stream of the items at `base` to `to`.
    ///
    /// # Safety
    /// The data of those items must be readable, and `to` must have room for `len` bytes that do
    /// not overlap it. `base` may be null if the type's displacements are exposed addresses.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, to: *mut u8, len: usize) {
        let piece = Piece { skip: offset, len, stream: to };
        // SAFETY: the caller vouches for both sides, and packing only reads the items.
        unsafe {
            self.0.layout.program.copy::<Pack>(base.expose_provenance(), self.extent(), piece)
        }
    }

    /// Copies `len` bytes at `from` into bytes `offset..offset + len` of the packed stream of the
    /// items at `base`.
    ///
    /// # Safety
    /// The data of those items must be writable, and `from` must hold `len` bytes that do not
    /// overlap it. `base` may be null if the type's displacements are exposed addresses.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        let piece = Piece { skip: offset, len, stream: from.cast_mut() };
        // SAFETY: the caller vouches for both sides, and unpacking only reads the stream.
        unsafe {
            self.0.layout.program.copy::<Unpack>(base.expose_provenance(), self.extent(), piece)
        }
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.origin {
            Origin::Derived { constructor, .. } => constructor.fmt(f),
            _ => f.write_str(self.name()),
        }
    }
}
