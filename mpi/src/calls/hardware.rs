//! What a rank is bound within, and splitting a communicator by that.

use ripstop::raw::{Communicator, Locality, bound_resources};

use super::communicators::{Hints, RESOURCE_TYPE};
use super::prelude::*;

/// What comes before the name of a kind of resource.
const SCHEME: &str = "hwloc://";

pub(crate) fn info(info: &Cell<Handle<Info>>) -> Result {
    let pair = |(name, is_within): (&str, bool)| (format!("{SCHEME}{name}"), is_within.to_string());
    info.set(Handle::create(bound_resources()?.into_iter().map(pair).collect())?);
    Ok(())
}

pub(crate) fn split(
    comm: Handle<Comm>,
    kind: c_int,
    key: c_int,
    info: Handle<Info>,
    new: &Cell<Handle<Comm>>,
) -> Result {
    let (comm, hints) = (comm.get()?, Hints::read(info)?);
    let (raw, key) = (&comm.raw, i64::from(key));
    let way = Way::parse(kind, info)?;
    // A rank that passes `MPI_UNDEFINED` cannot know the others' way, so all ask whether any needs
    // the bindings.
    let bindings = raw.bindings(way.needs_bindings())?;
    let resource = match &way {
        Way::Resource(name) => Some(name.as_str()),
        Way::Largest => bindings.largest_divider(),
        _ => None,
    };
    let part = match &way {
        &Way::Locality(locality) => raw.split_by(Some(locality), key)?,
        Way::Set(set) => raw.split(first_in(raw, set), key)?,
        #[cfg(open_mpi)]
        Way::Bound(name) => {
            let alone = (raw.size() + raw.peer_count() + raw.rank()) as u32;
            raw.split(Some(bindings.colour(name).unwrap_or(alone)), key)?
        }
        _ => raw.split(resource.and_then(|name| bindings.colour(name)), key)?,
    };
    new.set(comm.child(part.inspect(|part| hints.apply(part)))?);
    if let Some((part, name)) = new.get().get_optional()?.zip(resource) {
        let name = part.resource.get_or_init(|| format!("{SCHEME}{name}"));
        if let (Way::Largest, Some(info)) = (&way, info.get_optional()?) {
            info.set(RESOURCE_TYPE, name);
        }
    }
    Ok(())
}

/// What a rank wants to share with the others of its part.
enum Way {
    /// It joins no part.
    Out,
    /// Known since the job began.
    Locality(Locality),
    /// One of hwloc's, which the rank is bound within now.
    Resource(String),
    /// The largest resource that divides the ranks.
    Largest,
    Set(Group),
    /// Like a resource, but a rank that is not bound within one is a part by itself.
    #[cfg(open_mpi)]
    Bound(&'static str),
}

impl Way {
    fn needs_bindings(&self) -> bool {
        !matches!(self, Self::Out | Self::Locality(_) | Self::Set(_))
    }

    fn parse(kind: c_int, info: Handle<Info>) -> Result<Self> {
        let name = info.hint("mpi_pset_name")?.filter(|_| kind == MPI_COMM_TYPE_RESOURCE_GUIDED);
        if let Some(set) = name.and_then(|name| super::sessions::process_set(&name).ok()) {
            return Ok(Self::Set(set));
        }
        Ok(match kind {
            MPI_COMM_TYPE_SHARED => Self::Locality(Locality::Host),
            MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
                info.hint(RESOURCE_TYPE)?.map_or(Self::Out, |name| Self::named(&name))
            }
            MPI_COMM_TYPE_HW_UNGUIDED => Self::Largest,
            MPI_UNDEFINED => Self::Out,
            #[cfg(mpich)]
            MPIX_COMM_TYPE_NEIGHBORHOOD => Self::Out,
            #[cfg(open_mpi)]
            OMPI_COMM_TYPE_HWTHREAD..=OMPI_COMM_TYPE_NUMA => {
                let names = ["PU", "Core", "L1Cache", "L2Cache", "L3Cache", "Package", "NUMANode"];
                Self::Bound(names[(kind - OMPI_COMM_TYPE_HWTHREAD) as usize])
            }
            #[cfg(open_mpi)]
            OMPI_COMM_TYPE_BOARD..=OMPI_COMM_TYPE_CLUSTER => Self::Locality(Locality::Host),
            _ => return Err(error!(MPI_ERR_ARG, "{kind} is not a way to split a communicator")),
        })
    }

    fn named(name: &str) -> Self {
        let name = name.trim_start_matches(SCHEME);
        match name.to_lowercase().as_str() {
            "mpi_shared_memory" | "machine" => Self::Locality(Locality::Host),
            "numanode" => Self::Locality(Locality::Numa),
            "l3cache" => Self::Locality(Locality::Cache),
            _ => Self::Resource(name.into()),
        }
    }
}

fn first_in(comm: &Communicator, set: &Group) -> Option<u32> {
    comm.group().job_ranks().position(|rank| set.contains(rank)).map(|rank| rank as u32)
}
