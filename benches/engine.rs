//! Append, root, prove, check and open at several sizes, with rs_merkle beside the tree.
#![allow(clippy::unwrap_used, missing_docs)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use rs_merkle::MerkleTree;
use stepseal::{
    Field, Index, Step, TreeSize,
    log::Env,
    merkle::{self, Hash, Tree},
};

use self::support::{Fixture, Rfc6962, numbered};

const SIZES: [u64; 3] = [1_000, 100_000, 1_000_000];

fn append(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("append");
    let output = "x".repeat(1000);
    for nodes in [1, 100, 10_000] {
        let fixture = Fixture::new();
        let writer = fixture.log.clone().with_env(Env::default()).writer().unwrap();
        group.throughput(Throughput::Elements(nodes)).bench_function(
            BenchmarkId::new("synced commit", nodes),
            |bench| {
                bench.iter(|| {
                    writer.commit((0..nodes).map(|_| Step::new("tool_call").output(&*output))).unwrap()
                });
            },
        );
    }
}

fn tree_and_log(criterion: &mut Criterion) {
    for size in SIZES {
        let fixture = Fixture::new();
        let writer = fixture.log.writer().unwrap();
        for start in (0..size).step_by(1000) {
            writer.commit((start..start + 1000).map(numbered)).unwrap();
        }
        let (checkpoint, reader) = (writer.close().unwrap().checkpoint, fixture.log.reader().unwrap());
        let leaves: Vec<_> =
            reader.nodes_from(Index(0)).map(|node| Hash::leaf(&node.unwrap().id.0)).collect();
        let Ok(ours) = Tree::resume(&leaves[..], TreeSize(size));
        let theirs =
            MerkleTree::<Rfc6962>::from_leaves(&leaves.iter().map(|leaf| leaf.0).collect::<Vec<_>>());
        assert_eq!(theirs.root(), Some(checkpoint.root().0));

        let id = |name| BenchmarkId::new(name, size);
        // A stride that visits the leaves in no cache-friendly order.
        let mut index = 0;
        let mut scattered = move || {
            index = (index + 611_953) % size;
            index
        };

        let mut group = criterion.benchmark_group("add a leaf and get the root");
        let mut growing = ours.clone();
        group.bench_function(id("stepseal"), |bench| {
            bench.iter(|| {
                growing.push(leaves[0], drop);
                growing.root()
            });
        });
        group.bench_function(id("rs_merkle"), |bench| {
            let add = |tree: &mut MerkleTree<Rfc6962>| {
                tree.insert(leaves[0].0).commit();
                tree.root()
            };
            bench.iter_batched_ref(|| theirs.clone(), add, BatchSize::PerIteration);
        });
        group.finish();

        let mut group = criterion.benchmark_group("prove");
        group.bench_function(id("stepseal path, from files"), |bench| {
            bench.iter(|| reader.inclusion_path(Index(scattered()), TreeSize(size)).unwrap());
        });
        group.bench_function(id("rs_merkle path, from memory"), |bench| {
            bench.iter(|| theirs.proof(&[scattered() as usize]))
        });
        group.bench_function(id("stepseal signed proof"), |bench| {
            bench.iter(|| reader.prove(Index(scattered()), &Field::ALL, &checkpoint).unwrap());
        });
        group.finish();

        let mut group = criterion.benchmark_group("check");
        let (at, leaf) = (size / 3, leaves[size as usize / 3]);
        let (proof, their_proof) =
            (reader.prove(Index(at), &Field::ALL, &checkpoint).unwrap(), theirs.proof(&[at as usize]));
        group.bench_function(id("stepseal path"), |bench| {
            bench.iter(|| {
                merkle::check_inclusion(proof.path(), black_box(leaf), Index(at), checkpoint.tree()).unwrap()
            });
        });
        group.bench_function(id("rs_merkle path"), |bench| {
            bench.iter(|| {
                assert!(their_proof.verify(
                    checkpoint.root().0,
                    &[at as usize],
                    &[black_box(leaf.0)],
                    size as usize
                ))
            });
        });
        group.bench_function(id("stepseal signed proof"), |bench| {
            bench.iter(|| proof.verify(reader.key()).unwrap())
        });
        group.finish();

        let mut group = criterion.benchmark_group("open");
        group.bench_function(id("reader"), |bench| bench.iter(|| fixture.log.reader().unwrap()));
        group.bench_function(id("writer"), |bench| bench.iter(|| fixture.log.writer().unwrap()));
        group.finish();
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20).warm_up_time(std::time::Duration::from_millis(500)).measurement_time(std::time::Duration::from_secs(2));
    targets = append, tree_and_log
}
criterion_main!(benches);
