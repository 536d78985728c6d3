/* Adds up the time in every call by which the applications move data or wait, through MPI's
 * profiling interface. Packing is left out: it is computation.
 */
#include <mpi.h>

static double seconds_in_mpi;

#define TIMED(name, parameters, ...) \
    int MPI_##name parameters { \
        double begun = PMPI_Wtime(); \
        int code = PMPI_##name(__VA_ARGS__); \
        seconds_in_mpi += PMPI_Wtime() - begun; \
        return code; \
    }

/* A buffer's parameters, and the same as arguments: with one count, or one for each rank. */
#define ONE(it) void *it, int it##_count, MPI_Datatype it##_type
#define one(it) it, it##_count, it##_type
#define EACH(it) void *it, const int it##_counts[], const int it##_offsets[], MPI_Datatype it##_type
#define each(it) it, it##_counts, it##_offsets, it##_type

TIMED(Send, (const ONE(s), int to, int tag, MPI_Comm c), one(s), to, tag, c)
TIMED(Rsend, (const ONE(s), int to, int tag, MPI_Comm c), one(s), to, tag, c)
TIMED(Isend, (const ONE(s), int to, int tag, MPI_Comm c, MPI_Request *q), one(s), to, tag, c, q)
TIMED(Irsend, (const ONE(s), int to, int tag, MPI_Comm c, MPI_Request *q), one(s), to, tag, c, q)
TIMED(Recv, (ONE(r), int from, int tag, MPI_Comm c, MPI_Status *status), one(r), from, tag, c, status)
TIMED(Irecv, (ONE(r), int from, int tag, MPI_Comm c, MPI_Request *q), one(r), from, tag, c, q)
TIMED(Sendrecv, (const ONE(s), int to, int s_tag, ONE(r), int from, int r_tag, MPI_Comm c, MPI_Status *status),
      one(s), to, s_tag, one(r), from, r_tag, c, status)
TIMED(Probe, (int from, int tag, MPI_Comm c, MPI_Status *status), from, tag, c, status)
TIMED(Iprobe, (int from, int tag, MPI_Comm c, int *flag, MPI_Status *status), from, tag, c, flag, status)

TIMED(Startall, (int n, MPI_Request q[]), n, q)
TIMED(Wait, (MPI_Request *q, MPI_Status *status), q, status)
TIMED(Waitall, (int n, MPI_Request q[], MPI_Status *statuses), n, q, statuses)
TIMED(Waitany, (int n, MPI_Request q[], int *index, MPI_Status *status), n, q, index, status)
TIMED(Test, (MPI_Request *q, int *flag, MPI_Status *status), q, flag, status)
TIMED(Testall, (int n, MPI_Request q[], int *flag, MPI_Status *statuses), n, q, flag, statuses)
TIMED(Testany, (int n, MPI_Request q[], int *index, int *flag, MPI_Status *status), n, q, index, flag, status)

TIMED(Barrier, (MPI_Comm c), c)
TIMED(Bcast, (ONE(r), int root, MPI_Comm c), one(r), root, c)
TIMED(Reduce, (const void *s, ONE(r), MPI_Op op, int root, MPI_Comm c), s, one(r), op, root, c)
TIMED(Allreduce, (const void *s, ONE(r), MPI_Op op, MPI_Comm c), s, one(r), op, c)
TIMED(Scan, (const void *s, ONE(r), MPI_Op op, MPI_Comm c), s, one(r), op, c)
TIMED(Reduce_scatter, (const void *s, void *r, const int counts[], MPI_Datatype type, MPI_Op op, MPI_Comm c),
      s, r, counts, type, op, c)
TIMED(Gather, (const ONE(s), ONE(r), int root, MPI_Comm c), one(s), one(r), root, c)
TIMED(Gatherv, (const ONE(s), EACH(r), int root, MPI_Comm c), one(s), each(r), root, c)
TIMED(Scatter, (const ONE(s), ONE(r), int root, MPI_Comm c), one(s), one(r), root, c)
TIMED(Scatterv, (const EACH(s), ONE(r), int root, MPI_Comm c), each(s), one(r), root, c)
TIMED(Allgather, (const ONE(s), ONE(r), MPI_Comm c), one(s), one(r), c)
TIMED(Allgatherv, (const ONE(s), EACH(r), MPI_Comm c), one(s), each(r), c)
TIMED(Alltoall, (const ONE(s), ONE(r), MPI_Comm c), one(s), one(r), c)
TIMED(Alltoallv, (const EACH(s), EACH(r), MPI_Comm c), each(s), each(r), c)

TIMED(Comm_dup, (MPI_Comm c, MPI_Comm *made), c, made)
TIMED(Comm_create, (MPI_Comm c, MPI_Group group, MPI_Comm *made), c, group, made)
TIMED(Comm_split, (MPI_Comm c, int colour, int key, MPI_Comm *made), c, colour, key, made)
TIMED(Comm_free, (MPI_Comm *c), c)
