//! Lustre's layouts, which its clients set and show as an extended attribute.

use std::fs::File;
use std::io;

use bytemuck::{Pod, Zeroable};
use rustix::fs::{XattrFlags, fgetxattr, fsetxattr};

/// `O_LOV_DELAY_CREATE`: a new file gets no layout until it is given one. Other file systems take
/// no notice of these flags.
pub(crate) const DELAY_LAYOUT: libc::c_int = libc::O_NOCTTY | libc::O_ASYNC;

const ATTRIBUTE: &str = "lustre.lov";
/// The longest that an attribute can be.
const ATTRIBUTE_BYTES: usize = 64 << 10;
const PLAIN: u32 = 0x0bd1_0bd0;
const IN_POOL: u32 = 0x0bd3_0bd0;
const ROUND_ROBIN: u32 = 1;
const ANY_SERVER: u16 = u16::MAX;

/// The head of `lov_user_md`. Zero asks for the folder's default.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Layout {
    magic: u32,
    pattern: u32,
    object: [u64; 2],
    stripe_bytes: u32,
    stripes: u16,
    first_server: u16,
}

/// Gives a file that was created with [`DELAY_LAYOUT`] its layout.
pub(crate) fn set(file: &File, stripe_bytes: usize, stripes: usize) -> io::Result<()> {
    let layout = Layout {
        magic: PLAIN,
        pattern: ROUND_ROBIN,
        object: [0; 2],
        stripe_bytes: stripe_bytes.try_into().map_err(io::Error::other)?,
        stripes: stripes.try_into().map_err(io::Error::other)?,
        first_server: ANY_SERVER,
    };
    Ok(fsetxattr(file, ATTRIBUTE, bytemuck::bytes_of(&layout), XattrFlags::empty())?)
}

/// The bytes of a stripe and how many servers have one, unless these vary along the file.
pub(crate) fn get(file: &File) -> Option<(usize, usize)> {
    let mut bytes = vec![0; ATTRIBUTE_BYTES];
    fgetxattr(file, ATTRIBUTE, &mut bytes[..]).ok()?;
    let layout: Layout = bytemuck::pod_read_unaligned(&bytes[..size_of::<Layout>()]);
    let Layout { magic, stripe_bytes, stripes, .. } = layout;
    matches!(magic, PLAIN | IN_POOL).then_some((stripe_bytes as usize, stripes.into()))
}
