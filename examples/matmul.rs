//! The matrix product under the two-level model: six loop orders, blocked, and blocked for every cache.
//!
//!     cargo run --release --example matmul [N...]
//!
//! `F` flops and `M` words moved past a cache take `F t_f + M t_m`. With `q = M/F`, the degradation factor is
//! `X = q t_m/t_f`, and the speed is `peak / (1 + X)`. The machine's description gives the caches and `t_m`. The Rust
//! compiler decides `t_f`, so that is timed for each variant on a block that fits L1. Of the caches, the one with the
//! largest `X` makes the prediction. Today's cores move words while they compute, which gives `peak / max(1, X)` at best.

use std::hint::black_box;
use std::ops::Range;
use std::process::ExitCode;
use std::time::Instant;

use stencilc::{Machine, Precision, TwoLevel};

const SIZES: [usize; 5] = [125, 250, 500, 1000, 2000];
const MAX_SIZE: usize = 10_000;
/// Three such matrices fit any L1.
const SMALL: usize = 32;
/// Two such rows of two matrices do too.
const LONG_ROW: usize = 500;
/// A variant that would take longer is left out.
const PATIENCE_SECONDS: f64 = 5.0;
const LINE_WORDS: f64 = 8.0;
/// The rows and columns of C that stay in registers.
const REGISTERS: usize = 4;

// The loops of `C[i][j] += A[i][k] * B[k][j]`.
const I: usize = 0;
const J: usize = 1;
const K: usize = 2;
/// The outermost loop first.
type Order = [usize; 3];
const ORDERS: [Order; 6] = [
    [I, J, K],
    [I, K, J],
    [J, I, K],
    [J, K, I],
    [K, I, J],
    [K, J, I],
];

/// Row-major matrices.
struct Product {
    n: usize,
    a: Vec<f64>,
    b: Vec<f64>,
    c: Vec<f64>,
}

/// The range of each loop.
type Block = [Range<usize>; 3];

impl Product {
    /// Of small whole numbers, so that every order of summation gives the same bits.
    fn new(n: usize) -> Product {
        let matrix = |seed: usize| {
            (0..n * n)
                .map(|at| ((at * seed + at / 7) % 11) as f64 - 5.0)
                .collect()
        };
        Product {
            n,
            a: matrix(3),
            b: matrix(5),
            c: vec![0.0; n * n],
        }
    }

    fn nest(&mut self, [outer, middle, inner]: Order, block: &Block) {
        let (n, along) = (self.n, &block[inner]);
        let mut at = [0; 3];
        for first in block[outer].clone() {
            for second in block[middle].clone() {
                (at[outer], at[middle]) = (first, second);
                let [i, j, k] = at;
                let row = |row: usize| row * n + along.start..row * n + along.end;
                match inner {
                    J => {
                        let a = self.a[i * n + k];
                        self.c[row(i)]
                            .iter_mut()
                            .zip(&self.b[row(k)])
                            .for_each(|(c, b)| *c += a * b);
                    }
                    K => {
                        self.c[i * n + j] += along
                            .clone()
                            .map(|k| self.a[i * n + k] * self.b[k * n + j])
                            .sum::<f64>()
                    }
                    _ => along
                        .clone()
                        .for_each(|i| self.c[i * n + j] += self.a[i * n + k] * self.b[k * n + j]),
                }
            }
        }
    }

    /// Cuts a block into cubes of each of `sides` in turn. The block of C stays while k runs.
    fn blocked(
        &mut self,
        sides: &[usize],
        block: &Block,
        innermost: &impl Fn(&mut Product, &Block),
    ) {
        let Some((&side, inner)) = sides.split_first() else {
            return innermost(self, block);
        };
        for i in pieces(&block[I], side) {
            for j in pieces(&block[J], side) {
                for k in pieces(&block[K], side) {
                    self.blocked(inner, &[i.clone(), j.clone(), k], innermost);
                }
            }
        }
    }

    /// The registers are the innermost level.
    fn in_registers(&mut self, block: &Block) {
        let (n, along) = (self.n, &block[K]);
        for i in pieces(&block[I], REGISTERS) {
            for j in pieces(&block[J], REGISTERS) {
                if i.len() < REGISTERS || j.len() < REGISTERS {
                    self.nest([I, J, K], &[i.clone(), j, along.clone()]);
                    continue;
                }
                let rows: [&[f64]; REGISTERS] =
                    std::array::from_fn(|row| &self.a[(i.start + row) * n..][along.clone()]);
                let mut sums = [[0.0; REGISTERS]; REGISTERS];
                for (step, k) in along.clone().enumerate() {
                    let b = &self.b[k * n + j.start..][..REGISTERS];
                    for (sums, a) in sums.iter_mut().zip(rows) {
                        sums.iter_mut()
                            .zip(b)
                            .for_each(|(sum, b)| *sum += a[step] * b);
                    }
                }
                for (row, sums) in i.clone().zip(sums) {
                    self.c[row * n + j.start..]
                        .iter_mut()
                        .zip(sums)
                        .for_each(|(c, sum)| *c += sum);
                }
            }
        }
    }
}

