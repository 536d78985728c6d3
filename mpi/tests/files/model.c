/* Usage: model FILE FIRST-SEED CASES
 * Random views, buffers, hints and forms of access, against a model that lists every element. Each
 * case runs on some of the job's first ranks, and every rank works out what all of them do. Views may
 * overlap, so what is written depends only on the step and on where it goes.
 */
#include "../check.h"

#include <stdint.h>
#include <unistd.h>

enum { STEPS = 3, MOST_RANKS = 7, HOLE = 0xee, UNTOUCHED = 0xdd };

static uint64_t state;

static long below(long limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (long)(state >> 33) % limit;
}

/* A datatype, and where each of its elements is. All distances count elements. */
struct shape {
    MPI_Datatype type;
    long count, *at, lower, extent;
};

/* Adds a copy of `item` at this displacement, and widens the bounds to hold it. */
static void place(struct shape *shape, const struct shape *item, long displacement) {
    if (shape->count == 0) shape->lower = displacement + item->lower;
    shape->extent = displacement + item->lower + item->extent - shape->lower;
    shape->at = realloc(shape->at, (shape->count + item->count) * sizeof(long));
    for (long i = 0; i < item->count; i++) shape->at[shape->count++] = displacement + item->at[i];
}

static void discard(struct shape shape) {
    OK(MPI_Type_free(&shape.type));
    free(shape.at);
}

static struct shape listed(const struct shape *item, int width) {
    struct shape shape = {0};
    int blocks = 1 + below(5), lengths[5], starts[5], equal = below(2), next = 0;
    MPI_Aint bytes[5];
    for (int b = 0; b < blocks; b++) {
        lengths[b] = b > 0 && equal ? lengths[0] : 1 + below(3);
        starts[b] = next + below(3);
        bytes[b] = starts[b] * item->extent * width;
        next = starts[b] + lengths[b];
        for (int i = starts[b]; i < next; i++) place(&shape, item, i * item->extent);
    }
    MPI_Datatype items[5] = {item->type, item->type, item->type, item->type, item->type};
    switch (below(3)) {
    case 0: OK(MPI_Type_indexed(blocks, lengths, starts, item->type, &shape.type)); break;
    case 1: OK(MPI_Type_create_hindexed(blocks, lengths, bytes, item->type, &shape.type)); break;
    default: OK(MPI_Type_create_struct(blocks, lengths, bytes, items, &shape.type));
    }
    return shape;
}

/* A box in a matrix, or one rank's share of a matrix that is dealt out in blocks. */
static struct shape of_matrix(const struct shape *item) {
    struct shape shape = {0};
    int is_dealt = below(2), sizes[2], lengths[2], starts[2], grid[2], mine[2];
    int cyclic[2] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_CYCLIC};
    for (int d = 0; d < 2; d++) {
        lengths[d] = 1 + below(2), grid[d] = 1 + below(3), mine[d] = below(grid[d]);
        starts[d] = mine[d] * lengths[d], sizes[d] = starts[d] + lengths[d] + below(4);
    }
    for (int i = 0; i < sizes[0] * sizes[1]; i++) {
        int block[2] = {i / sizes[1] / lengths[0], i % sizes[1] / lengths[1]};
        if (is_dealt) block[0] %= grid[0], block[1] %= grid[1];
        if (block[0] == mine[0] && block[1] == mine[1]) place(&shape, item, i * item->extent);
    }
    shape.lower = 0, shape.extent = sizes[0] * sizes[1] * item->extent;
    if (is_dealt)
        OK(MPI_Type_create_darray(grid[0] * grid[1], mine[0] * grid[1] + mine[1], 2, sizes, cyclic, lengths, grid,
                                  MPI_ORDER_C, item->type, &shape.type));
    else
        OK(MPI_Type_create_subarray(2, sizes, lengths, starts, MPI_ORDER_C, item->type, &shape.type));
    return shape;
}

