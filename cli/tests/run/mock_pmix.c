/* A mock of libpmix 3 under `srun --mpi=pmix`, whose store is the folder `store`.
 * Like that version it exports nothing that frees a value, and like Slurm it fails a fence that
 * has lasted SLURM_PMIX_TIMEOUT seconds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, TIMEOUT = -24, NOT_FOUND = -46, STRING = 3, UINT32 = 14, BYTE_OBJECT = 27 };

struct proc { char space[256]; uint32_t rank; };
struct value { uint16_t type; union { uint32_t uint32; struct { char *bytes; size_t size; }; }; };

static unsigned setting(const char *name) { return atoi(getenv(name)); }

static FILE *open_entry(unsigned rank, const char *key, const char *mode) {
    char path[600];
    snprintf(path, sizeof path, "store/%u-%s", rank, key);
    return fopen(path, mode);
}

int PMIx_Init(struct proc *me) {
    me->rank = setting("PMIX_RANK");
    return SUCCESS;
}

int PMIx_Put(uint8_t scope, const char *key, struct value *value) {
    (void)scope;
    FILE *entry = open_entry(setting("PMIX_RANK"), key, "w");
    fwrite(value->bytes, 1, value->size, entry);
    return fclose(entry);
}

int PMIx_Get(const struct proc *of, const char *key, void *info, size_t infos, struct value **out) {
    (void)info, (void)infos;
    enum { ROOM = 1 << 16 };
    struct value value = {.type = UINT32, .uint32 = setting("SLURM_STEP_NUM_TASKS")};
    if (!strcmp(key, "pmix.lpeers")) {
        value = (struct value){.type = STRING, .bytes = strdup(getenv("SLURM_GTIDS"))};
    } else if (strcmp(key, "pmix.job.size")) {
        FILE *entry = open_entry(of->rank, key, "r");
        if (!entry) return NOT_FOUND;
        value = (struct value){.type = BYTE_OBJECT, .bytes = malloc(ROOM)};
        value.size = fread(value.bytes, 1, ROOM, entry);
        fclose(entry);
    }
    *(*out = malloc(sizeof value)) = value;
    return SUCCESS;
}

static int fence(void) {
    static int fences;
    char key[32];
    snprintf(key, sizeof key, "fence-%d", fences++);
    fclose(open_entry(setting("PMIX_RANK"), key, "w"));
    unsigned naps = 0;
    for (unsigned rank = 0; rank < setting("SLURM_STEP_NUM_TASKS"); rank++) {
        FILE *entry;
        while (!(entry = open_entry(rank, key, "r"))) {
            if (++naps > 100 * setting("SLURM_PMIX_TIMEOUT")) return TIMEOUT;
            usleep(10000);
        }
        fclose(entry);
    }
    return SUCCESS;
}

int PMIx_Fence_nb(void *procs, size_t count, void *info, size_t infos, void (*done)(int, void *), void *data) {
    (void)procs, (void)count, (void)info, (void)infos;
    done(fence(), data);
    return SUCCESS;
}

int PMIx_Commit(void) { return SUCCESS; }
int PMIx_Finalize(void) { return SUCCESS; }
int PMIx_Abort(void) { return SUCCESS; }
const char *PMIx_Error_string(int status) { return status == TIMEOUT ? "TIMEOUT" : "NOT-FOUND"; }
