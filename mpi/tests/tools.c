/* The tools interface: before, while and after MPI runs. */
#include <stddef.h>

#include "check.h"

typedef unsigned long long Number;

static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name) {
    MPI_T_cvar_handle handle;
    int index, count;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(count == 4096);
    return handle;
}

static int holds(MPI_T_cvar_handle handle, const char *expected) {
    char value[4096];
    OK(MPI_T_cvar_read(handle, value));
    return strcmp(value, expected) == 0;
}

static MPI_T_pvar_handle variable(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK(count == 1);
    return handle;
}

static Number value(MPI_T_pvar_handle handle) {
    Number found;
    OK(MPI_T_pvar_read(session, handle, &found));
    return found;
}

static void reduce(int times) {
    double data[3] = {0};
    while (times--) OK(MPI_Allreduce(MPI_IN_PLACE, data, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
}

static void a_setting_is_written_before_the_start(void) {
    MPI_T_cvar_handle handle = control("RIPSTOP_REPRODUCIBLE");
    char text[8];
    int flag;
    MPI_Info info;
    CHECK(holds(handle, "off"));
    int refusal = MPI_T_cvar_write(handle, "maybe");
    CHECK(refusal == MPI_T_ERR_INVALID && mentions(refusal, "use on or off") && holds(handle, "off"));
    OK(MPI_T_cvar_write(handle, "Yes"));
    start(MPI_THREAD_SINGLE);
    CHECK(MPI_T_cvar_write(handle, "off") == MPI_T_ERR_CVAR_SET_NEVER && holds(handle, "on"));
    OK(MPI_Comm_get_info(MPI_COMM_WORLD, &info));
    OK(MPI_Info_get_string(info, "ripstop_reproducible", &(int){sizeof text}, text, &flag));
    CHECK(flag && strcmp(text, "true") == 0);
    OK(MPI_Info_free(&info));
    MPI_T_cvar_handle stale = handle;
    OK(MPI_T_cvar_handle_free(&handle));
    CHECK(handle == MPI_T_CVAR_HANDLE_NULL && MPI_T_cvar_read(stale, text) == MPI_T_ERR_INVALID_HANDLE);
}

static void strings_and_categories(void) {
    char name[9];
    int index, len = sizeof name, scope, count, sums[2] = {0, 0}, children[3];
    OK(MPI_T_cvar_get_index("RIPSTOP_SHM", &index));
    OK(MPI_T_cvar_get_info(index, name, &len, NULL, NULL, NULL, NULL, NULL, NULL, &scope));
    CHECK(strcmp(name, "RIPSTOP_") == 0 && len == sizeof "RIPSTOP_SHM" && scope == MPI_T_SCOPE_ALL_EQ);
    CHECK(MPI_T_cvar_get_index("RIPSTOP_NOTHING", &index) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_category_get_num_events(-1, &count) == MPI_T_ERR_INVALID_INDEX);
    OK(MPI_T_category_get_index("ripstop", &index));
    OK(MPI_T_category_get_categories(index, 3, children));
    for (int i = 0; i < 3; i++) {
        int held[2];
        OK(MPI_T_category_get_info(children[i], NULL, NULL, NULL, NULL, &held[0], &held[1], NULL));
        sums[0] += held[0];
        sums[1] += held[1];
    }
    CHECK(MPI_T_cvar_get_num(&count) == MPI_SUCCESS && count == sums[0]);
    CHECK(MPI_T_pvar_get_num(&count) == MPI_SUCCESS && count == sums[1]);
}

static void counters_count_while_they_are_started(void) {
    MPI_T_pvar_handle calls = variable("MPI_Allreduce_calls", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle bytes = variable("MPI_Allreduce_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle timer = variable("MPI_Allreduce_seconds", MPI_T_PVAR_CLASS_TIMER);
    Number taken;
    double seconds, began = MPI_Wtime();
    reduce(1);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    reduce(2);
    OK(MPI_T_pvar_stop(session, calls));
    reduce(4);
    OK(MPI_T_pvar_read(session, timer, &seconds));
    CHECK(value(calls) == 2 && value(bytes) == 6 * 24 && seconds > 0 && seconds < MPI_Wtime() - began);
    OK(MPI_T_pvar_readreset(session, bytes, &taken));
    OK(MPI_T_pvar_write(session, calls, &(Number){100}));
    OK(MPI_T_pvar_start(session, calls));
    reduce(1);
    CHECK(taken == 6 * 24 && value(bytes) == 24 && value(calls) == 101);
    OK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK(value(calls) == 0 && value(bytes) == 0);
    CHECK(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &taken) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(MPI_T_pvar_read(MPI_T_PVAR_SESSION_NULL, calls, &taken) == MPI_T_ERR_INVALID_SESSION);
}

/* The other ranks wait for a word from rank 0, so that nothing of theirs is in its queues. */
static void queues_show_what_waits(void) {
    MPI_T_pvar_handle posted = variable("posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle unexpected = variable("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Request request;
    CHECK(MPI_T_pvar_stop(session, posted) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK(MPI_T_pvar_reset(session, posted) == MPI_T_ERR_PVAR_NO_WRITE);
    if (rank > 0) {
        OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        return;
    }
    OK(MPI_Irecv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, &request));
    OK(MPI_Send(NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF));
    OK(MPI_Probe(0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    CHECK(value(posted) == 1 && value(unexpected) == 1);
    OK(MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(value(posted) == 0 && value(unexpected) == 0);
    for (int other = 1; other < size; other++) OK(MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD));
}

struct completion {
    int call, peer;
    Number bytes;
    double seconds;
};

struct seen {
    struct completion last;
    MPI_T_event_instance instance;
    MPI_Count timestamp;
    int events, dropped, freed;
};

static void on_event(MPI_T_event_instance event, MPI_T_event_registration handle, MPI_T_cb_safety safety, void *state) {
    struct seen *seen = state;
    Number bytes;
    CHECK(handle != NULL && safety != MPI_T_CB_REQUIRE_NONE);
    OK(MPI_T_event_copy(event, &seen->last));
    OK(MPI_T_event_read(event, 2, &bytes));
    OK(MPI_T_event_get_timestamp(event, &seen->timestamp));
    CHECK(bytes == seen->last.bytes && MPI_T_event_read(event, 4, &bytes) == MPI_T_ERR_INVALID_INDEX);
    seen->instance = event;
    seen->events++;
}

static void on_drop(MPI_Count count, MPI_T_event_registration handle, int source, MPI_T_cb_safety safety, void *state) {
    CHECK(handle != NULL && source == 0 && safety != MPI_T_CB_REQUIRE_NONE);
    ((struct seen *)state)->dropped += count;
}

static void on_free(MPI_T_event_registration handle, MPI_T_cb_safety safety, void *state) {
    CHECK(handle != NULL && safety != MPI_T_CB_REQUIRE_NONE);
    ((struct seen *)state)->freed++;
}

static void events_reach_a_callback_that_is_safe_enough(void) {
    struct seen seen = {0};
    MPI_T_event_registration handle;
    MPI_T_enum names;
    MPI_Datatype types[4];
    MPI_Aint starts[4];
    MPI_Count now;
    char name[32];
    int index, elements = 4, data[5] = {0};
    OK(MPI_T_event_get_index("call_completed", &index));
    OK(MPI_T_event_get_info(index, NULL, NULL, NULL, types, starts, &elements, &names, NULL, NULL, NULL, NULL));
    OK(MPI_T_enum_get_item(names, 3, NULL, name, &(int){sizeof name}));
    CHECK(elements == 4 && types[3] == MPI_DOUBLE && starts[3] == offsetof(struct completion, seconds));
    CHECK(strcmp(name, "seconds") == 0);
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &handle));
    OK(MPI_T_event_set_dropped_handler(handle, on_drop));
    OK(MPI_T_event_register_callback(handle, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, &seen, on_event));
    reduce(2);
    OK(MPI_T_event_register_callback(handle, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &seen, on_event));
    OK(MPI_Send(data, 3, MPI_INT, 0, 0, MPI_COMM_SELF));
    OK(MPI_Recv(data, 5, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE));
    OK(MPI_T_event_handle_free(handle, &seen, on_free));
    reduce(1);
    OK(MPI_T_pvar_get_index("MPI_Recv_calls", MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_source_get_timestamp(0, &now));
    CHECK(seen.dropped == 2 && seen.events == 2 && seen.freed == 1 && seen.timestamp <= now);
    CHECK(seen.last.call == index && seen.last.peer == rank && seen.last.bytes == 12);
    CHECK(MPI_T_event_get_source(seen.instance, &index) == MPI_T_ERR_INVALID_HANDLE);
}

int main(void) {
    int provided, count;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    for (int i = 0; i < 2; i++) OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle barriers = variable("MPI_Barrier_calls", MPI_T_PVAR_CLASS_COUNTER);
    OK(MPI_T_pvar_start(session, barriers));
    a_setting_is_written_before_the_start();
    strings_and_categories();
    queues_show_what_waits();
    counters_count_while_they_are_started();
    events_reach_a_callback_that_is_safe_enough();
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Finalize());
    OK(MPI_T_finalize());
    CHECK(value(barriers) == 1);
    OK(MPI_T_finalize());
    CHECK(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    CHECK(MPI_T_pvar_session_free(&session) == MPI_T_ERR_INVALID_SESSION);
    return MPI_T_finalize();
}
