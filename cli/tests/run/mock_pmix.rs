//! Jobs under `mock_pmix.c`, which stands for an old PMIx under Slurm.

use crate::support::{EXCHANGES, Outcome, identities, run};

/// Runs three ranks, whose fences may last `seconds`.
fn srun(seconds: u32, script: &str) -> Outcome {
    let command = format!(
        "cc -Wall -Wextra -Werror -shared -fPIC $ROOT/cli/tests/run/mock_pmix.c -o libpmix.so.2
        mkdir store
        export LD_LIBRARY_PATH=. SLURM_STEP_NUM_TASKS=3 SLURM_GTIDS=0,1,2 SLURM_PMIX_TIMEOUT={seconds}
        PMIX_RANK=0 $PUPPET & PMIX_RANK=1 $PUPPET & PMIX_RANK=2 $PUPPET
        status=$?; wait; exit $status"
    );
    run(&command, script)
}

#[test]
fn a_library_older_than_4_2_is_enough() {
    srun(60, EXCHANGES).prints(&identities(3, "PMIx"));
}

#[test]
fn a_rank_may_finish_later_than_a_fence_can_wait() {
    srun(4, "join 0:sleep=6000 barrier allgather leave").prints(&[""; 0]);
}

#[test]
fn a_fence_that_times_out_names_the_setting() {
    let command = "cc -shared -fPIC $ROOT/cli/tests/run/mock_pmix.c -o libpmix.so.2; mkdir store
        LD_LIBRARY_PATH=. SLURM_STEP_NUM_TASKS=2 SLURM_GTIDS=0,1 SLURM_PMIX_TIMEOUT=0 PMIX_RANK=0 $PUPPET";
    run(command, "join").fails(99, "only for SLURM_PMIX_TIMEOUT seconds");
}
