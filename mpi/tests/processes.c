/* Spawning and ports. The first argument names a scene, in which this program plays every part. */
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "check.h"

static char *program, **words;
static MPI_Comm parent;

static int is(const char *word, const char *expected) { return word && !strcmp(word, expected); }

static MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, key, value));
    return info;
}

/* Starts more of this scene, or gives the parents if this is one of those. */
static MPI_Comm relatives(int children) {
    MPI_Comm inter = parent;
    if (parent == MPI_COMM_NULL)
        OK(MPI_Comm_spawn(program, words, children, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                          MPI_ERRCODES_IGNORE));
    return inter;
}

/* Messages of every protocol round a ring, and collectives short and long. */
static void exercise(MPI_Comm comm) {
    enum { LONGEST = 1 << 19, BURST = 3000 };
    static int out[LONGEST], in[LONGEST];
    int me, ranks;
    OK(MPI_Comm_rank(comm, &me));
    OK(MPI_Comm_size(comm, &ranks));
    int next = (me + 1) % ranks, previous = (me + ranks - 1) % ranks;
    for (int i = 0; i < LONGEST; i++) out[i] = i + me;
    for (int count = 2; count <= LONGEST; count *= 8) {
        MPI_Request request;
        OK(MPI_Issend(out, count, MPI_INT, next, 0, comm, &request));
        OK(MPI_Recv(in, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        for (int i = 0; i < count; i++) CHECK(in[i] == i + previous);
    }
    /* More than any budget holds, so that credit must come back. */
    for (int i = 0; i < BURST; i++) {
        OK(MPI_Sendrecv(out + i, 300, MPI_INT, previous, 1, in, 300, MPI_INT, next, 1, comm,
                        MPI_STATUS_IGNORE));
        CHECK(in[299] == i + 299 + next);
    }
    for (int count = 1; count <= LONGEST / 2; count *= 64) {
        OK(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, comm));
        for (int i = 0; i < count; i++) CHECK(in[i] == i * ranks + ranks * (ranks - 1) / 2);
    }
}

static int size_of(MPI_Comm comm) {
    int ranks, one = 1, counted;
    OK(MPI_Comm_size(comm, &ranks));
    OK(MPI_Allreduce(&one, &counted, 1, MPI_INT, MPI_SUM, comm));
    CHECK(counted == ranks);
    return ranks;
}

/* Each process numbers the others in its own way, which must show in nothing that is made. */
static void derive(MPI_Comm all) {
    int me, ranks = size_of(all), flags = 7, found;
    MPI_Comm made;
    MPI_Group whole, ends;
    OK(MPI_Comm_rank(all, &me));
    OK(MPI_Comm_split(all, me % 2, -me, &made));
    CHECK(size_of(made) == (ranks + 1 - me % 2) / 2);
    OK(MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made));
    CHECK(size_of(made) <= size);
    OK(MPI_Comm_group(all, &whole));
    OK(MPI_Group_incl(whole, 2, (int[]){ranks - 1, 0}, &ends));
    int is_end = me == 0 || me == ranks - 1;
    OK(MPI_Comm_create(all, ends, &made));
    CHECK(is_end ? size_of(made) == 2 : made == MPI_COMM_NULL);
    if (is_end) {
        OK(MPI_Comm_create_group(all, ends, 5, &made));
        CHECK(size_of(made) == 2);
    }
    if (me == ranks - 1) flags = 5;
    OK(MPIX_Comm_agree(all, &flags));
    CHECK(flags == 5);
    OK(MPI_Comm_dup(all, &made));
    OK(MPI_Comm_set_errhandler(made, MPI_ERRORS_RETURN));
    OK(MPI_Barrier(all));
    if (me == ranks - 1) OK(MPIX_Comm_revoke(made));
    FAILS(MPIX_ERR_REVOKED, MPI_Recv(&found, 1, MPI_INT, MPI_ANY_SOURCE, 0, made, MPI_STATUS_IGNORE));
}