/* Its runs are multiples of `run` elements, each of which takes `width` bytes where it is used. */
static struct shape any_shape(MPI_Datatype element, int width, long run, int depth) {
    struct shape shape = {0};
    if (depth == 0) {
        shape.count = shape.extent = run * (1 + below(3));
        shape.at = malloc(shape.count * sizeof(long));
        for (long i = 0; i < shape.count; i++) shape.at[i] = i;
        OK(MPI_Type_contiguous(shape.count, element, &shape.type));
    } else {
        struct shape item = any_shape(element, width, run, depth - 1);
        int count = 1 + below(4), length = 1 + below(2), stride = length + below(3);
        switch (below(4)) {
        case 0: shape = listed(&item, width); break;
        case 1: shape = of_matrix(&item); break;
        case 2:
            for (int i = 0; i < count * length; i++) place(&shape, &item, (i / length * stride + i % length) * item.extent);
            OK(MPI_Type_vector(count, length, stride, item.type, &shape.type));
            break;
        default:
            place(&shape, &item, 0);
            shape.lower = 0, shape.extent = item.at[item.count - 1] + 1 + below(4);
            OK(MPI_Type_create_resized(item.type, 0, shape.extent * width, &shape.type));
        }
        discard(item);
    }
    OK(MPI_Type_commit(&shape.type));
    return shape;
}

static long element_at(const struct shape *shape, long index) {
    return index / shape->count * shape->extent + shape->at[index % shape->count];
}

/* What is the same on all ranks of a case. */
static MPI_Datatype element;
static int in_memory, in_file, is_external;
static long run, origin;
static unsigned char *model;
static long model_bytes;

/* One rank's access in one step. */
struct access {
    struct shape view, buffer;
    long displacement, first;
    int items;
};

static struct access any_access(void) {
    int depth = run > 1 ? 2 : 4;
    struct access it = {.view = any_shape(element, in_file, run, below(depth))};
    it.buffer = any_shape(element, in_memory, run, below(depth - 1));
    it.displacement = below(40), it.first = below(2) * below(2 * it.view.count);
    it.items = below(6) ? 1 + below(run > 1 ? 8 : 1 + 400 / it.buffer.count) : 0;
    return it;
}

static long offset_of(const struct access *it, long index) {
    return origin + (it->displacement + element_at(&it->view, it->first + index)) * in_file;
}

/* An element as memory has it, from the bytes that the file has. */
static void decode(const unsigned char *from, unsigned char *to) {
    memset(to, from[0] & 0x80 ? 0xff : 0, in_memory);
    for (int b = 0; b < in_file; b++) to[b] = from[is_external ? in_file - 1 - b : b];
}

static void write_in_model(const struct access *it, int step) {
    long elements = it->items * it->buffer.count, end = elements ? offset_of(it, elements - 1) + in_file : 0;
    if (end > model_bytes) {
        model = realloc(model, end);
        memset(model + model_bytes, 0, end - model_bytes);
        model_bytes = end;
    }
    for (long i = 0; i < elements; i++)
        for (long at = offset_of(it, i), b = at; b < at + in_file; b++) model[b] = (b * 2654435761u >> 13) + 37 * step;
}

/* Makes the access in one of MPI's forms, and gives the bytes that its status reports. */
static long make(MPI_File file, const struct access *it, void *buffer, int writes, int form) {
    MPI_Status status;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Offset position;
    MPI_Count bytes;
    OK(MPI_File_set_view(file, origin + it->displacement * in_file, element, it->view.type,
                         is_external ? "external32" : "native", MPI_INFO_NULL));
    OK(MPI_File_seek(file, it->first, MPI_SEEK_SET));
#define EITHER(read, write, ...) OK(writes ? MPI_File_##write(file, __VA_ARGS__) : MPI_File_##read(file, __VA_ARGS__))
#define DATA buffer, it->items, it->buffer.type
    switch (form) {
    case 0: EITHER(read_at, write_at, it->first, DATA, &status); break;
    case 1: EITHER(read_at_all, write_at_all, it->first, DATA, &status); break;
    case 2: EITHER(iread_at_all, iwrite_at_all, it->first, DATA, &request); break;
    case 3: EITHER(iread, iwrite, DATA, &request); break;
    case 4: EITHER(read_all, write_all, DATA, &status); break;
    case 5: EITHER(iread_all, iwrite_all, DATA, &request); break;
    default:
        EITHER(read_all_begin, write_all_begin, DATA);
        EITHER(read_all_end, write_all_end, buffer, &status);
    }
    if (request != MPI_REQUEST_NULL) OK(MPI_Wait(&request, &status));
    OK(MPI_File_get_position(file, &position));
    CHECK(position == it->first + (form >= 3) * it->items * it->buffer.count);
    OK(MPI_File_get_byte_offset(file, it->first, &position));
    CHECK(position == offset_of(it, 0));
    OK(MPI_Get_elements_x(&status, MPI_BYTE, &bytes));
    return bytes;
}

