//! Averages, and operations with notes.

use ripstop::{Average, Call, Complex, ErrorKind, Noted, Root, Sum, UserOperation, bf16, f16};

use crate::harness::{SHM, fixed_jobs};
use crate::typed::{on, world};

#[test]
fn an_average_is_the_sum_over_its_ranks_divided_once() {
    on(&[1, 3, 4], SHM, |world| {
        let (rank, size) = (world.rank(), world.size());
        let mine = || vec![(rank * rank + 1) as f32; 2 * size];
        let over = |ranks| (0..ranks).map(|it| it * it + 1).sum::<usize>() as f32 / ranks as f32;
        let whole = vec![over(size); 2 * size];

        let mut data = mine();
        ripstop::scope(|scope| {
            world.start(scope, Call::allreduce_in_place(&mut data, Average)).map(drop)
        })?;
        assert_eq!(data, whole);
        assert_eq!(
            world.start_owned(mine(), |it| Call::allreduce_in_place(it, Average))?.wait()?,
            whole
        );
        let mut prepared =
            world.prepare(mine(), mine(), |it, all| Call::allreduce(it, all, Average))?;
        for _ in 0..2 {
            prepared.run().and_then(|_| prepared.wait())?;
            assert_eq!(prepared.output(), whole);
        }

        let at_root = if rank == 0 { whole } else { mine() };
        assert_eq!(world.run(Call::reduce_in_place(&mut mine(), Average, 0))?.output, at_root);
        assert_eq!(world.run(Call::scan_in_place(&mut mine(), Average))?.output[0], over(rank + 1));
        let below = if rank == 0 { 1.0 } else { over(rank) };
        assert_eq!(world.run(Call::exscan_in_place(&mut mine(), Average))?.output[0], below);
        assert_eq!(
            world.run(Call::reduce_scatter(&mine(), &mut [0.0; 2], Average))?.output,
            [over(size); 2]
        );
        let mut pair = [1.0];
        world.reduce_local(&[2.0], &mut pair, Average)?;
        assert_eq!(pair, [1.5]);

        let (value, mean) = (mine()[0], over(size));
        let mut halves = vec![f16::from_f32(value); 2500];
        world.allreduce_in_place(&mut halves, Average)?;
        assert_eq!(halves, vec![f16::from_f32(mean); 2500]);
        assert_eq!(world.allreduce_value(bf16::from_f32(value), Average)?, bf16::from_f32(mean));
        assert_eq!(
            world.allreduce_value(Complex::new(value, -value), Average)?,
            Complex::new(mean, -mean)
        );

        if size > 1 {
            let side = usize::from(rank > 0);
            let coupled = world.split(side as u32, 0)?.connect(world, 1 - side, 0)?;
            let (mut theirs, root) = ([0.0], [Root::Here, Root::Rank(0)][side]);
            coupled.reduce(&[rank as f64], &mut theirs, Average, root)?;
            assert_eq!(theirs[0], [size as f64 / 2.0, 0.0][side]);
        }
        Ok(())
    });
}

#[test]
fn ranks_must_agree_on_notes_and_on_averaging() {
    for job in fixed_jobs(&[2], SHM) {
        job.run(|_| {
            let world = world();
            let (rank, mut data) = (world.rank(), [1.0_f32; 6]);
            let add = UserOperation::commutative(|a: [u8; 3], b| [0, 1, 2].map(|it| a[it] + b[it]));
            assert_eq!(world.allreduce_value([1; 3], &Noted::new(&add, "in lux")).unwrap(), [2; 3]);

            let shapes = ["of shape [2, 3]", "of shape [3, 2]"].map(|it| Noted::new(Sum, it));
            let ends = [Noted::new(Sum, ""), Noted::new(Average, "")];
            for (operations, words) in
                [(shapes, "f32 of shape [3, 2]"), (ends, "f32 to be averaged")]
            {
                let error = world
                    .duplicate()
                    .unwrap()
                    .allreduce_in_place(&mut data, &operations[rank])
                    .unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Mismatch);
                assert!(
                    error
                        .to_string()
                        .contains(&format!("rank 1 called MPI_Allreduce(6 x {words}, MPI_SUM)")),
                    "{error}"
                );
            }
        });
    }
}
