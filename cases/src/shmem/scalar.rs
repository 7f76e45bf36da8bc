//! `p` and `g`. A library combines those of a warp's lanes where it can, so the cases vary how alike
//! the lanes are.

use gin_api::{Case, Fault, Layout, Result, Test, ValueType};

use super::scene::{Direction, Edges, LANES, Part, Scene, Shape};
use super::with_small_parts;

gin_api::include_kernels!("shmem/scalar.cu");

/// One type of each width.
pub const UNSIGNED: [ValueType; 4] =
    [ValueType::U8, ValueType::U16, ValueType::U32, ValueType::U64];
const OTHERS: [ValueType; 6] = {
    use ValueType::*;
    [I8, I16, I32, I64, F32, F64]
};

pub fn width_of(of: ValueType) -> u64 {
    use ValueType::*;
    match of {
        U8 | I8 => 1,
        U16 | I16 => 2,
        U32 | I32 | F32 => 4,
        U64 | I64 | F64 => 8,
    }
}

pub fn cases() -> Vec<Case> {
    [Direction::Put, Direction::Get].into_iter().flat_map(of_direction).collect()
}

fn of_direction(direction: Direction) -> Vec<Case> {
    let is_put = direction == Direction::Put;
    let call = if is_put { "p" } else { "g" };
    // `of_g` is the fault that a `g` must catch.
    let case = |name: &str, summary: &str, of_g, types: &'static [_], shape: ShapeOf| {
        super::case(&format!("{call}_{name}"), &format!("`{call}` {summary}"))
            .rules([23])
            .catches([if is_put { Fault::TruncateInline } else { of_g }])
            .run(move |t| move_scalars(t, direction, types, shape))
    };
    let (flipped, swapped, combined) = (Fault::FlipBit, Fault::SwapReplies, Fault::AlwaysCombine);
    let one: ShapeOf = |_, width| Shape::of([Part::at(width, width)]);
    let in_a_row: ShapeOf = |_, width| Shape::in_a_row(LANES, width);
    vec![
        case("one_thread", "by one thread, at every width.", flipped, &UNSIGNED, one),
        case("types", "keeps every bit of signed and floating types.", swapped, &OTHERS, in_a_row),
        case("lanes_in_a_row", "by a warp, on consecutive scalars.", swapped, &UNSIGNED, in_a_row),
        case(
            "lanes_off_a_line",
            "by a warp, on a row that starts anywhere.",
            swapped,
            &UNSIGNED,
            |_, width| Shape::of((0..LANES).map(|lane| Part::at((lane + 3) * width, width))),
        ),
        case(
            "lanes_reversed",
            "by a warp, on a row from its end.",
            combined,
            &UNSIGNED,
            |_, width| Shape::in_a_row(LANES, width).reversed(),
        ),
        case(
            "lanes_but_one",
            "by a warp, on a row that one lane leaves.",
            combined,
            &UNSIGNED,
            |_, width| {
                let place = |lane| if lane % 32 == 17 { LANES + lane } else { lane };
                Shape::of((0..LANES).map(|lane| Part::at(place(lane) * width, width)))
            },
        ),
        case("some_lanes", "by a part of a warp.", flipped, &UNSIGNED, |_, width| {
            Shape::in_a_row(19, width)
        }),
        case(
            "lanes_each_pe",
            "by a warp, on a row with different peers.",
            combined,
            &UNSIGNED,
            |t, width| Shape::in_a_row(LANES, width).distances(|lane| (lane + 1) % t.ranks()),
        ),
        with_small_parts(case(
            "lanes_at_edges",
            "by a warp, on a row across an edge of the heap.",
            swapped,
            &[ValueType::U8, ValueType::U32, ValueType::U64],
            |_, width| {
                let edges = Some(Edges { src: 11 * width, dst: 21 * width });
                Shape { edges, ..Shape::in_a_row(LANES, width) }
            },
        )),
        case("own_pe", "takes the caller for its peer.", swapped, &UNSIGNED, |_, width| {
            Shape::in_a_row(LANES, width).distances(|_| 0)
        })
        .about_own_rank(),
        case("in_node", "reaches a PE of the same node.", swapped, &UNSIGNED, in_a_row)
            .layout(Layout::Packed),
    ]
}

/// The pieces for scalars of a width.
type ShapeOf = fn(&Test, u64) -> Shape;

/// A block for each of `types` moves scalars of that type, with a thread for each of them.
pub fn move_scalars(
    t: &mut Test,
    direction: Direction,
    types: &[ValueType],
    shape: ShapeOf,
) -> Result<()> {
    let mut k = t.shmem_script()?;
    for (block, &of) in types.iter().enumerate() {
        let shape = shape(t, width_of(of));
        let scene = Scene::new(t, direction, shape)?;
        let Scene { pieces, src, dst, .. } = scene;
        k.threads((scene.parts.len() as u64).next_multiple_of(LANES) as u32).block(block);
        match direction {
            Direction::Put => k.kernel(PutScalars { pieces, of, src, dst }),
            Direction::Get => k.kernel(GetScalars { pieces, of, src, dst }),
        };
        scene.expect(&mut k);
    }
    t.run(k)
}
