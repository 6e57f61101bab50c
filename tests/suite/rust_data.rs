//! Rust's messages beyond plain numbers: `bool`s, vectors and objects of any length, and sections.

use std::num::Wrapping;

use serde::{Deserialize, Serialize};
use shrimpi::op::{And, Or, Xor};
use shrimpi::{Any, Data, ErrorClass, Plain, Section};

use crate::rust_api::{class, simulate};

#[test]
fn bools_are_reduced_and_stay_valid_whatever_is_sent() {
    simulate(3, |world| {
        let (own, mut all) = ([true, world.rank() == 1, world.rank() > 0], [false; 3]);
        world.allreduce(&own, &mut all, And)?;
        assert_eq!(all, [true, false, false]);
        world.scope(|scope| scope.allreduce(&own, &mut all, Xor).map(drop))?;
        assert_eq!((all, world.allreduce_value(own[1], Or)?), ([true, true, false], true));

        let bytes = |flags: [bool; 3]| std::hint::black_box(flags).map(u8::from);
        world.sendrecv((&[0u8, 2, 255], world.rank(), 0), (&mut all, Any, 0))?;
        assert_eq!(bytes(all), [0, 1, 1]);
        let mut request = world.irecv(all, world.rank(), 1)?;
        world.send(&[7u8, 0, 7], world.rank(), 1)?;
        assert_eq!(bytes(*request.buffer()?), [1, 0, 1]);
        world.scope(|scope| {
            let incoming = scope.irecv(&mut all, world.rank(), 2)?;
            world.send(&[0u8, 0, 9], world.rank(), 2)?;
            assert_eq!(bytes(*incoming.wait()?.0), [0, 0, 1]);
            Ok(())
        })
    });
}

#[test]
fn plain_types_go_alone_and_in_structs() {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    struct Counter(u8, #[data(plain)] Wrapping<u64>);

    simulate(2, |world| {
        let of = |rank: usize| (Counter(1, Wrapping(rank as u64)), Plain(Wrapping(rank as i16)));
        assert_eq!(world.allgather_value(of(world.rank()))?, [of(0), of(1)]);
        Ok(())
    });
}

#[test]
fn only_senders_know_the_lengths_of_vectors() {
    simulate(3, |world| {
        let (rank, part) = (world.rank(), |from: usize, to: usize| vec![(from, to as u8); 100 * from + to]);
        let mut items = part(rank, 1);
        world.bcast_vec(&mut items, 1)?;
        assert_eq!(items, part(1, 1));
        let (from_all, to_all) = ([0, 1, 2].map(|it| part(it, rank)), [0, 1, 2].map(|it| part(rank, it)));
        assert_eq!(world.gather_vecs(&part(rank, 2), 2)?, if rank == 2 { &from_all[..] } else { &[] });
        assert_eq!(world.allgather_vecs(&part(rank, 0))?, [0, 1, 2].map(|it| part(it, 0)));
        assert_eq!(world.scatter_vecs(&to_all, 0)?, part(0, rank));
        assert_eq!(world.alltoall_vecs(&to_all)?, from_all);
        assert_eq!(class(world.scatter_vecs(&to_all[1..], 0)), Some(ErrorClass::Count));
        assert_eq!(class(world.alltoall_vecs(&to_all[rank / 2..])), Some(ErrorClass::Count));
        Ok(())
    });
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Object {
    Words(Vec<String>),
    Number(usize),
    #[serde(skip)]
    Unsendable,
}

#[test]
fn objects_go_through_every_collective() {
    let of = |rank| if rank == 1 { Object::Words(vec!["é".repeat(999); 9]) } else { Object::Number(rank) };
    simulate(3, |world| {
        let (rank, all) = (world.rank(), [0, 1, 2].map(of));
        let mut value = of(rank);
        world.bcast_object(&mut value, 1)?;
        assert_eq!(value, of(1));
        assert_eq!(world.gather_objects(&of(rank), 0)?, if rank == 0 { &all[..] } else { &[] });
        assert_eq!(world.allgather_objects(&of(rank))?, all);
        assert_eq!(world.scatter_objects(&all, 2)?, of(rank));
        // No rank is left waiting for one that cannot serialise its value.
        let own = if rank == 1 { Object::Unsendable } else { of(rank) };
        assert_eq!(class(world.allgather_objects(&own)), Some(ErrorClass::Type));
        match rank {
            0 => world.send_object("text", 1, 0)?,
            1 => assert_eq!(class(world.recv_object::<u8>(0, 0)), Some(ErrorClass::Type)),
            _ => {}
        }
        Ok(())
    });
}

#[test]
fn sections_may_interleave_but_not_overlap_or_overrun() {
    let mut items = [0u8; 12];
    assert_eq!(class(Section::split(&mut items, [(0, 3, 2, 4), (2, 3, 2, 4)])), None);
    assert_eq!(class(Section::split(&mut items, [(0, 3, 1, 4), (2, 2, 1, 6)])), Some(ErrorClass::Buffer));
    assert_eq!(class(Section::split(&mut items, [(3, 3, 2, 4)])), Some(ErrorClass::Count));
    assert_eq!(class(Section::split(&mut items, [(usize::MAX, 1, 1, 1)])), Some(ErrorClass::Count));
}
