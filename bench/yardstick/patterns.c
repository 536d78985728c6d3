/* Times the communication of mini-applications the same way for any MPI library, and checks what arrives.
 *
 *   patterns PATTERN[,PATTERN...] [BYTES...]
 *
 * A PATTERN is a name from the table below, or `all`; with a minus before it, it is left out.
 * Prints "PATTERN BYTES MICROSECONDS" for one step, by the method of harness.h. BYTES is the size of
 * one message, face or block of doubles: the mean where they are uneven, and rounded down where they
 * must be square. A pattern leaves out sizes at which a rank would move more than STEP_BYTES a step.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

enum { STEP_BYTES = 8 << 20, MOST_FACES = 6, DOUBLES_A_LINE = 8 };
static const long SIZES[] = {8, 200, 4096, 48000, 700000, 4 << 20};

static int rank, ranks;
/* in[i] is always value(rank, i). Each buffer holds twice STEP_BYTES, for uneven blocks. */
static double *in, *out;
static int *send_counts, *send_offsets, *recv_counts, *recv_offsets;
/* Counts the steps of all patterns, so it is the same on every rank. */
static unsigned steps;
static const char *running;

/* ---- Data and checks ---- */

static double value(int of_rank, long index) { return 1e8 * (of_rank + 1) + (double)index; }
static int ahead(int hops) { return (rank + hops) % ranks; }
static int behind(int hops) { return (rank + ranks - hops % ranks) % ranks; }

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) {
        fprintf(stderr, "rank %d has no memory for %zu bytes\n", rank, count * size);
        MPI_Abort(MPI_COMM_WORLD, 3);
    }
    return memory;
}

