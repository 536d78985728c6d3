/* Gives ripstop's libraries to any process of a job that asks the loader for MPICH's, whatever its
 * run path, and even by a full path. See rtld-audit(7).
 *
 * Unlike a preloaded library, this changes nothing for a process that asks for no MPI library, and
 * leaves the order of symbols alone, on which profilers and sanitizers depend. It is loaded into
 * every process of the job, so it does without a second copy of the C library. */
#define _GNU_SOURCE
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

/* NAME=PATH entries, each ended by a zero, and then an empty one. */
static char replacements[1 << 16];
static bool warns;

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

static void write_to_stderr(const char *text, size_t length) {
#if defined(__x86_64__)
    long call = SYS_write;
    __asm__ volatile("syscall" : "+a"(call) : "D"(2L), "S"(text), "d"(length) : "rcx", "r11", "memory");
#elif defined(__aarch64__)
    register long call __asm__("x8") = SYS_write, file __asm__("x0") = 2;
    register const char *start __asm__("x1") = text;
    register size_t bytes __asm__("x2") = length;
    __asm__ volatile("svc 0" : "+r"(file) : "r"(call), "r"(start), "r"(bytes) : "memory");
#else
#error "ripstop runs on x86-64 and 64-bit Arm"
#endif
}

/* Only a warning, since a process may load Open MPI and never call it. */
static void warn_of_open_mpi(void) {
    static const char text[] =
        "ripstop: warning: a program of this job loads Open MPI (libmpi.so.40), which ripstop cannot "
        "replace, so each of its processes is a job of one rank; rebuild it with ripstop's mpicc, "
        "mpicxx or mpifort\n";
    if (warns) write_to_stderr(text, sizeof text - 1);
    warns = false;
}

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned step) {
    (void)cookie;
    if (step != LA_SER_ORIG) return (char *)path;
    const char *name = path;
    for (const char *at = path; *at; at++)
        if (*at == '/') name = at + 1;

    if (after(name, "libmpi.so.40")) warn_of_open_mpi();
    for (const char *entry = replacements; *entry;) {
        char *rest = after(entry, name);
        if (rest && *rest == '=') return rest + 1;
        while (*entry++) {}
    }
    return (char *)path;
}
