//! Plans, held to the checker and to their promises.

mod broken;
mod every_algorithm;
mod inter;
mod promises;
mod simulation;
mod support;
