//! Cartesian grids, graphs and distributed graphs.

use ripstop::raw::{DistGraph, Edge, Graph, Topology};
use ripstop::{Axis, Grid, TopologyError, balanced_sides};

use super::groups::member;
use super::prelude::*;

type NewComm<'a> = &'a Cell<Handle<Comm>>;
type Out<'a> = &'a Cell<c_int>;

pub(crate) fn kind(comm: Handle<Comm>, kind: Out) -> Result {
    kind.set(match comm.get()?.raw.topology() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::DistGraph(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    });
    Ok(())
}

pub(crate) fn choose_sides(ranks: c_int, sides: &[Cell<c_int>]) -> Result {
    let given = sides.iter().map(|given| Ok(Some(side(given.get())?).filter(|&side| side > 0)));
    let given = given.collect::<Result<Vec<_>>>()?;
    write_numbers(sides, balanced_sides(natural(ranks, "nnodes")?, &given)?);
    Ok(())
}

pub(crate) fn create_grid(
    comm: Handle<Comm>,
    sides: &[c_int],
    periods: &[c_int],
    reorder: bool,
    new: NewComm,
) -> Result {
    create(&comm.get()?, Topology::Cartesian(parse_grid(sides, periods)?), reorder, new)
}

pub(crate) fn map_grid(
    comm: Handle<Comm>,
    sides: &[c_int],
    periods: &[c_int],
    rank: Out,
) -> Result {
    map(&*comm.get()?, &Topology::Cartesian(parse_grid(sides, periods)?), rank)
}

pub(crate) unsafe fn slice_grid(comm: Handle<Comm>, keep: Array<c_int>, new: NewComm) -> Result {
    let comm = comm.get()?;
    // SAFETY: the program passes one for each dimension.
    let keep = unsafe { keep.take(grid(&comm)?.axes().len()) }?;
    let keep: Vec<_> = keep.iter().map(|&kept| kept != 0).collect();
    new.set(comm.child(Some(comm.raw.slice_grid(&keep)?))?);
    Ok(())
}

pub(crate) fn dimensions(comm: Handle<Comm>, dimensions: Out) -> Result {
    dimensions.set(grid(&*comm.get()?)?.axes().len() as c_int);
    Ok(())
}

pub(crate) fn describe_grid(
    comm: Handle<Comm>,
    sides: &[Cell<c_int>],
    periods: &[Cell<c_int>],
    place: &[Cell<c_int>],
) -> Result {
    let object = comm.get()?;
    coordinates(comm, object.raw.rank() as c_int, place)?;
    let axes = grid(&object)?.axes();
    write_numbers(sides, axes.iter().map(|axis| axis.side));
    write_array(periods, axes.iter().map(|axis| axis.periodic.into()));
    Ok(())
}

pub(crate) fn coordinates(comm: Handle<Comm>, rank: c_int, place: &[Cell<c_int>]) -> Result {
    let comm = comm.get()?;
    let found = grid(&comm)?.coordinates(member(comm.raw.group(), rank)?);
    let (needed, room) = (found.len(), place.len());
    ensure!(needed <= room, MPI_ERR_ARG, "the grid has {needed} dimensions, but maxdims is {room}");
    write_numbers(place, found);
    Ok(())
}

pub(crate) unsafe fn rank_at(comm: Handle<Comm>, place: Array<c_int>, rank: Out) -> Result {
    let comm = comm.get()?;
    let grid = grid(&comm)?;
    // SAFETY: the program passes one for each dimension.
    let place = unsafe { place.take(grid.axes().len()) }?;
    let place: Vec<_> = place.iter().map(|&coordinate| coordinate as isize).collect();
    rank.set(grid.rank_at(&place)? as c_int);
    Ok(())
}

pub(crate) fn shift(
    comm: Handle<Comm>,
    dimension: c_int,
    distance: c_int,
    source: Out,
    destination: Out,
) -> Result {
    let comm = comm.get()?;
    let grid = grid(&comm)?;
    let (axis, axes) = (dimension as usize, grid.axes().len());
    ensure!(axis < axes, MPI_ERR_ARG, "the grid has {axes} dimensions, so no number {dimension}");
    source.set(neighbour(grid.shift(comm.raw.rank(), axis, -(distance as isize))));
    destination.set(neighbour(grid.shift(comm.raw.rank(), axis, distance as isize)));
    Ok(())
}

pub(crate) unsafe fn create_graph(
    comm: Handle<Comm>,
    ends: &[c_int],
    edges: Array<c_int>,
    reorder: bool,
    new: NewComm,
) -> Result {
    // SAFETY: the program vouches for the array.
    create(&comm.get()?, unsafe { parse_graph(ends, edges) }?, reorder, new)
}