/* The world and its children, merged, and then those and the children that they spawn together. */
static void generations(void) {
    MPI_Comm inter = relatives(2), two, three;
    if (!is(words[1], "last")) {
        OK(MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &two));
        char *arguments[] = {words[0], "last", NULL};
        OK(MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, size_of(two) - 1, two, &inter,
                          MPI_ERRCODES_IGNORE));
    }
    OK(MPI_Intercomm_merge(inter, 0, &three));
    exercise(three);
    derive(three);
    OK(MPI_Comm_disconnect(&inter));
}

/* Two jobs that only their parent has met. */
static void siblings(void) {
    MPI_Comm inter, bridge, all, ours = MPI_COMM_WORLD;
    if (!is(words[1], "second")) OK(MPI_Intercomm_merge(relatives(2), parent != MPI_COMM_NULL, &ours));
    bridge = parent;
    char *arguments[] = {words[0], "second", NULL};
    if (parent == MPI_COMM_NULL)
        OK(MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &bridge,
                          MPI_ERRCODES_IGNORE));
    OK(MPI_Intercomm_create(ours, 0, bridge, 0, 9, &inter));
    OK(MPI_Intercomm_merge(inter, 0, &all));
    CHECK(size_of(all) >= 5);
    derive(all);
}

/* What each program of a spawn is given. */
static void orders(void) {
    int *number, found, codes[5], children;
    char text[MPI_MAX_OBJECT_NAME];
    if (parent != MPI_COMM_NULL) {
        OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found));
        CHECK(size == 3 && *number == (rank == 2));
        CHECK(is(words[1], rank < 2 ? "a b; $c \xff" : "") && !words[2]);
        CHECK(rank < 2 ? is(getcwd(text, sizeof text), "/") : is(getenv("SECOND"), "x=y"));
        OK(MPI_Comm_get_name(parent, text, &found));
        CHECK(is(text, "MPI_COMM_PARENT"));
        OK(MPI_Comm_disconnect(&parent));
        OK(MPI_Comm_get_parent(&parent));
        CHECK(parent == MPI_COMM_NULL);
        return;
    }
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &number, &found));
    CHECK(found && *number == atoi(words[1]));
    MPI_Comm inter;
    MPI_Info infos[] = {info_of("wdir", "/"), info_of("env", "FIRST=1\nSECOND=x=y")};
    OK(MPI_Info_set(infos[0], "soft", "1,8:0:-3"));
    char **lists[] = {(char *[]){"orders", "a b; $c \xff", NULL}, (char *[]){"orders", "", NULL}};
    if (rank == 0)
        OK(MPI_Comm_spawn_multiple(2, (char *[]){program, program}, lists, (int[]){4, 1}, infos, 0,
                                   MPI_COMM_WORLD, &inter, codes));
    else
        OK(MPI_Comm_spawn_multiple(-1, NULL, NULL, NULL, NULL, 0, MPI_COMM_WORLD, &inter, codes));
    for (int i = 0; i < 5; i++) CHECK(codes[i] == (i == 2 || i == 3 ? MPI_ERR_SPAWN : MPI_SUCCESS));
    OK(MPI_Comm_remote_size(inter, &children));
    CHECK(children == 3);
    OK(MPI_Comm_disconnect(&inter));
}

static void spawn_fails(const char *command, MPI_Info info, const char *reason) {
    MPI_Comm inter;
    int code = MPI_Comm_spawn(command, MPI_ARGV_NULL, 2, info, 0, MPI_COMM_WORLD, &inter,
                              MPI_ERRCODES_IGNORE);
    FAILS(MPI_ERR_SPAWN, code);
    CHECK(mentions(code, reason) && inter == MPI_COMM_NULL);
}

static void connect_fails(const char *port, MPI_Info info, const char *reason) {
    MPI_Comm inter;
    int code = MPI_Comm_connect(port, info, 0, MPI_COMM_WORLD, &inter);
    FAILS(MPI_ERR_PORT, code);
    CHECK(mentions(code, reason));
}