fn pieces(range: &Range<usize>, side: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let end = range.end;
    range
        .clone()
        .step_by(side)
        .map(move |start| start..end.min(start + side))
}

enum Variant {
    Plain(Order),
    /// In i-k-j order within blocks of this side.
    Blocked(usize),
    /// A side for each cache, the outermost first, and then registers.
    Multilevel(Vec<usize>),
}

impl Variant {
    fn all(levels: &[TwoLevel]) -> Vec<Variant> {
        let sides: Vec<_> = levels
            .iter()
            .map(|level| block_side(level.cache_bytes))
            .collect();
        let blocked = [
            Variant::Blocked(sides[sides.len().min(2) - 1]),
            Variant::Multilevel(sides.into_iter().rev().collect()),
        ];
        ORDERS
            .into_iter()
            .map(Variant::Plain)
            .chain(blocked)
            .collect()
    }

    fn name(&self) -> String {
        match self {
            Variant::Plain(order) => order.map(|index| ["i", "j", "k"][index]).join("-"),
            Variant::Blocked(side) => format!("blocks of {side}"),
            Variant::Multilevel(sides) => format!("blocks of {sides:?}"),
        }
    }

    fn multiply(&self, product: &mut Product) {
        let whole = [0..product.n, 0..product.n, 0..product.n];
        match self {
            Variant::Plain(order) => product.nest(*order, &whole),
            Variant::Blocked(side) => product.blocked(&[*side], &whole, &|product, block| {
                product.nest([I, K, J], block)
            }),
            Variant::Multilevel(sides) => product.blocked(sides, &whole, &Product::in_registers),
        }
    }

    /// Words that pass a cache, for each flop.
    fn q(&self, n: usize, cache_bytes: u64) -> f64 {
        let words = cache_bytes as f64 / 8.0;
        let fits = |side: usize| 3.0 * (side * side) as f64 <= words;
        let of_blocks = |side: usize| 1.0 / side.min(n) as f64 + 1.0 / n as f64;
        match self {
            // The timing repeats the product, so matrices that fit stay where they are.
            _ if fits(n) => 0.0,
            Variant::Plain(order) => nest_q(*order, n as f64, words),
            Variant::Blocked(side) if fits(*side) => of_blocks(*side),
            Variant::Blocked(side) => nest_q([I, K, J], n.min(*side) as f64, words),
            Variant::Multilevel(sides) => of_blocks(
                sides
                    .iter()
                    .copied()
                    .find(|&side| fits(side))
                    .unwrap_or(REGISTERS),
            ),
        }
    }

    /// The rate in Gflop/s with the data in L1. A loop along rows runs in vectors, and needs long rows to get going.
    fn peak(&self) -> f64 {
        let (order, row) = match *self {
            Variant::Plain(order @ [_, _, J]) => (order, LONG_ROW),
            Variant::Blocked(side) => ([I, K, J], side.min(LONG_ROW)),
            _ => return self.time(SMALL).1,
        };
        let (mut product, block, repeats) = (Product::new(row), [0..2, 0..row, 0..2], 1000);
        let seconds = |_| {
            let start = Instant::now();
            (0..repeats).for_each(|_| black_box(&mut product).nest(order, &block));
            start.elapsed().as_secs_f64()
        };
        2e-9 * (4 * row * repeats) as f64 / (0..100).map(seconds).fold(f64::INFINITY, f64::min)
    }

    /// The product, and the best rate in Gflop/s of as many tries as a tenth of a second allows.
    fn time(&self, n: usize) -> (Vec<f64>, f64) {
        let (mut product, mut best, started) = (Product::new(n), f64::INFINITY, Instant::now());
        while best.is_infinite() || started.elapsed().as_secs_f64() < 0.1 {
            product.c.fill(0.0);
            let start = Instant::now();
            self.multiply(black_box(&mut product));
            best = best.min(start.elapsed().as_secs_f64());
        }
        (product.c, gigaflops(n) / best)
    }
}

fn gigaflops(n: usize) -> f64 {
    2e-9 * (n as f64).powi(3)
}

/// Three blocks fill two thirds of the cache, since a real one is not perfectly LRU. A side is whole lines.
fn block_side(cache_bytes: u64) -> usize {
    let line = LINE_WORDS as usize;
    ((cache_bytes as f64 / 8.0 / 4.5).sqrt() as usize / line).max(1) * line
}

