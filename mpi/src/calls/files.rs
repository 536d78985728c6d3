//! Opening files, and all calls on them that move no data.

use std::path::Path;
use std::sync::Mutex;

use ripstop::ErrorKind;
use ripstop_io::raw::{self, Mode, Representation, View, Whence};

use super::prelude::*;
use super::{errhandlers, type_decoding};

type Variable = Cell<Handle<File, FileWord>>;

pub(crate) fn open(
    comm: Handle<Comm>,
    name: &Path,
    amode: c_int,
    info: Handle<Info>,
    variable: &Variable,
) -> Result {
    let (comm, hints) = (comm.intra()?, pairs(info)?);
    let raw = raw::File::open(&comm.raw, name, for_all(mode(amode)), &hints)?;
    let errhandler = ErrhandlerSlot::new(File::default_errhandler().get());
    let file = File { raw, amode, errhandler, split: Mutex::new(None) };
    variable.set(Handle::create(file)?.widened());
    Ok(())
}

fn mode(amode: c_int) -> Result<Mode> {
    let mut left = amode;
    let mut has = |flag: c_int| {
        left &= !flag;
        amode & flag != 0
    };
    let ways @ [only_reads, only_writes, does_both] =
        [MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR].map(&mut has);
    let mode = Mode {
        reads: only_reads || does_both,
        writes: only_writes || does_both,
        creates: has(MPI_MODE_CREATE),
        is_exclusive: has(MPI_MODE_EXCL),
        appends: has(MPI_MODE_APPEND),
        is_sequential: has(MPI_MODE_SEQUENTIAL),
        is_temporary: has(MPI_MODE_DELETE_ON_CLOSE),
    };
    ensure!(left & !MPI_MODE_UNIQUE_OPEN == 0, MPI_ERR_AMODE, "{amode} is no access mode");
    ensure!(
        ways.into_iter().filter(|&is_given| is_given).count() == 1,
        MPI_ERR_AMODE,
        "the access mode needs just one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
    );
    Ok(mode)
}

/// The handle is freed even if closing fails, since nothing more can be done with the file.
pub(crate) fn close(variable: &Variable) -> Result {
    let file = variable.get().narrowed().get()?;
    let closed = file.raw.close();
    variable.set(MPI_FILE_NULL);
    file.free()?;
    closed.map_err(|error| Error::from(error).via(Some(file.error_handler())))
}

pub(crate) fn delete(name: &Path, info: Handle<Info>) -> Result {
    info.check_optional()?;
    Ok(raw::delete(name, process::engine().world().rank())?)
}

pub(crate) fn sync(file: Handle<File>) -> Result {
    Ok(file.get()?.raw.sync()?)
}

pub(crate) fn size(file: Handle<File>, size: &Cell<i64>) -> Result {
    give(size, file.get()?.raw.size())
}

pub(crate) fn set_size(file: Handle<File>, size: i64) -> Result {
    Ok(file.get()?.raw.set_size(for_all(natural(size, "size")))?)
}

pub(crate) fn preallocate(file: Handle<File>, size: i64) -> Result {
    Ok(file.get()?.raw.preallocate(for_all(natural(size, "size")))?)
}

pub(crate) fn amode(file: Handle<File>, amode: &Cell<c_int>) -> Result {
    amode.set(file.get()?.amode);
    Ok(())
}

pub(crate) fn group(file: Handle<File>, group: &Cell<Handle<Group>>) -> Result {
    group.set(Handle::create(file.get()?.raw.group().clone())?);
    Ok(())
}

pub(crate) fn info(file: Handle<File>, variable: &Cell<Handle<Info>>) -> Result {
    let file = file.get()?;
    let name = file.raw.path().to_str().filter(|name| name.len() < MPI_MAX_INFO_VAL as usize);
    let pairs = file.raw.hints().into_iter().chain(name.map(|name| ("filename", name.into())));
    variable.set(Handle::create(pairs.map(|(key, value)| (key.into(), value)).collect())?);
    Ok(())
}

pub(crate) fn set_info(file: Handle<File>, info: Handle<Info>) -> Result {
    Ok(file.get()?.raw.set_hints(&pairs(info)?)?)
}

fn pairs(info: Handle<Info>) -> Result<Vec<(String, String)>> {
    Ok(info
        .get_optional()?
        .map(|info| lock(&info.0).pairs().cloned().collect())
        .unwrap_or_default())
}

pub(crate) fn is_atomic(file: Handle<File>, flag: &Cell<c_int>) -> Result {
    flag.set(file.get()?.raw.is_atomic().into());
    Ok(())
}

pub(crate) fn set_atomic(file: Handle<File>, is_atomic: bool) -> Result {
    Ok(file.get()?.raw.set_atomic(is_atomic)?)
}