/* Every rank gets the root's error, and the job goes on. */
static void refusals(void) {
    char port[MPI_MAX_PORT_NAME], other[MPI_MAX_PORT_NAME], service[32];
    spawn_fails("./absent", MPI_INFO_NULL, "no such file");
    spawn_fails("true", MPI_INFO_NULL, "without calling MPI_Init");
    spawn_fails("false", MPI_INFO_NULL, "exited with status 1");
    spawn_fails(program, info_of("soft", "3:9"), "allows no count");
    spawn_fails(program, info_of("host", "-oops"), "not a host name");
    spawn_fails(program, info_of("env", "RIPSTOP_SLOTS=maybe"), "RIPSTOP_SLOTS");

    OK(MPI_Open_port(MPI_INFO_NULL, port));
    connect_fails("somewhere:27", MPI_INFO_NULL, "not the name of a port");
    connect_fails(port, info_of("timeout", "0.1"), "has not accepted in 0.1 s");
    snprintf(service, sizeof service, "service %d", getpid());
    FAILS(MPI_ERR_NAME, MPI_Lookup_name(service, MPI_INFO_NULL, other));
    OK(MPI_Publish_name(service, MPI_INFO_NULL, port));
    FAILS(MPI_ERR_SERVICE, MPI_Publish_name(service, MPI_INFO_NULL, "another"));
    FAILS(MPI_ERR_SERVICE, MPI_Unpublish_name(service, MPI_INFO_NULL, "another"));
    OK(MPI_Lookup_name(service, MPI_INFO_NULL, other));
    CHECK(is(other, port));
    OK(MPI_Unpublish_name(service, MPI_INFO_NULL, port));
    FAILS(MPI_ERR_NAME, MPI_Lookup_name(service, MPI_INFO_NULL, other));

    /* The caller that gave up is still at the port, and must be passed over. */
    MPI_Comm inter;
    OK(MPI_Bcast(other, sizeof other, MPI_CHAR, 0, MPI_COMM_WORLD));
    if (rank == 0 && size > 1) OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
    if (rank == 1) OK(MPI_Comm_connect(other, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter));
    OK(MPI_Close_port(port));
    FAILS(MPI_ERR_PORT, MPI_Close_port(port));
    connect_fails(port, MPI_INFO_NULL, "does not answer");
}

static void unspawnable(void) {
    int *slots, found;
    OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &slots, &found));
    CHECK(!found);
    spawn_fails(program, MPI_INFO_NULL, "(PMI-1) cannot spawn");
}

/* Somebody ends as the second argument says, while all the others wait. Each prints its process. */
static void ending(void) {
    MPI_Comm inter = relatives(2);
    int is_child = parent != MPI_COMM_NULL, nothing;
    printf("process %d\n", getpid());
    fflush(stdout);
    OK(MPI_Barrier(inter));
    OK(MPI_Barrier(inter));
    if (is(words[1], "late")) {
        OK(MPI_Comm_disconnect(&inter));
        OK(MPI_Finalize());
        if (is_child) sleep(1), puts("the child has finished");
        exit(is_child ? 7 : 0);
    }
    if (is_child && rank == 1 && is(words[1], "crash")) raise(SIGKILL);
    if (is_child && rank == 1 && is(words[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 42);
    if (!is_child && rank == 0 && is(words[1], "orphan")) raise(SIGKILL);
    if (is_child && is(words[1], "silent")) return;
    OK(MPI_Comm_set_errhandler(inter, MPI_ERRORS_ARE_FATAL));
    if (is(words[1], "mismatch")) MPI_Allreduce(&rank, &nothing, 1, MPI_INT, is_child ? MPI_MAX : MPI_SUM, inter);
    MPI_Recv(&nothing, 1, MPI_INT, MPI_ANY_SOURCE, 0, inter, MPI_STATUS_IGNORE);
}

/* Under --survive a child dies, and the rest put another in its place. */
static void replacement(void) {
    MPI_Comm inter = relatives(2), all, living;
    if (!is(words[1], "spare")) {
        OK(MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &all));
        OK(MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN));
        /* So that all have the communicator. Some may hear of the death before they are through. */
        MPI_Barrier(all);
        if (parent != MPI_COMM_NULL && rank == 1) raise(SIGKILL);
        CHECK(MPI_Barrier(all) != MPI_SUCCESS);
        OK(MPIX_Comm_revoke(all));
        OK(MPIX_Comm_shrink(all, &living));
        char *arguments[] = {words[0], "spare", NULL};
        OK(MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, living, &inter, MPI_ERRCODES_IGNORE));
    }
    OK(MPI_Intercomm_merge(inter, 0, &all));
    printf("one of %d\n", size_of(all));
}

