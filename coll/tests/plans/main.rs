//! Plans, held to the checker and to their promises.

mod broken;
mod every_algorithm;
mod families;
mod inter;
mod manual;
mod promises;
mod simulation;
mod support;
mod traces;
