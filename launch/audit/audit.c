/* Gives ripstop's libraries to any process of a job that asks the loader for MPICH's or Open MPI's,
 * whatever its run path, and even by a full path. See rtld-audit(7).
 *
 * Unlike a preloaded library, this changes nothing for a process that asks for no MPI library, and
 * leaves the order of symbols alone, on which profilers and sanitizers depend. It is loaded into
 * every process of the job, so it does without a second copy of the C library. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#define OPEN_MPI "libmpi.so.40"

/* NAME=PATH entries, each ended by a zero, and then an empty one. */
static char replacements[1 << 16];
static bool warns, uses_open_mpi;

/* What follows `start` in `text`, or null if `text` starts otherwise. */
static char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return NULL;
    return (char *)text;
}

/* The entries are copied, since a program may overwrite its first environment. */
__attribute__((constructor)) static void read_environment(int argc, char **argv, char **variables) {
    (void)argc, (void)argv;
    for (; variables && *variables; variables++) {
        const char *rank = after(*variables, "RIPSTOP_JOB_RANK=");
        if (rank) warns = rank[0] == '0';
        const char *list = after(*variables, "RIPSTOP_JOB_LIBRARIES=");
        for (size_t i = 0; list && list[i] && i < sizeof replacements - 2; i++)
            replacements[i] = list[i] == ':' ? 0 : list[i];
    }
}

static long system_call(long number, long a, long b, long c, long d) {
#if defined(__x86_64__)
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(fourth) : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long call __asm__("x8") = number, first __asm__("x0") = a, second __asm__("x1") = b;
    register long third __asm__("x2") = c, fourth __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(first) : "r"(call), "r"(second), "r"(third), "r"(fourth) : "memory");
    return first;
#else
#error "ripstop runs on x86-64 and 64-bit Arm"
#endif
}

/* Only a warning, since a process may load Open MPI and never call it. */
static void warn_of_open_mpi(void) {
    static const char text[] =
        "ripstop: warning: a program of this job loads Open MPI (" OPEN_MPI "), which this "
        "installation cannot replace, so each of its processes is a job of one rank; use the ripstop "
        "that `make install` installs\n";
    if (warns) system_call(SYS_write, 2, (long)text, sizeof text - 1, 0);
    warns = false;
}

static const char *file_name(const char *path) {
    const char *name = path;
    for (const char *at = path; *at; at++)
        if (*at == '/') name = at + 1;
    return name;
}

/* Whether `path` leads to Open MPI's library, by however many links. The loader's lock is held. */
static bool leads_to_open_mpi(const char *path) {
    static char link[32] = "/proc/self/fd/", target[4096];
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_PATH | O_CLOEXEC, 0), power = 1;
    if (file < 0) return false;
    char *digit = after(link, "/proc/self/fd/");
    while (power * 10 <= file) power *= 10;
    for (; power > 0; power /= 10) *digit++ = '0' + file / power % 10;
    *digit = 0;
    long length = system_call(SYS_readlinkat, AT_FDCWD, (long)link, (long)target, sizeof target - 1);
    system_call(SYS_close, file, 0, 0, 0);
    target[length > 0 ? length : 0] = 0;
    return after(file_name(target), OPEN_MPI);
}

static char *replacement(const char *name) {
    for (const char *entry = replacements; *entry;) {
        char *rest = after(entry, name);
        if (rest && *rest == '=') return rest + 1;
        while (*entry++) {}
    }
    return NULL;
}

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned step) {
    (void)cookie;
    if (step != LA_SER_ORIG) return (char *)path;
    const char *name = file_name(path), *version = after(name, "libmpi.so");

    /* Without a version it could be either library, and a process must not get both. */
    if (version && !*version && replacement(OPEN_MPI) &&
        (uses_open_mpi || (name != path && leads_to_open_mpi(path))))
        name = OPEN_MPI;
    if (after(name, OPEN_MPI)) {
        name = OPEN_MPI;
        uses_open_mpi = true;
        if (!replacement(name)) warn_of_open_mpi();
    }
    char *ours = replacement(name);
    return ours ? ours : (char *)path;
}