/* A child dies, and only one parent has dealt with it. The others wait for that parent in a barrier. */
static void hearsay(void) {
    MPI_Comm inter = relatives(1), all;
    int nothing;
    OK(MPI_Intercomm_merge(inter, parent != MPI_COMM_NULL, &all));
    OK(MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN));
    if (parent != MPI_COMM_NULL) {
        OK(MPI_Recv(&nothing, 0, MPI_INT, 0, 0, all, MPI_STATUS_IGNORE));
        raise(SIGKILL);
    }
    OK(MPI_Barrier(MPI_COMM_WORLD));
    if (rank == 0) OK(MPI_Send(&nothing, 0, MPI_INT, size, 0, all));
    FAILS(MPIX_ERR_PROC_FAILED, rank ? MPI_Barrier(all) : MPI_Recv(&nothing, 0, MPI_INT, size, 0, all, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    puts("heard of it");
}

/* A client that works, and then one that dies. The port goes by this name, and into this file. */
static void server(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter, all;
    if (rank == 0) {
        OK(MPI_Open_port(MPI_INFO_NULL, port));
        OK(MPI_Publish_name(words[1], MPI_INFO_NULL, port));
        FILE *file = fopen(words[1], "w");
        CHECK(fprintf(file, "%s\n", port) > 0 && !fclose(file));
    }
    OK(MPI_Comm_accept(rank ? NULL : port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter));
    OK(MPI_Intercomm_merge(inter, 0, &all));
    exercise(all);
    OK(MPI_Comm_disconnect(&inter));
    int code = MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter), nothing;
    if (code == MPI_SUCCESS) code = MPI_Recv(&nothing, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    FAILS(MPIX_ERR_PROC_FAILED, code);
    CHECK(mentions(code, "rank 0 of another job has"));
}

static void client(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter, all;
    if (is(words[2], "by-name")) OK(MPI_Lookup_name(words[1], MPI_INFO_NULL, port));
    else CHECK(fgets(port, sizeof port, fopen(words[1], "r")));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL));
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    if (is(words[2], "dying")) raise(SIGKILL);
    OK(MPI_Intercomm_merge(inter, 1, &all));
    exercise(all);
    OK(MPI_Comm_disconnect(&inter));
}

/* Two programs that were started by hand, and share only a socket, which they can go on using. */
static int joined(void) {
    int sockets[2];
    char byte = 'x';
    MPI_Comm inter, both;
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    int socket = sockets[fork() == 0];
    start(MPI_THREAD_SINGLE);
    OK(MPI_Comm_join(socket, &inter));
    CHECK(write(socket, "y", 1) == 1 && read(socket, &byte, 1) == 1 && byte == 'y');
    OK(MPI_Intercomm_merge(inter, 0, &both));
    exercise(both);
    OK(MPI_Comm_disconnect(&inter));
    return MPI_Finalize();
}

int main(int count, char **all_words) {
#define SCENE(name) {#name, name}
    struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(generations), SCENE(siblings), SCENE(orders), SCENE(refusals), SCENE(unspawnable),
                  SCENE(ending), SCENE(replacement), SCENE(hearsay), SCENE(server), SCENE(client)}, *scene = scenes;
    program = all_words[0];
    words = all_words + (count > 0);
    if (is(words[0], "joined")) return joined();
    start(MPI_THREAD_SINGLE);
    OK(MPI_Comm_get_parent(&parent));
    while (!is(words[0], scene->name)) CHECK(++scene < scenes + sizeof scenes / sizeof *scenes);
    scene->play();
    return MPI_Finalize();
}