/// Of an unblocked nest and a cache of `words`. A walk down a column moves a whole line for each element.
fn nest_q(order: Order, n: f64, words: f64) -> f64 {
    // The words of A, B and C that the innermost `depth` loops touch.
    let touched = |depth: usize| {
        let trips = |index, otherwise| {
            if order[3 - depth..].contains(&index) {
                n
            } else {
                otherwise
            }
        };
        [(I, K), (K, J), (I, J)]
            .map(|(row, column)| trips(row, 1.0) * trips(column, LINE_WORDS.min(n)))
    };
    // A loop moves each word once if one of its turns fits in the cache.
    let depth = 1
        + (1..3)
            .take_while(|&depth| touched(depth).iter().sum::<f64>() <= words)
            .count();
    let [a, b, c] = touched(depth);
    (a + b + 2.0 * c) / (2.0 * n.powi(depth as i32))
}

fn main() -> ExitCode {
    let size = |text: String| text.parse().ok().filter(|n| (1..=MAX_SIZE).contains(n));
    let Some(mut sizes) = std::env::args()
        .skip(1)
        .map(size)
        .collect::<Option<Vec<usize>>>()
    else {
        eprintln!("usage: matmul [N...], with each N from 1 to {MAX_SIZE}");
        return ExitCode::from(2);
    };
    if sizes.is_empty() {
        sizes = SIZES.to_vec();
    }
    let machine = Machine::host_with(|| eprintln!("calibrating this machine"));
    let levels = machine.two_level(Precision::F64);
    let variants = Variant::all(&levels);
    let peaks: Vec<f64> = variants.iter().map(Variant::peak).collect();
    let mut latest = peaks.clone();
    println!("{}: speeds in Gflop/s, on one core", machine.name());

    for n in sizes {
        println!(
            "\nN = {n:<20}   in L1   past        q   degradation   in turn   overlapped   measured"
        );
        let mut expected = None;
        for ((variant, &peak), latest) in variants.iter().zip(&peaks).zip(&mut latest) {
            let at = |(index, &(mut level)): (usize, &TwoLevel)| {
                level.peak_gflops = peak;
                (index + 1, variant.q(n, level.cache_bytes), level)
            };
            let each = levels.iter().enumerate().map(at).rev();
            let worst = each.max_by(|a, b| a.2.degradation(a.1).total_cmp(&b.2.degradation(b.1)));
            let (cache, q, level) = worst.expect("a machine has a cache");
            let (name, degradation, predicted) =
                (variant.name(), level.degradation(q), level.gflops(q));
            print!(
                "{name:<24} {peak:7.1}     L{cache} {q:8.3} {degradation:13.2} {predicted:9.1} {:12.1}",
                peak / degradation.max(1.0)
            );

            if gigaflops(n) / *latest > PATIENCE_SECONDS && matches!(variant, Variant::Plain(_)) {
                println!("   too slow");
                continue;
            }
            let result;
            (result, *latest) = variant.time(n);
            println!(" {latest:10.1}");
            if *expected.get_or_insert_with(|| result.clone()) != result {
                eprintln!("error: {name} gives another product than the variants before it");
                return ExitCode::FAILURE;
            }
        }
    }
    println!("\nAll variants gave the same products.");
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variant_gives_the_product() {
        let n = 37;
        let Product { a, b, .. } = Product::new(n);
        let element = |at: usize| (0..n).map(|k| a[at / n * n + k] * b[k * n + at % n]).sum();
        let expected: Vec<f64> = (0..n * n).map(element).collect();
        let blocked = [Variant::Blocked(8), Variant::Multilevel(vec![24, 16, 8])];
        for variant in ORDERS.into_iter().map(Variant::Plain).chain(blocked) {
            let mut product = Product::new(n);
            variant.multiply(&mut product);
            assert_eq!(product.c, expected, "{}", variant.name());
        }
    }

    #[test]
    fn q_is_that_of_the_textbook() {
        let q = |variant: Variant| variant.q(1000, 32 << 10);
        assert_eq!(q(Variant::Plain([I, K, J])), (1e9 + 3e6) / 2e9);
        assert_eq!(q(Variant::Plain([K, I, J])), (2e9 + 9e6) / 2e9);
        assert!((q(Variant::Plain([I, J, K])) - 4.5).abs() < 0.01);
        assert!((q(Variant::Plain([J, K, I])) - 12.0).abs() < 0.01);
        assert_eq!(q(Variant::Blocked(25)), 1.0 / 25.0 + 1.0 / 1000.0);
        assert_eq!(
            q(Variant::Multilevel(vec![100, 25])),
            q(Variant::Blocked(25))
        );
    }
}
