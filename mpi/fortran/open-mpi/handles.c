/* Arrays of handles, and callbacks that take one: C has pointers where Fortran has integers. */
#include "binding.h"

void *handle_room(int count) { return allocate(count > 0 ? count * sizeof(MPI_Comm) : 0); }

/* Where a call is bound to fail, these give 0 and leave the error to it. */

int count_of_peers(MPI_Comm comm) {
    int is_inter = false, count = 0;
    if (comm == MPI_COMM_NULL || PMPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS) return 0;
    (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &count);
    return count;
}

struct neighbours {
    int sources, destinations;
};

static struct neighbours count_neighbours(MPI_Comm comm) {
    int topology = MPI_UNDEFINED, count = 0, rank, weighted;
    struct neighbours both = {0, 0};
    if (comm != MPI_COMM_NULL) PMPI_Topo_test(comm, &topology);
    switch (topology) {
    case MPI_CART:
        PMPI_Cartdim_get(comm, &count);
        return (struct neighbours){2 * count, 2 * count};
    case MPI_GRAPH:
        PMPI_Comm_rank(comm, &rank);
        PMPI_Graph_neighbors_count(comm, rank, &count);
        return (struct neighbours){count, count};
    case MPI_DIST_GRAPH:
        PMPI_Dist_graph_neighbors_count(comm, &both.sources, &both.destinations, &weighted);
    }
    return both;
}

int count_of_sources(MPI_Comm comm) { return count_neighbours(comm).sources; }
int count_of_destinations(MPI_Comm comm) { return count_neighbours(comm).destinations; }

static void reduce(void *in, void *inout, MPI_Count count, MPI_Datatype datatype, void *function) {
    ((subroutine *)function)(in, inout, &(int){(int)count}, &(MPI_Fint){PMPI_Type_c2f(datatype)});
}

int create_with_MPI_User_function(MPI_User_function *function, int commute, MPI_Op *op) {
    return PMPIX_Op_create_x(reduce, NULL, commute, function, op);
}

#define ERRHANDLERS(Kind)                                                                         \
    static void handle_##Kind(MPI_##Kind owner, int code, void *function) {                       \
        ((subroutine *)function)(&(MPI_Fint){PMPI_##Kind##_c2f(owner)}, &code);                   \
    }                                                                                             \
    int create_with_MPI_##Kind##_errhandler_function(MPI_##Kind##_errhandler_function *function,  \
                                                     MPI_Errhandler *handler) {                   \
        return PMPIX_##Kind##_create_errhandler_x(handle_##Kind, NULL, function, handler);        \
    }
ERRHANDLERS(Comm)
ERRHANDLERS(File)
ERRHANDLERS(Session)
ERRHANDLERS(Win)
