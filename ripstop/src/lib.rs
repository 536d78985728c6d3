//! Fast, reproducible collectives for clusters.