pub(crate) unsafe fn map_graph(
    comm: Handle<Comm>,
    ends: &[c_int],
    edges: Array<c_int>,
    rank: Out,
) -> Result {
    // SAFETY: the program vouches for the array.
    map(&*comm.get()?, &unsafe { parse_graph(ends, edges) }?, rank)
}

pub(crate) fn measure_graph(comm: Handle<Comm>, nodes: Out, edges: Out) -> Result {
    let comm = comm.get()?;
    nodes.set(graph(&comm)?.size() as c_int);
    edges.set(graph(&comm)?.edges().len() as c_int);
    Ok(())
}

pub(crate) fn describe_graph(
    comm: Handle<Comm>,
    ends: &[Cell<c_int>],
    edges: &[Cell<c_int>],
) -> Result {
    let comm = comm.get()?;
    write_numbers(ends, graph(&comm)?.ends().iter().copied());
    write_numbers(edges, graph(&comm)?.edges().iter().copied());
    Ok(())
}

pub(crate) fn count_neighbours(comm: Handle<Comm>, rank: c_int, count: Out) -> Result {
    let comm = comm.get()?;
    count.set(graph(&comm)?.neighbours(member(comm.raw.group(), rank)?).len() as c_int);
    Ok(())
}

pub(crate) fn list_neighbours(comm: Handle<Comm>, rank: c_int, list: &[Cell<c_int>]) -> Result {
    let comm = comm.get()?;
    write_numbers(list, graph(&comm)?.neighbours(member(comm.raw.group(), rank)?).iter().copied());
    Ok(())
}

#[expect(clippy::too_many_arguments, reason = "the standard fixes them")]
pub(crate) unsafe fn create_adjacent(
    comm: Handle<Comm>,
    sources: &[c_int],
    source_weights: Array<c_int>,
    destinations: &[c_int],
    destination_weights: Array<c_int>,
    info: Handle<Info>,
    reorder: bool,
    new: NewComm,
) -> Result {
    let comm = comm.get()?;
    info.get_optional()?;
    let weighted =
        [&source_weights, &destination_weights].iter().any(|it| it.address() != unweighted());
    // SAFETY: the program passes a weight for each edge, or a sentinel.
    let (sources, destinations) = unsafe {
        (
            parse_edges(&comm, sources, source_weights)?,
            parse_edges(&comm, destinations, destination_weights)?,
        )
    };
    create(&comm, Topology::DistGraph(DistGraph { sources, destinations, weighted }), reorder, new)
}

#[expect(clippy::too_many_arguments, reason = "the standard fixes them")]
pub(crate) unsafe fn create_from_edges(
    comm: Handle<Comm>,
    sources: &[c_int],
    degrees: &[c_int],
    destinations: Array<c_int>,
    weights: Array<c_int>,
    info: Handle<Info>,
    reorder: bool,
    new: NewComm,
) -> Result {
    let comm = comm.get()?;
    info.get_optional()?;
    let weighted = weights.address() != unweighted();
    let mut tails = Vec::new();
    for (&source, degree) in sources.iter().zip(naturals(degrees, "a degree")?) {
        tails.extend(std::iter::repeat_n(member(comm.raw.group(), source)?, degree));
    }
    // SAFETY: the program passes a destination for each edge, and a weight or a sentinel.
    let heads = unsafe { parse_edges(&comm, destinations.take(tails.len())?, weights) }?;
    let edges: Vec<_> = tails.into_iter().zip(heads).collect();
    let graph = DistGraph { weighted, ..comm.raw.deal_edges(&edges)? };
    create(&comm, Topology::DistGraph(graph), reorder, new)
}

pub(crate) fn count_edges(
    comm: Handle<Comm>,
    sources: Out,
    destinations: Out,
    weighted: Out,
) -> Result {
    let comm = comm.get()?;
    let graph = dist_graph(&comm)?;
    sources.set(graph.sources.len() as c_int);
    destinations.set(graph.destinations.len() as c_int);
    weighted.set(graph.weighted.into());
    Ok(())
}

