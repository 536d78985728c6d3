//! Messages between ranks, over shared memory and libfabric.
