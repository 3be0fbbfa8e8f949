//! BLAKE3's compression function on several lanes, after the BLAKE3 specification, section 2.2.
//!
//! The widths share one body and differ only in how they add, xor and rotate.

pub(super) const IV: [u32; 4] = [0x6a09_e667, 0xbb67_ae85, 0x3c6e_f372, 0xa54f_f53a];
/// The order in which each of BLAKE3's seven rounds uses the message words. Each row is the specification's permutation
/// applied to the row before.
pub(super) const SCHEDULE: [[usize; 16]; 7] = {
    let permutation = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
    let mut schedule = [[0; 16]; 7];
    let mut n = 0;
    while n < 7 * 16 {
        let round = n / 16;
        let word = n % 16;
        schedule[round][word] = if round == 0 { word } else { schedule[round - 1][permutation[word]] };
        n += 1;
    }
    schedule
};

/// The state of the compression function in all lanes. Word `w` of lane `l` is at `[w][l]`.
#[repr(C, align(64))]
pub struct State<const LANES: usize> {
    /// The chaining value, then the second half of the extended output.
    pub output: [[u32; LANES]; 16],
    pub block: [[u32; LANES]; 16],
    pub counter: [u32; LANES],
    pub length: [u32; LANES],
    pub flags: [u32; LANES],
}

/// The operations of one vector width. A value of such a type shows that this processor has its instructions.
pub(super) trait Width<const LANES: usize>: Copy {
    fn compress(self, state: &mut State<LANES>);

    /// Loads each lane's bytes into `words`, transposed so that word `w` of lane `l` is at `[w][l]`.
    fn spread<'a>(self, words: &mut [[u32; LANES]], bytes_of: impl Fn(usize) -> &'a [u8]);

    /// Runs `work`, compiled with this width's instructions.
    fn run(self, work: impl FnOnce());
}

/// Defines a compression function. It is unrolled here, so that its speed does not depend on inlining.
macro_rules! compress {
    ($(#[$features:meta])? $name:ident, $lanes:literal, $vector:ty, $add:ident, $xor:ident, $rotate:ident) => {
        $(#[$features])?
        fn $name(state: &mut State<$lanes>) {
            use crate::node::lanes::vector::{COLUMNS, DIAGONALS, IV, SCHEDULE};

            let load = bytemuck::cast::<[u32; $lanes], $vector>;
            let store = bytemuck::cast::<$vector, [u32; $lanes]>;
            let mut v = [load([0; $lanes]); 16];
            for word in 0..8 {
                v[word] = load(state.output[word]);
            }
            for word in 0..4 {
                v[8 + word] = load([IV[word]; $lanes]);
            }
            [v[12], v[14], v[15]] = [load(state.counter), load(state.length), load(state.flags)];

            // Half of the quarter-round G, on four columns or diagonals at a time.
            macro_rules! half {
                ($round:literal, $word:literal, $first:literal, $second:literal, $groups:expr) => {
                    for (n, [a, b, _, _]) in $groups.into_iter().enumerate() {
                        v[a] = $add($add(v[a], load(state.block[SCHEDULE[$round][$word + 2 * n]])), v[b]);
                    }
                    for [a, b, c, d] in $groups {
                        v[d] = $rotate::<$first>($xor(v[d], v[a]));
                        v[c] = $add(v[c], v[d]);
                        v[b] = $rotate::<$second>($xor(v[b], v[c]));
                    }
                };
            }
            macro_rules! round {
                ($round:literal) => {
                    half!($round, 0, 16, 12, COLUMNS);
                    half!($round, 1, 8, 7, COLUMNS);
                    half!($round, 8, 16, 12, DIAGONALS);
                    half!($round, 9, 8, 7, DIAGONALS);
                };
            }
            round!(0);
            round!(1);
            round!(2);
            round!(3);
            round!(4);
            round!(5);
            round!(6);
            for word in 0..8 {
                state.output[word + 8] = store($xor(v[word + 8], load(state.output[word])));
                state.output[word] = store($xor(v[word], v[word + 8]));
            }
        }
    };
}
pub(super) use compress;

pub(super) const COLUMNS: [[usize; 4]; 4] = [[0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]];
pub(super) const DIAGONALS: [[usize; 4]; 4] = [[0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14]];