pub(crate) unsafe fn list_edges(
    comm: Handle<Comm>,
    sources: &[Cell<c_int>],
    source_weights: Array<Cell<c_int>>,
    destinations: &[Cell<c_int>],
    destination_weights: Array<Cell<c_int>>,
) -> Result {
    let comm = comm.get()?;
    let graph = dist_graph(&comm)?;
    for (edges, ranks, weights) in [
        (&graph.sources, sources, source_weights),
        (&graph.destinations, destinations, destination_weights),
    ] {
        write_array(ranks, edges.iter().map(|edge| neighbour(edge.rank)));
        if graph.weighted && !is_sentinel(&weights) {
            // SAFETY: the program passes as much room for weights as for ranks.
            let weights = unsafe { weights.take(ranks.len().min(edges.len())) }?;
            write_numbers(weights, edges.iter().map(|edge| edge.weight));
        }
    }
    Ok(())
}

fn create(parent: &Ref<Comm>, topology: Topology, reorder: bool, new: NewComm) -> Result {
    new.set(parent.child(parent.raw.with_topology(topology, reorder)?)?);
    Ok(())
}

fn map(comm: &Comm, topology: &Topology, rank: Out) -> Result {
    rank.set(comm.raw.rank_in(topology)?.map_or(MPI_UNDEFINED, |rank| rank as c_int));
    Ok(())
}

fn parse_grid(sides: &[c_int], periods: &[c_int]) -> Result<Grid> {
    let axes = sides
        .iter()
        .zip(periods)
        .map(|(&given, &period)| Ok(Axis { side: side(given)?, periodic: period != 0 }));
    Ok(Grid::new(axes.collect::<Result<_>>()?)?)
}

fn side(side: c_int) -> Result<usize> {
    usize::try_from(side).map_err(|_| error!(MPI_ERR_DIMS, "a grid cannot have a side of {side}"))
}

unsafe fn parse_graph(ends: &[c_int], edges: Array<c_int>) -> Result<Topology> {
    let ends = naturals(ends, "an index")?;
    // SAFETY: the program passes as many edges as the last index says.
    let edges = unsafe { edges.take(ends.last().copied().unwrap_or(0)) }?;
    Ok(Topology::Graph(Graph::new(ends, naturals(edges, "an edge")?)?))
}

unsafe fn parse_edges(comm: &Comm, ranks: &[c_int], weights: Array<c_int>) -> Result<Vec<Edge>> {
    ensure!(
        ranks.is_empty() || weights.address() != weights_empty(),
        MPI_ERR_ARG,
        "MPI_WEIGHTS_EMPTY is given for {} edges",
        ranks.len()
    );
    // SAFETY: the program passes a weight for each rank, or a sentinel.
    let weights = unsafe { weights.take(if is_sentinel(&weights) { 0 } else { ranks.len() }) }?;
    let weights = naturals(weights, "a weight")?.into_iter().chain(std::iter::repeat(1));
    let edges = ranks.iter().zip(weights).map(|(&rank, weight)| {
        let rank = (rank != MPI_PROC_NULL).then(|| member(comm.raw.group(), rank)).transpose()?;
        Ok(Edge { rank, weight })
    });
    edges.collect()
}

fn is_sentinel<T>(weights: &Array<T>) -> bool {
    [unweighted(), weights_empty()].contains(&weights.address())
}

fn naturals(numbers: &[c_int], name: &str) -> Result<Vec<usize>> {
    numbers.iter().map(|&number| natural(number, name)).collect()
}

fn write_numbers(to: &[Cell<c_int>], numbers: impl IntoIterator<Item = usize>) {
    write_array(to, numbers.into_iter().map(|number| number as c_int));
}

fn neighbour(rank: Option<usize>) -> c_int {
    rank.map_or(MPI_PROC_NULL, |rank| rank as c_int)
}

fn grid(comm: &Comm) -> Result<&Grid> {
    match comm.raw.topology() {
        Some(Topology::Cartesian(grid)) => Ok(grid),
        _ => Err(error!(MPI_ERR_TOPOLOGY, "the communicator has no Cartesian topology")),
    }
}

fn graph(comm: &Comm) -> Result<&Graph> {
    match comm.raw.topology() {
        Some(Topology::Graph(graph)) => Ok(graph),
        _ => Err(error!(MPI_ERR_TOPOLOGY, "the communicator has no graph topology")),
    }
}

fn dist_graph(comm: &Comm) -> Result<&DistGraph> {
    match comm.raw.topology() {
        Some(Topology::DistGraph(graph)) => Ok(graph),
        _ => Err(error!(MPI_ERR_TOPOLOGY, "the communicator has no distributed graph topology")),
    }
}

impl From<TopologyError> for Error {
    fn from(error: TopologyError) -> Self {
        let class = if let TopologyError::Sides(_) = error { MPI_ERR_DIMS } else { MPI_ERR_ARG };
        error!(class, "{error}")
    }
}