pub(crate) fn set_view(
    file: Handle<File>,
    displacement: i64,
    etype: Handle<Type>,
    filetype: Handle<Type>,
    representation: &str,
    info: Handle<Info>,
) -> Result {
    let (file, hints) = (file.get()?, pairs(info)?);
    let is_current = displacement as usize == MPI_DISPLACEMENT_CURRENT;
    let view = || {
        let displacement = if is_current { 0 } else { natural(displacement, "disp")? };
        let [etype, filetype] = [etype.committed()?, filetype.committed()?];
        let representation = Representation::named(representation)?;
        Ok(View::new(displacement, etype.layout.clone(), filetype.layout.clone(), representation)?)
    };
    Ok(file.raw.set_view(for_all(view()), is_current, &hints)?)
}

pub(crate) unsafe fn view(
    file: Handle<File>,
    displacement: &Cell<i64>,
    etype: &Cell<Handle<Type>>,
    filetype: &Cell<Handle<Type>>,
    representation: Array<Cell<u8>>,
) -> Result {
    let view = file.get()?.raw.view();
    let name = view.representation.name();
    // SAFETY: the program passes room for any name.
    write_string(unsafe { representation.take(name.len() + 1) }?, name);
    displacement.set(view.displacement as i64);
    for (variable, layout) in [(etype, view.etype), (filetype, view.filetype)] {
        // The engine has bytes of its own, for the view that a file begins with.
        let is_byte = layout.is_basic() && layout.name() == "MPI_BYTE";
        variable.set(if is_byte { MPI_BYTE } else { type_decoding::handle_of(layout)? });
    }
    Ok(())
}

pub(crate) fn type_extent<N: Width>(
    file: Handle<File>,
    datatype: Handle<Type>,
    extent: &Cell<N>,
) -> Result {
    let in_file = file.get()?.raw.view().representation.of(&datatype.get()?.layout)?;
    extent.set(N::or_undefined(in_file.extent() as i64));
    Ok(())
}

pub(crate) fn position(file: Handle<File>, offset: &Cell<i64>) -> Result {
    give(offset, file.get()?.raw.position())
}

pub(crate) fn shared_position(file: Handle<File>, offset: &Cell<i64>) -> Result {
    give(offset, file.get()?.raw.shared_position())
}

pub(crate) fn byte_offset(file: Handle<File>, offset: i64, bytes: &Cell<i64>) -> Result {
    give(bytes, file.get()?.raw.byte_offset(natural(offset, "offset")?))
}

pub(crate) fn seek(file: Handle<File>, offset: i64, from: c_int) -> Result {
    Ok(file.get()?.raw.seek(offset, whence(from)?)?)
}

pub(crate) fn seek_shared(file: Handle<File>, offset: i64, from: c_int) -> Result {
    Ok(file.get()?.raw.seek_shared(offset, for_all(whence(from)))?)
}

fn whence(whence: c_int) -> Result<Whence> {
    match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(error!(MPI_ERR_ARG, "whence is {whence}, which is none of MPI_SEEK_*")),
    }
}

/// `MPI_FILE_NULL` has the handler that new files begin with.
pub(crate) fn set_errhandler(file: Handle<File>, handler: Handle<Errhandler>) -> Result {
    if !file.is_null() {
        return errhandlers::set(file, handler);
    }
    File::default_errhandler().set(handler.suiting::<File>()?);
    Ok(())
}

pub(crate) fn errhandler(file: Handle<File>, variable: &Cell<Handle<Errhandler>>) -> Result {
    if !file.is_null() {
        return errhandlers::get(file, variable);
    }
    variable.set(File::default_errhandler().get().hand_out());
    Ok(())
}

pub(crate) fn call_errhandler(file: Handle<File>, code: c_int) -> Result {
    if !file.is_null() {
        return errhandlers::call(file, code);
    }
    Err(error!(code, "the program raised error {code}").requested())
}

fn give(variable: &Cell<i64>, number: ripstop::Result<usize>) -> Result {
    variable.set(number? as i64);
    Ok(())
}

/// An argument of a collective call, whose error the other ranks must hear of too.
pub(super) fn for_all<T>(argument: Result<T>) -> ripstop::Result<T> {
    argument.map_err(|error| {
        let kind = match error.code() {
            MPI_ERR_AMODE => ErrorKind::AccessMode,
            MPI_ERR_BUFFER => ErrorKind::Buffer,
            MPI_ERR_COUNT => ErrorKind::Count,
            MPI_ERR_IO => ErrorKind::Io,
            MPI_ERR_TYPE => ErrorKind::Datatype,
            MPI_ERR_UNSUPPORTED_DATAREP => ErrorKind::Representation,
            _ => ErrorKind::Argument,
        };
        ripstop::raw::error(kind, error.message())
    })
}
