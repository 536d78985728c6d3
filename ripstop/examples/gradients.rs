//! Data-parallel training: each rank holds some samples, and an allreduce sums their gradients.

use ripstop::Sum;

const SAMPLES: usize = 1200;
const STEPS: usize = 300;
const LEARNING_RATE: f32 = 0.5;
/// The weights that made the data, and that training should find again.
const TRUTH: [f32; 3] = [2.0, -1.0, 0.5];

fn main() -> ripstop::Result<()> {
    let world = ripstop::init()?;
    let samples: Vec<_> = (world.rank()..SAMPLES).step_by(world.size()).map(sample).collect();

    let mut weights = [0.0; 3];
    for _ in 0..STEPS {
        let mut gradients = [0.0; 3];
        for (features, target) in &samples {
            let error = predict(&weights, features) - target;
            for (gradient, feature) in gradients.iter_mut().zip(features) {
                *gradient += error * feature;
            }
        }
        // Every rank gets the same bits, so the copies of the model never drift apart.
        world.allreduce_in_place(&mut gradients, Sum)?;
        for (weight, gradient) in weights.iter_mut().zip(gradients) {
            *weight -= LEARNING_RATE * gradient / SAMPLES as f32;
        }
    }

    if world.rank() == 0 {
        println!("weights: {weights:.3?}");
    }
    Ok(())
}

fn sample(index: usize) -> ([f32; 3], f32) {
    let time = index as f32;
    let features = [time.sin(), (0.37 * time).cos(), 1.0];
    (features, predict(&TRUTH, &features))
}

fn predict(weights: &[f32; 3], features: &[f32; 3]) -> f32 {
    weights.iter().zip(features).map(|(weight, feature)| weight * feature).sum()
}
