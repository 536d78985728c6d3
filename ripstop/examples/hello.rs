//! A first program: `cargo build --example hello && ripstop run -n 4 target/debug/examples/hello`.

use ripstop::Sum;

fn main() -> ripstop::Result<()> {
    let world = ripstop::init()?;
    let total = world.allreduce_value(world.rank() + 1, Sum)?;
    println!("rank {} of {}: the total is {total}", world.rank(), world.size());
    Ok(())
}
