/* Usage: killed_in_services SEED
 * Uses a window, a file or spawned children, while one rank or child is killed at a random moment.
 * The rest shrink, and must then be able to use all three. The file is in the working directory. */
#include "death.h"

enum { DELAY_BITS = 15, SIZE_BITS = 17 };
enum service { WINDOW, FILE_ACCESS, CHILDREN, SERVICES };

static char *program, path[64];

/* Keeps the first error of several calls. */
static void note(int *class, int code) {
    if (*class || !code) return;
    char text[MPI_MAX_ERROR_STRING];
    int length;
    *class = class_of(code);
    OK(MPI_Error_string(code, text, &length));
    if (*class != MPIX_ERR_PROC_FAILED && *class != MPIX_ERR_REVOKED) fprintf(stderr, "%s\n", text);
    CHECK(*class == MPIX_ERR_PROC_FAILED || *class == MPIX_ERR_REVOKED);
}

/* Each rank adds to its neighbour's part twice, and reads the total. */
static int use_window(MPI_Comm team, int me, int ranks, int count) {
    MPI_Win window;
    uint32_t *part;
    int class = 0, next = (me + 1) % ranks;
    note(&class, MPI_Win_allocate(count * sizeof *part, sizeof *part, MPI_INFO_NULL, team, &part, &window));
    if (class) return class;
    OK(MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN));
    note(&class, MPI_Win_fence(0, window));
    if (!class) {
        note(&class, MPI_Put(input, count, MPI_UINT32_T, next, 0, count, MPI_UINT32_T, window));
        note(&class, MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    }
    if (!class) note(&class, MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window));
    if (!class) {
        note(&class, MPI_Accumulate(input, count, MPI_UINT32_T, next, 0, count, MPI_UINT32_T, MPI_SUM, window));
        note(&class, MPI_Win_flush(next, window));
        note(&class, MPI_Get(output, count, MPI_UINT32_T, next, 0, count, MPI_UINT32_T, window));
        note(&class, MPI_Win_unlock(next, window));
    }
    for (int i = 0; !class && i < count; i++) CHECK(output[i] == 2 * input[i]);
    note(&class, MPI_Win_free(&window));
    return class;
}

/* The ranks write items in turn, which goes through the aggregators, and read them back. */
static int use_file(MPI_Comm team, int me, int ranks, int count) {
    MPI_File file;
    MPI_Datatype in_turn;
    int class = 0;
    note(&class, MPI_File_open(team, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    if (class) return class;
    OK(MPI_Type_create_resized(MPI_UINT32_T, 0, ranks * sizeof *input, &in_turn));
    OK(MPI_Type_commit(&in_turn));
    note(&class, MPI_File_set_view(file, me * sizeof *input, MPI_UINT32_T, in_turn, "native", MPI_INFO_NULL));
    if (!class) note(&class, MPI_File_write_at_all(file, 0, input, count, MPI_UINT32_T, MPI_STATUS_IGNORE));
    if (!class) note(&class, MPI_File_read_at_all(file, 0, output, count, MPI_UINT32_T, MPI_STATUS_IGNORE));
    CHECK(class || !memcmp(input, output, count * sizeof *input));
    note(&class, MPI_File_close(&file));
    OK(MPI_Type_free(&in_turn));
    return class;
}

/* Parents and children make calls together. With `is_doomed` they go on until one fails. */
static void work_together(MPI_Comm inter, int is_child, int is_doomed, uint64_t seed) {
    MPI_Comm all = MPI_COMM_NULL;
    int class = 0;
    OK(MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN));
    note(&class, MPI_Intercomm_merge(inter, is_child, &all));
    /* A rank for which that has failed cannot revoke the result, and a message would wait for it. */
    if (!class) note(&class, MPI_Barrier(all));
    for (int call = 0; !class && (is_doomed || call < 3); call++)
        class = mixed_call(all, draw(seed, call), KINDS, SIZE_BITS);
    CHECK(!is_doomed || class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED);
    if (class) OK(MPIX_Comm_revoke(inter));
    if (class && all != MPI_COMM_NULL) OK(MPIX_Comm_revoke(all));
}

/* A spawn may fail as a whole if a parent or a child dies meanwhile. */
static int use_children(MPI_Comm team, char *seed, int is_doomed) {
    MPI_Comm inter;
    char *arguments[] = {seed, is_doomed ? "doomed" : "spared", NULL};
    int code = MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, team, &inter, MPI_ERRCODES_IGNORE);
    if (!code) work_together(inter, 0, is_doomed, atoi(seed));
    return class_of(code);
}

static int use(enum service service, MPI_Comm team, char *seed, uint64_t call, int kills_child) {
    int me, ranks, count = 1 + of_any_scale(call, SIZE_BITS);
    OK(MPI_Comm_rank(team, &me));
    OK(MPI_Comm_size(team, &ranks));
    for (int i = 0; i < count; i++) input[i] = items(call, me, me, i), output[i] = 0;
    if (service == CHILDREN) return use_children(team, seed, kills_child);
    return (service == WINDOW ? use_window : use_file)(team, me, ranks, count);
}

int main(int argc, char **argv) {
    CHECK(argc >= 2);
    program = argv[0];
    uint64_t seed = strtoull(argv[1], NULL, 10);
    snprintf(path, sizeof path, "soak-%s", argv[1]);
    start(MPI_THREAD_SINGLE);
    MPI_Comm parent, team = MPI_COMM_WORLD;
    OK(MPI_Comm_get_parent(&parent));
    if (parent != MPI_COMM_NULL) {
        int is_doomed = !strcmp(argv[2], "doomed");
        if (is_doomed && rank == 1) die_soon(draw(seed, 1), DELAY_BITS);
        work_together(parent, 1, is_doomed, seed);
        return MPI_Finalize();
    }

    enum service service = seed % SERVICES;
    int flag = 1, left;
    MPIX_Comm_agree(team, &flag);
    /* A child dies first, and then a parent, so that both meet a spawn's ranks at work. */
    if (service == CHILDREN) use(service, team, argv[1], seed, 1);
    MPIX_Comm_agree(team, &flag);
    if (rank == (int)(draw(seed, 0) % size)) die_soon(draw(seed, 2), DELAY_BITS);
    for (uint64_t call = 0; !use(service, team, argv[1], draw(seed, 3 + call), 0); call++) {}
    OK(MPIX_Comm_revoke(team));
    OK(MPIX_Comm_shrink(MPI_COMM_WORLD, &team));
    OK(MPI_Comm_size(team, &left));
    CHECK(left == size - 1);

    for (service = 0; service < SERVICES; service++) OK(use(service, team, argv[1], draw(seed, service), 0));
    OK(MPI_Barrier(team));
    remove(path);
    OK(MPI_Finalize());
    printf("one of %d survivors\n", left);
}