static void expect(double got, double want) {
    if (got == want) return;
    fprintf(stderr, "%s: rank %d has %.0f, not %.0f\n", running, rank, got, want);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* `got` must be a copy of the `count` doubles from in[first] on, as rank `from` has them. */
static void expect_block(const double *got, int from, long first, long count) {
    for (long i = 0; i < count; i++) expect(got[i], value(from, first + i));
}

/* From half of n to one and a half. */
static int uneven(int n, int from, int to, unsigned step) {
    unsigned mixed = (step * 31 + (unsigned)from * 7 + (unsigned)to) * 2654435761u;
    return n - n / 2 + (int)((mixed >> 8) % (unsigned)(n / 2 * 2 + 1));
}

static void lay_end_to_end(const int *counts, int *offsets, int blocks) {
    for (int b = 0, next = 0; b < blocks; next += counts[b++]) offsets[b] = next;
}

/* The largest side of a square or line of at most n cells. */
static int side_of(int n, int dimensions) {
    int side = dimensions == 1 ? n : 1;
    while (dimensions == 2 && (side + 1) * (side + 1) <= n) side++;
    return side;
}

/* ---- What a pattern prepares for one size, and `release` frees ---- */

static MPI_Datatype types[2 * MOST_FACES];
static MPI_Request requests[2 * MOST_FACES];
static MPI_Status statuses[2 * MOST_FACES];
static int kept_types, kept_requests;
static MPI_Comm topology = MPI_COMM_NULL;
static double *grid;

static void keep(MPI_Datatype type) {
    MPI_Type_commit(&type);
    types[kept_types++] = type;
}

static void release(void) {
    while (kept_types) MPI_Type_free(&types[--kept_types]);
    while (kept_requests) MPI_Request_free(&requests[--kept_requests]);
    if (topology != MPI_COMM_NULL) MPI_Comm_free(&topology);
    free(grid);
    grid = NULL;
}

/* ---- Every rank sends and receives at once ---- */

static void sendrecv(int n) {
    MPI_Sendrecv(in, n, MPI_DOUBLE, ahead(1), 0, out, n, MPI_DOUBLE, behind(1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void check_sendrecv(int n) { expect_block(out, behind(1), 0, n); }

/* ---- Halos on a periodic grid of ranks. In a dimension with one rank, it is its own neighbour. ----
 *
 * Faces 2d and 2d + 1 are the two ends of dimension d. Dimension 0 is the first to be shared among
 * ranks and varies fastest in memory, so that the most scattered faces are those that travel.
 */

static int faces, neighbours[MOST_FACES];

static void arrange(int dimensions) {
    int extents[3] = {0, 0, 0}, periodic[3] = {1, 1, 1};
    MPI_Dims_create(ranks, dimensions, extents);
    MPI_Cart_create(MPI_COMM_WORLD, dimensions, extents, periodic, 0, &topology);
    for (int d = 0; d < dimensions; d++) MPI_Cart_shift(topology, d, 1, &neighbours[2 * d], &neighbours[2 * d + 1]);
    faces = 2 * dimensions;
}

static void plane(int n) { (void)n; arrange(2); }
static void space(int n) { (void)n; arrange(3); }

/* The faces lie packed in buffers of their own. */
static void halo(int n) {
    for (int f = 0; f < faces; f++) MPI_Irecv(out + f * n, n, MPI_DOUBLE, neighbours[f], f ^ 1, topology, &requests[f]);
    for (int f = 0; f < faces; f++) MPI_Isend(in + f * n, n, MPI_DOUBLE, neighbours[f], f, topology, &requests[faces + f]);
    MPI_Waitall(2 * faces, requests, statuses);
}

static void check_halo(int n) {
    for (int f = 0; f < faces; f++) expect_block(out + f * n, neighbours[f], (f ^ 1) * n, n);
}

static void plane_of_requests(int n) {
    arrange(2);
    for (int f = 0; f < faces; f++) {
        MPI_Recv_init(out + f * n, n, MPI_DOUBLE, neighbours[f], f ^ 1, topology, &requests[f]);
        MPI_Send_init(in + f * n, n, MPI_DOUBLE, neighbours[f], f, topology, &requests[faces + f]);
    }
    kept_requests = 2 * faces;
}

static void halo_persistent(int n) {
    (void)n;
    MPI_Startall(2 * faces, requests);
    MPI_Waitall(2 * faces, requests, statuses);
}

/* The grid has `side` cells each way inside one layer of ghosts, and `fields` doubles in a cell. */
static int side, fields;

static int inner_layer(int face) { return face & 1 ? side : 1; }
static int ghost_layer(int face) { return face & 1 ? side + 1 : 0; }
static long face_doubles(void) { return (long)fields * side * (faces == 6 ? side : 1); }

/* Where the i-th double of a layer across dimension `across` lies in the grid. */
static long place(int across, int layer, long i) {
    long index = i % fields, cell = i / fields, stride = fields;
    for (int d = 0; d < faces / 2; d++, stride *= side + 2) {
        index += stride * (d == across ? layer : 1 + cell % side);
        if (d != across) cell /= side;
    }
    return index;
}

static MPI_Datatype layer_type(int across, int layer) {
    int whole[4] = {fields}, part[4] = {fields}, starts[4] = {0};
    for (int d = 0; d < faces / 2; d++) {
        whole[d + 1] = side + 2;
        part[d + 1] = d == across ? 1 : side;
        starts[d + 1] = d == across ? layer : 1;
    }
    MPI_Datatype type;
    MPI_Type_create_subarray(faces / 2 + 1, whole, part, starts, MPI_ORDER_FORTRAN, MPI_DOUBLE, &type);
    return type;
}

/* A cell has one field until the grid would outgrow memory; larger faces come from more fields. */
static void make_grid(int dimensions, int longest_side, int n) {
    arrange(dimensions);
    side = side_of(n, dimensions - 1);
    if (side > longest_side) side = longest_side;
    fields = n / (dimensions == 3 ? side * side : side);
    grid = allocate((size_t)fields * (side + 2) * (side + 2) * (dimensions == 3 ? side + 2 : 1), sizeof *grid);
    for (int f = 0; f < faces; f++) {
        keep(layer_type(f / 2, ghost_layer(f)));
        keep(layer_type(f / 2, inner_layer(f)));
        for (long i = 0; i < face_doubles(); i++) {
            long index = place(f / 2, inner_layer(f), i);
            grid[index] = value(rank, index);
        }
    }
}

static void plane_of_types(int n) { make_grid(2, 1000, n); }
static void space_of_types(int n) { make_grid(3, 80, n); }

static void halo_types(int n) {
    (void)n;
    for (int f = 0; f < faces; f++) MPI_Irecv(grid, 1, types[2 * f], neighbours[f], f ^ 1, topology, &requests[f]);
    for (int f = 0; f < faces; f++) MPI_Isend(grid, 1, types[2 * f + 1], neighbours[f], f, topology, &requests[faces + f]);
    MPI_Waitall(2 * faces, requests, statuses);
}

static void check_ghosts(int n) {
    (void)n;
    for (int f = 0; f < faces; f++)
        for (long i = 0; i < face_doubles(); i++)
            expect(grid[place(f / 2, ghost_layer(f), i)], value(neighbours[f], place(f / 2, inner_layer(f ^ 1), i)));
}

static void clear(long doubles) {
    memset(out, 0, doubles * sizeof *out);
    for (int f = 0; grid && f < faces; f++)
        for (long i = 0; i < face_doubles(); i++) grid[place(f / 2, ghost_layer(f), i)] = 0;
}

/* ---- Transposes of a square matrix, of which each rank has `side` rows ---- */

static MPI_Datatype resized(MPI_Datatype type, int doubles) {
    MPI_Datatype result;
    MPI_Type_create_resized(type, 0, doubles * (MPI_Aint)sizeof(double), &result);
    MPI_Type_free(&type);
    return result;
}

/* A tile is sent by rows and received by columns. */
static void tiles(int n) {
    side = side_of(n, 2);
    MPI_Datatype by_rows, column, by_columns;
    MPI_Type_vector(side, side, side * ranks, MPI_DOUBLE, &by_rows);
    MPI_Type_vector(side, 1, side * ranks, MPI_DOUBLE, &column);
    MPI_Type_create_hvector(side, 1, sizeof(double), column, &by_columns);
    MPI_Type_free(&column);
    keep(resized(by_rows, side));
    keep(resized(by_columns, side));
}

static void transpose_types(int n) { (void)n; MPI_Alltoall(in, 1, types[0], out, 1, types[1], MPI_COMM_WORLD); }

static void check_transposed(int n) {
    (void)n;
    long width = (long)side * ranks;
    for (long row = 0; row < side; row++)
        for (long column = 0; column < width; column++)
            expect(out[row * width + column], value((int)(column / side), column % side * width + rank * side + row));
}

/* Packed tiles, exchanged with one rank after another. */
static void transpose_pairwise(int n) {
    for (int hops = 1; hops < ranks; hops++)
        MPI_Sendrecv(in + ahead(hops) * n, n, MPI_DOUBLE, ahead(hops), 0, out + behind(hops) * n, n, MPI_DOUBLE,
                     behind(hops), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void check_pairwise(int n) {
    for (int hops = 1; hops < ranks; hops++) expect_block(out + behind(hops) * n, behind(hops), rank * n, n);
}

/* ---- A conjugate-gradient step on a chain of ranks: a halo, and two dot products ----
 *
 * Of the arithmetic there is only what moves cache lines: it writes each line that it sends, and
 * reads each that it receives.
 */

static double dots[2];

static void chain(int n) { (void)n; arrange(1); }

static void cg(int n) {
    for (int i = 0; i < 2 * n; i += DOUBLES_A_LINE) ((volatile double *)in)[i] = value(rank, i);
    halo(n);
    double curvature = 0;
    for (int i = 0; i < 2 * n; i += DOUBLES_A_LINE) curvature += out[i];
    MPI_Allreduce(&curvature, &dots[0], 1, MPI_DOUBLE, MPI_SUM, topology);
    dots[1] = rank + steps++;
    MPI_Allreduce(MPI_IN_PLACE, &dots[1], 1, MPI_DOUBLE, MPI_SUM, topology);
}

static void check_cg(int n) {
    check_halo(n);
    double curvature = 0, residual = 0;
    for (int r = 0; r < ranks; r++) {
        for (int i = 0; i < 2 * n; i += DOUBLES_A_LINE) curvature += value(r, (i + n) % (2 * n));
        residual += r + steps - 1;
    }
    expect(dots[0], curvature);
    expect(dots[1], residual);
}

/* ---- Particles: the counts change with every step, and receivers do not know them ---- */

static void particles_probe(int n) {
    steps++;
    for (int f = 0; f < faces; f++)
        MPI_Isend(in + f * 2 * n, uneven(n, rank, f, steps), MPI_DOUBLE, neighbours[f], f, topology, &requests[f]);
    for (int f = 0; f < faces; f++) {
        MPI_Status status;
        MPI_Probe(neighbours[f], f ^ 1, topology, &status);
        MPI_Get_count(&status, MPI_DOUBLE, &recv_counts[f]);
        MPI_Recv(out + f * 2 * n, recv_counts[f], MPI_DOUBLE, neighbours[f], f ^ 1, topology, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(faces, requests, statuses);
}

static void check_probed(int n) {
    for (int f = 0; f < faces; f++) {
        expect(recv_counts[f], uneven(n, neighbours[f], f ^ 1, steps));
        expect_block(out + f * 2 * n, neighbours[f], (f ^ 1) * 2 * n, recv_counts[f]);
    }
}

static void particles_alltoallv(int n) {
    steps++;
    for (int r = 0; r < ranks; r++) send_counts[r] = r == rank ? 0 : uneven(n, rank, r, steps), send_offsets[r] = r * 2 * n;
    MPI_Alltoall(send_counts, 1, MPI_INT, recv_counts, 1, MPI_INT, MPI_COMM_WORLD);
    lay_end_to_end(recv_counts, recv_offsets, ranks);
    MPI_Alltoallv(in, send_counts, send_offsets, MPI_DOUBLE, out, recv_counts, recv_offsets, MPI_DOUBLE, MPI_COMM_WORLD);
}

static void check_particles(int n) {
    for (int r = 0; r < ranks; r++) {
        expect(recv_counts[r], r == rank ? 0 : uneven(n, r, rank, steps));
        expect_block(out + recv_offsets[r], r, rank * 2 * n, recv_counts[r]);
    }
}

/* ---- A task farm: rank 0 gives the next task to whoever answers. A task's tag is its number. ---- */

static int last_task;

static int tasks(void) { return 2 * (ranks - 1); }

static void hand_out(int n, int task, int worker) {
    if (task < tasks()) MPI_Send(in + task, n, MPI_DOUBLE, worker, task, MPI_COMM_WORLD);
    else MPI_Send(NULL, 0, MPI_DOUBLE, worker, tasks(), MPI_COMM_WORLD);
}

static void farm(int n) {
    MPI_Status status;
    double answer;
    if (rank == 0) {
        int next = 0;
        for (int worker = 1; worker < ranks; worker++) hand_out(n, next++, worker);
        for (int answers = 0; answers < tasks(); answers++) {
            MPI_Recv(&answer, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            out[status.MPI_TAG] = answer;
            hand_out(n, next++, status.MPI_SOURCE);
        }
        return;
    }
    for (;;) {
        MPI_Recv(out, n, MPI_DOUBLE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == tasks()) return;
        last_task = status.MPI_TAG;
        answer = out[0] + out[n - 1];
        MPI_Send(&answer, 1, MPI_DOUBLE, 0, last_task, MPI_COMM_WORLD);
    }
}

static void check_farm(int n) {
    if (rank) expect_block(out, 0, last_task, n);
    else for (int task = 0; task < tasks(); task++) expect(out[task], value(0, task) + value(0, task + n - 1));
}

/* ---- Neighbourhood collectives. Edge e leads e + 1 ranks ahead. ----
 *
 * No two edges join the same ranks, since libraries differ in how they match such edges.
 */

enum { MOST_EDGES = 4 };

static int edges(void) { return ranks - 1 < MOST_EDGES ? ranks - 1 : MOST_EDGES; }

static void graph(int n) {
    int sources[MOST_EDGES], destinations[MOST_EDGES], weights[MOST_EDGES];
    for (int e = 0; e < edges(); e++) {
        sources[e] = behind(e + 1), destinations[e] = ahead(e + 1), weights[e] = 1;
        send_counts[e] = uneven(n, rank, destinations[e], 0), send_offsets[e] = e * 2 * n;
        recv_counts[e] = uneven(n, sources[e], rank, 0);
    }
    lay_end_to_end(recv_counts, recv_offsets, edges());
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, edges(), sources, weights, edges(), destinations, weights,
                                   MPI_INFO_NULL, 0, &topology);
}

static void neighbor_allgather(int n) { MPI_Neighbor_allgather(in, n, MPI_DOUBLE, out, n, MPI_DOUBLE, topology); }
static void neighbor_alltoall(int n) { MPI_Neighbor_alltoall(in, n, MPI_DOUBLE, out, n, MPI_DOUBLE, topology); }

static void neighbor_alltoallv(int n) {
    (void)n;
    MPI_Neighbor_alltoallv(in, send_counts, send_offsets, MPI_DOUBLE, out, recv_counts, recv_offsets, MPI_DOUBLE, topology);
}

static void check_neighbor_allgather(int n) {
    for (int e = 0; e < edges(); e++) expect_block(out + e * n, behind(e + 1), 0, n);
}

static void check_neighbor_alltoall(int n) {
    for (int e = 0; e < edges(); e++) expect_block(out + e * n, behind(e + 1), e * n, n);
}

static void check_neighbor_alltoallv(int n) {
    for (int e = 0; e < edges(); e++) expect_block(out + recv_offsets[e], behind(e + 1), e * 2 * n, recv_counts[e]);
}

/* ---- The v forms, with a block of another size for each rank ---- */

static void shares(int n) {
    for (int r = 0; r < ranks; r++) recv_counts[r] = uneven(n, r, 0, 1);
    lay_end_to_end(recv_counts, recv_offsets, ranks);
}

static void gatherv(int n) {
    (void)n;
    MPI_Gatherv(in, recv_counts[rank], MPI_DOUBLE, out, recv_counts, recv_offsets, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}

static void scatterv(int n) {
    (void)n;
    MPI_Scatterv(in, recv_counts, recv_offsets, MPI_DOUBLE, out, recv_counts[rank], MPI_DOUBLE, 0, MPI_COMM_WORLD);
}

static void allgatherv(int n) {
    (void)n;
    MPI_Allgatherv(in, recv_counts[rank], MPI_DOUBLE, out, recv_counts, recv_offsets, MPI_DOUBLE, MPI_COMM_WORLD);
}

static void check_allgatherv(int n) {
    (void)n;
    for (int r = 0; r < ranks; r++) expect_block(out + recv_offsets[r], r, 0, recv_counts[r]);
}

static void check_gatherv(int n) { if (rank == 0) check_allgatherv(n); }
static void check_scatterv(int n) { (void)n; expect_block(out, 0, recv_offsets[rank], recv_counts[rank]); }

/* ---- Numbering things across ranks: where each rank's share starts, and where it ends ---- */

static void short_scans(int n) {
    MPI_Exscan(in, out, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Scan(in, out + n, n, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void check_scans(int n) {
    for (int i = 0; i < n; i++) {
        double below = 0;
        for (int r = 0; r < rank; r++) below += value(r, i);
        if (rank) expect(out[i], below);
        expect(out[n + i], below + value(rank, i));
    }
}

/* ---- Making, committing and freeing a datatype of n doubles. Only the check moves data with it. ---- */

enum { MOST_BLOCKS = 512 };
static int block_lengths[MOST_BLOCKS], block_starts[MOST_BLOCKS];
static MPI_Datatype (*describe)(int);

static MPI_Datatype vector(int n) {
    MPI_Datatype type;
    MPI_Type_vector(n, 1, 2, MPI_DOUBLE, &type);
    return type;
}

static MPI_Datatype subarray(int n) {
    int whole[3] = {1, n, 2}, part[3] = {1, n, 1}, starts[3] = {0, 0, 0};
    MPI_Datatype type;
    MPI_Type_create_subarray(3, whole, part, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    return type;
}

static MPI_Datatype indexed(int n) {
    MPI_Datatype type;
    MPI_Type_indexed(n, block_lengths, block_starts, MPI_DOUBLE, &type);
    return type;
}

static void choose(MPI_Datatype (*constructor)(int), int n) {
    describe = constructor;
    for (int i = 0; i < n; i++) block_lengths[i] = 1, block_starts[i] = constructor == indexed ? uneven(2, i, 0, 0) + 4 * i : 2 * i;
}

static void of_vectors(int n) { choose(vector, n); }
static void of_subarrays(int n) { choose(subarray, n); }
static void of_indices(int n) { choose(indexed, n); }

static void make_type(int n) {
    keep(describe(n));
    MPI_Type_free(&types[--kept_types]);
}

static void check_type(int n) {
    keep(describe(n));
    MPI_Sendrecv(in, 1, types[kept_types - 1], 0, 0, out, n, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    for (int i = 0; i < n; i++) expect(out[i], value(rank, block_starts[i]));
}

/* ---- Overlap: the time of rank 1's receive, while rank 0 computes after its Isend, or only waits ---- */

/* Several times what a transfer takes, even over tcp. */
static const double COMPUTE_SECONDS_A_BYTE = 1e-9;

static void receive_while(int n, double compute_seconds) {
    double start = MPI_Wtime();
    if (rank <= 1)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, 1 - rank, 1, NULL, 0, MPI_BYTE, 1 - rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 0) {
        MPI_Isend(in, n, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &requests[0]);
        for (double end = MPI_Wtime() + compute_seconds; MPI_Wtime() < end;) {}
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
    untimed_seconds += MPI_Wtime() - start;
    if (rank == 1) MPI_Recv(out, n, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void recv_busy_sender(int n) { receive_while(n, COMPUTE_SECONDS_A_BYTE * n * sizeof *in); }
static void recv_idle_sender(int n) { receive_while(n, 0); }
static void check_received(int n) { if (rank == 1) expect_block(out, 0, 0, n); }

/* ---- The table ---- */

enum { EACH_RANK = 0, EACH_EDGE = -1 };

static const struct pattern {
    const char *name;
    void (*prepare)(int), (*step)(int), (*check)(int);
    /* How many blocks a rank moves in a step. */
    int blocks;
    /* Limits on BYTES, where they are not zero. */
    long least, most;
} PATTERNS[] = {
    {"sendrecv", NULL, sendrecv, check_sendrecv, 1, 0, 0},
    {"halo2d", plane, halo, check_halo, 4, 0, 0},
    {"halo3d", space, halo, check_halo, 6, 0, 0},
    {"halo2d_types", plane_of_types, halo_types, check_ghosts, 4, 0, 64 << 10},
    {"halo3d_types", space_of_types, halo_types, check_ghosts, 6, 0, 0},
    {"halo_persistent", plane_of_requests, halo_persistent, check_halo, 4, 0, 0},
    {"transpose_types", tiles, transpose_types, check_transposed, EACH_RANK, 0, 1 << 20},
    {"transpose_pairwise", NULL, transpose_pairwise, check_pairwise, EACH_RANK, 0, 0},
    {"cg", chain, cg, check_cg, 2, 0, 1 << 20},
    {"particles_probe", chain, particles_probe, check_probed, 2, 0, 1 << 20},
    {"particles_alltoallv", NULL, particles_alltoallv, check_particles, EACH_RANK, 0, 0},
    {"farm", NULL, farm, check_farm, EACH_RANK, 0, 0},
    {"neighbor_allgather", graph, neighbor_allgather, check_neighbor_allgather, EACH_EDGE, 0, 0},
    {"neighbor_alltoall", graph, neighbor_alltoall, check_neighbor_alltoall, EACH_EDGE, 0, 0},
    {"neighbor_alltoallv", graph, neighbor_alltoallv, check_neighbor_alltoallv, EACH_EDGE, 0, 0},
    {"gatherv_uneven", shares, gatherv, check_gatherv, EACH_RANK, 0, 0},
    {"scatterv_uneven", shares, scatterv, check_scatterv, EACH_RANK, 0, 0},
    {"allgatherv_uneven", shares, allgatherv, check_allgatherv, EACH_RANK, 0, 0},
    {"short_scans", NULL, short_scans, check_scans, 2, 0, 4096},
    {"make_vector", of_vectors, make_type, check_type, 1, 16, MOST_BLOCKS * sizeof(double)},
    {"make_subarray", of_subarrays, make_type, check_type, 1, 16, MOST_BLOCKS * sizeof(double)},
    {"make_indexed", of_indices, make_type, check_type, 1, 16, MOST_BLOCKS * sizeof(double)},
    {"recv_busy_sender", NULL, recv_busy_sender, check_received, 1, 32 << 10, 0},
    {"recv_idle_sender", NULL, recv_idle_sender, check_received, 1, 32 << 10, 0},
};

static void checked_step(const struct pattern *pattern, int n, long blocks) {
    clear(2 * blocks * n);
    pattern->step(n);
    pattern->check(n);
}

static void measure(const struct pattern *pattern, long bytes) {
    long blocks = pattern->blocks == EACH_RANK ? ranks : pattern->blocks == EACH_EDGE ? edges() : pattern->blocks;
    if (bytes > STEP_BYTES / blocks || bytes < pattern->least || (pattern->most && bytes > pattern->most)) return;
    int n = (int)(bytes / (long)sizeof *in);
    running = pattern->name;
    if (pattern->prepare) pattern->prepare(n);
    checked_step(pattern, n, blocks);
    double seconds = median_seconds(pattern->step, n);
    checked_step(pattern, n, blocks);
    release();
    if (!rank) printf("%s %ld %.4f\n", pattern->name, bytes, seconds * 1e6);
    fflush(stdout);
}

static void refuse(const char *cause, const char *argument) {
    if (!rank) {
        fprintf(stderr, "patterns: %s%s\nusage: mpiexec -n 2 patterns PATTERN[,PATTERN...] [BYTES...]\n", cause, argument);
    }
    MPI_Finalize();
    exit(2);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 2) refuse("no pattern is named", "");
    if (ranks < 2) refuse("it needs two ranks or more", "");

    bool chosen[LENGTH(PATTERNS)] = {false};
    for (char *name = strtok(argv[1], ","); name; name = strtok(NULL, ",")) {
        bool known = false, wanted = *name != '-';
        name += !wanted;
        for (int p = 0; p < LENGTH(PATTERNS); p++)
            if (!strcmp(name, "all") || !strcmp(name, PATTERNS[p].name)) chosen[p] = wanted, known = true;
        if (!known) refuse("the table in patterns.c has no ", name);
    }
    int size_count = argc > 2 ? argc - 2 : LENGTH(SIZES);
    long sizes[size_count];
    for (int s = 0; s < size_count; s++) {
        char *rest = "";
        sizes[s] = argc > 2 ? strtol(argv[s + 2], &rest, 10) : SIZES[s];
        if (*rest || sizes[s] < (long)sizeof *in) refuse("a size is a number of bytes from 8 up, not ", argv[s + 2]);
    }

    long doubles = 2L * STEP_BYTES / sizeof *in;
    in = allocate(doubles, sizeof *in);
    out = allocate(doubles, sizeof *out);
    for (long i = 0; i < doubles; i++) in[i] = value(rank, i);
    int **tables[] = {&send_counts, &send_offsets, &recv_counts, &recv_offsets};
    for (int t = 0; t < LENGTH(tables); t++) *tables[t] = allocate(ranks, sizeof(int));

    for (int p = 0; p < LENGTH(PATTERNS); p++)
        for (int s = 0; chosen[p] && s < size_count; s++) measure(&PATTERNS[p], sizes[s]);
    for (int t = 0; t < LENGTH(tables); t++) free(*tables[t]);
    free(in);
    free(out);
    MPI_Finalize();
    return 0;
}