static void step(MPI_File file, int ranks, int number, int writes) {
    struct access mine = {0};
    for (int other = 0; other < ranks; other++) {
        struct access it = any_access();
        if (writes) write_in_model(&it, number);
        if (other == rank) mine = it;
        else discard(it.view), discard(it.buffer);
    }
    long elements = mine.items * mine.buffer.count, found = 0;
    long bytes = (element_at(&mine.buffer, elements) + 1) * in_memory;
    unsigned char *expected = memset(malloc(bytes), UNTOUCHED, bytes), *buffer = malloc(bytes);
    if (!writes) memcpy(buffer, expected, bytes);
    for (; found < elements && offset_of(&mine, found) < model_bytes; found++)
        decode(model + offset_of(&mine, found), expected + element_at(&mine.buffer, found) * in_memory);
    if (writes) memcpy(buffer, expected, bytes);
    CHECK(make(file, &mine, buffer, writes, below(7)) == found * in_memory);
    CHECK(memcmp(buffer, expected, bytes) == 0);
    discard(mine.view), discard(mine.buffer), free(expected), free(buffer);
}

static MPI_Info any_hints(void) {
    MPI_Info hints;
    OK(MPI_Info_create(&hints));
    const char *keys[] = {"cb_buffer_size", "cb_nodes", "striping_unit", "striping_factor"};
    long values[] = {run * (150 + below(4000)), 1 + below(MOST_RANKS), run * (100 + below(900)), 1 + below(4)};
    for (int k = 0; k < 4; k++) {
        char value[24];
        snprintf(value, sizeof value, "%ld", values[k]);
        if (below(3) > k / 2) OK(MPI_Info_set(hints, keys[k], value));
    }
    if (below(2)) OK(MPI_Info_set(hints, "collective_buffering", below(4) ? "true" : "false"));
    if (!below(4)) OK(MPI_Info_set(hints, "romio_ds_read", "disable"));
    return hints;
}

static void check_file(const char *path) {
    unsigned char *bytes = malloc(model_bytes + 1);
    FILE *stream = fopen(path, "r");
    CHECK((long)fread(bytes, 1, model_bytes + 1, stream) == model_bytes);
    CHECK(memcmp(bytes, model, model_bytes) == 0);
    fclose(stream), free(bytes);
}

static void run_case(MPI_Comm comm, int ranks, const char *path) {
    int kind = below(3);
    element = (MPI_Datatype[]){MPI_BYTE, MPI_SHORT, MPI_LONG}[kind];
    is_external = !below(4);
    in_memory = (int[]){1, 2, 8}[kind], in_file = is_external && kind == 2 ? 4 : in_memory;
    /* Some runs are long enough for a file's thread, and for holes that are not read. */
    run = below(16) ? 1 : 20000 / in_memory, origin = below(9);
    model_bytes = origin + below(3000) * run * in_file;
    model = memset(realloc(model, model_bytes + 1), HOLE, model_bytes);
    if (rank == 0) {
        FILE *stream = fopen(path, "w");
        CHECK(stream && (long)fwrite(model, 1, model_bytes, stream) == model_bytes && fclose(stream) == 0);
    }
    MPI_File file;
    MPI_Info hints = any_hints();
    OK(MPI_File_open(comm, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, hints, &file));
    OK(MPI_Info_free(&hints));
    OK(MPI_File_set_atomicity(file, !below(8)));
    for (int number = 0; number < STEPS; number++) {
        step(file, ranks, number, 1);
        OK(MPI_Barrier(comm));
        if (rank == 0) check_file(path);
        step(file, ranks, number, 0);
    }
    OK(MPI_File_close(&file));
    CHECK(rank > 0 || access(path, F_OK) != 0);
}

static long seed;

static void name_the_seed(void) {
    if (seed) fprintf(stderr, "rank %d: the seed was %ld\n", rank, seed);
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 4 && atol(argv[2]) > 0);
    atexit(name_the_seed);
    for (seed = atol(argv[2]); seed < atol(argv[2]) + atol(argv[3]); seed++) {
        int ranks = 1 + seed % size;
        MPI_Comm comm;
        OK(MPI_Comm_split(MPI_COMM_WORLD, rank < ranks ? 0 : MPI_UNDEFINED, 0, &comm));
        if (comm == MPI_COMM_NULL) continue;
        state = seed * 0x9e3779b97f4a7c15u;
        run_case(comm, ranks, argv[1]);
        OK(MPI_Comm_free(&comm));
    }
    seed = 0;
    return MPI_Finalize();
}
